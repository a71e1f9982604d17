"""Which outputs may be written, and which count as done.

In a batch, each output's record has a `stamp`: a hash of the scans, the model and the settings that made it.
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

from .configs import calling_workflow
from .distributed import own_share
from .errors import MrsynthError, require_choice
from .formats.dicom_headers import header_of
from .formats.opening import open_image
from .inference import Job
from .progress import log
from .volumes import Source, content_of
from .weights import model_id

CHOICE_OF_OUTPUTS = {"dataset_dir", "magnitude", "sources", "target", "samples", "uncertainty", "complete", "force"}
PLACES = {"bundle_root", "output_dir", "overwrite", "device", "_meta_"}
"""A stamp leaves out the settings that only choose which outputs are made, or where."""


def image_record(path: Path) -> str:
    """The record of a NIfTI file or a DICOM series, as text."""
    if path.is_dir():
        return str(header_of(min(path.iterdir())).get("DerivationDescription"))
    image = open_image(path)
    return repr([part.content for part in image.header.extensions]) if isinstance(image, Nifti1Image) else ""


def protect(
    jobs: list[Job],
    inputs: Iterable[object],
    overwrite: bool,
    *,
    is_batch: bool,
    record_of: Callable[[Path], str] = image_record,
) -> list[Job]:
    """The jobs without the outputs that are done. Any other output that exists needs `overwrite`.

    Under torchrun, a batch is shared out first, so that the shares do not depend on what is done already.
    """
    require_choice("overwrite", overwrite, (True, False))
    read, done = set(filter(None, map(_file_of, inputs))), 0
    if is_batch:
        settings = _settings()
        jobs = [job | {"stamp": cache(partial(_stamp, job["made_from"], settings))} for job in jobs[own_share()]]
    for job in jobs:
        for key, path in list(job["outputs"].items()):
            if path is None or not path.exists() or (path.is_dir() and not any(path.iterdir())):
                continue
            if path.resolve() in read:
                raise MrsynthError(f"{path} is an input. Choose another name for the output.")
            if overwrite:
                continue
            if not is_batch:
                raise MrsynthError(f"{path} exists. Choose another name, or pass --overwrite.")
            if not re.search(rf"stamp\W+{job['stamp']()}", record_of(path)):
                raise MrsynthError(
                    f"{path} exists, and was not made from these scans with this model and these settings. "
                    "Choose another folder, or pass --overwrite."
                )
            del job["outputs"][key]
            done += 1
    if done:
        log.info("Keeping %d outputs that the same scans and settings made already.", done)
    return [job for job in jobs if job["outputs"]]


def stamp_of(job: Job) -> dict[str, str]:
    """What a job adds to the start of the record of each output that it writes."""
    return {"stamp": job["stamp"]()} if "stamp" in job and any(job["outputs"].values()) else {}


def _stamp(scans: Mapping[str, Source], settings: object) -> str:
    contents = {}
    for name, source in filter(lambda scan: scan[1] is not None, scans.items()):
        with suppress(MrsynthError):  # The job itself reports a scan that cannot be read.
            contents[name] = content_of(source)
    return hashlib.sha256(repr((contents, settings)).encode()).hexdigest()[:16]


def _settings() -> object:
    """The model and the running config, with the size and time of each file that a setting names."""
    parser = calling_workflow().parser
    settings: dict[str, Any] = {key: parser[key] for key in sorted(parser.get().keys() - CHOICE_OF_OUTPUTS - PLACES)}
    named = (Path(value) for value in settings.values() if isinstance(value, str) and not value.startswith("$"))
    files = [(path.stat().st_size, path.stat().st_mtime_ns) for path in named if path.is_file()]
    return model_id(parser.get_parsed_content("bundle_root")), settings, files


def _file_of(source: object) -> Path | None:
    """FILE/0 is read from FILE."""
    name = source.get_filename() if isinstance(source, SpatialImage) else source
    if not isinstance(name, str | Path):
        return None
    path = Path(name)
    return (path.parent if path.parent.is_file() else path).resolve()
