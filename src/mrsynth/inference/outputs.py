"""Which outputs may be written, and which count as done.

In a folder run, each output's record has a `stamp`: a hash of the scans, the model and the settings that made it.
"""

import hashlib
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any

from nibabel import Nifti1Image
from nibabel.spatialimages import SpatialImage

from ..common.errors import MrsynthError
from ..common.progress import log
from ..common.settings import Settings
from ..io.dicom_headers import header_of
from ..io.opening import open_image
from ..io.volumes import Source, content_of
from .jobs import Job

CHOICE_OF_OUTPUTS = {"dataset_dir", "magnitude", "sources", "target", "samples", "uncertainty", "complete", "force"}
PLACES = {"output_dir", "overwrite", "device"}
"""A stamp leaves out the settings that only choose which outputs are made, or where."""


def image_record(path: Path) -> str:
    """The record of a NIfTI file or a DICOM series, as text."""
    if path.is_dir():
        return str(header_of(min(path.iterdir())).get("DerivationDescription"))
    image = open_image(path)
    return repr([part.content for part in image.header.extensions]) if isinstance(image, Nifti1Image) else ""


def add_stamps(jobs: Iterable[Job[Any]], model_id: str, *settings: Settings) -> None:
    """A file that a setting names counts with its size and time."""
    values = {k: v for part in settings for k, v in vars(part).items() if k not in CHOICE_OF_OUTPUTS | PLACES}
    named = (Path(value) for value in values.values() if isinstance(value, str | Path))
    files = [(path.stat().st_size, path.stat().st_mtime_ns) for path in named if path.is_file()]
    for job in jobs:
        job.stamp = cache(partial(_stamp, job.scans, (model_id, values, files)))


def left_to_do[OwnJob: Job[Any]](
    jobs: list[OwnJob], inputs: Iterable[object], overwrite: bool, record_of: Callable[[Path], str] = image_record
) -> list[OwnJob]:
    """The jobs without the outputs that their stamp shows to be done. Any other that exists needs `overwrite`."""
    read, done = set(filter(None, map(_file_of, inputs))), 0
    for job in jobs:
        for key, path in list(job.outputs.items()):
            if path is None or not path.exists() or (path.is_dir() and not any(path.iterdir())):
                continue
            if path.resolve() in read:
                raise MrsynthError(f"{path} is an input. Choose another name for the output.")
            if overwrite:
                continue
            if job.stamp is None:
                raise MrsynthError(f"{path} exists. Choose another name, or pass --overwrite.")
            if not re.search(rf"stamp\W+{job.stamp()}", record_of(path)):
                raise MrsynthError(
                    f"{path} exists, and was not made from these scans with this model and these settings. "
                    "Choose another folder, or pass --overwrite."
                )
            del job.outputs[key]
            done += 1
    if done:
        log.info("Keeping %d outputs that the same scans and settings made already.", done)
    return [job for job in jobs if job.outputs]


def _stamp(scans: Mapping[str, Source | None], recipe: object) -> str:
    contents: dict[str, str] = {}
    for name, source in scans.items():
        with suppress(MrsynthError):  # The job itself reports a scan that cannot be read.
            contents |= {} if source is None else {name: content_of(source)}
    return hashlib.sha256(repr((contents, recipe)).encode()).hexdigest()[:16]


def _file_of(source: object) -> Path | None:
    """The file that a source is read from, if it has one. For FILE/0, that is FILE."""
    name = source.get_filename() if isinstance(source, SpatialImage) else source
    if not isinstance(name, str | Path):
        return None
    path = Path(name)
    return (path.parent if path.parent.is_file() else path).resolve()
