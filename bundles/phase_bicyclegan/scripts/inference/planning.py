"""Which samples to draw of which scans, and where they go."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import batched
from os import PathLike
from pathlib import Path

from mrsynth.cohorts.datalists import is_datalist, read_datalist
from mrsynth.cohorts.inventory import Inventory
from mrsynth.common.errors import MrsynthError
from mrsynth.inference.jobs import SAMPLES_PER_JOB, Job
from mrsynth.io.dicom_headers import holds_dicom
from mrsynth.io.names import magnitude_names, stem
from mrsynth.io.volumes import Source

from ..settings import PhaseSettings

ENCODED = "encoded"
USUAL_SAMPLES = 4

Sample = int | str
"""The number of a random sample, or `ENCODED`."""


@dataclass(kw_only=True)
class PhaseJob(Job[Sample]):
    """`place` is the scan's relative path in a folder. It tells two copies of one scan apart."""

    magnitude: Source
    like: Source | None = None
    place: str = ""

    def __post_init__(self) -> None:
        self.scans = {"magnitude": self.magnitude}


def find_magnitudes(
    magnitude: Source | dict[str, Source] | None, dataset_dir: Path | None
) -> tuple[dict[Path, Source], bool]:
    """The scans by their relative path without its suffix, and whether they are a data set's."""
    if magnitude is not None and dataset_dir is not None:
        raise MrsynthError("Give either magnitude or dataset_dir, but not both.")
    if isinstance(magnitude, dict):
        return {Path(name): source for name, source in magnitude.items()}, True
    if magnitude is not None and not isinstance(magnitude, str | PathLike):
        return {Path("image"): magnitude}, False
    data = dataset_dir if magnitude is None else Path(magnitude)
    if is_datalist(data):
        listed = read_datalist(Path(str(data)))
        scans = {Path(s.split, f"{s.name}_{name}"): path for s in listed for name, path in s.scans.items()}
        return {name: path for name, path in scans.items() if not magnitude_names(name.name)}, True
    if magnitude is not None and data and (not data.is_dir() or holds_dicom(data)):
        return {Path(stem(data.resolve() if data.is_dir() else data)): data}, False
    return _folder_magnitudes(Inventory.of(data)), True


def _folder_magnitudes(found: Inventory) -> dict[Path, Source]:
    """An unreadable DICOM folder counts as a scan, so that it fails by itself."""
    scans: dict[Path, Source] = {}
    series = (series.path for series in found.series if series.part == "magnitude")
    for path in (*found.volumes, *series, *found.unreadable):
        name = (path.parent / stem(path)).relative_to(found.root)
        if not magnitude_names(name.name) and scans.setdefault(name, path) != path:
            raise MrsynthError(f"{scans[name]} and {path} would get the same outputs. Keep one.")
    if not scans:
        raise MrsynthError(
            f"No subjects found in {found.root}: it holds no magnitude. Labels and our outputs do not count."
        )
    return scans


def sample_jobs(
    scans: dict[Path, Source], is_folder: bool, settings: PhaseSettings, file_name: Callable[[Path, Sample], str]
) -> list[PhaseJob]:
    """`like` adds the encoded sample, and then there are no random ones unless `samples` asks for them."""
    like, folder = settings.like, settings.output_dir
    if is_folder and like is not None:
        raise MrsynthError("like belongs to one magnitude. Give that file instead of a folder.")
    count = USUAL_SAMPLES * (like is None) if settings.samples is None else settings.samples
    if not (samples := list[Sample]([*[ENCODED] * (like is not None), *range(count)])):
        raise MrsynthError("samples should be at least 1, unless --like gives measured phase.")
    jobs, owners = [], dict[str, Source]()
    for name, source in scans.items():
        if (owner := owners.setdefault(file_name(name, 0), source)) is not source:
            raise MrsynthError(f"{owner} and {source} would get the same outputs. Rename one.")
        for some in batched(samples, SAMPLES_PER_JOB):
            outputs = {sample: folder and folder / file_name(name, sample) for sample in some}
            place = name.as_posix() * is_folder
            jobs.append(PhaseJob(name=str(name), magnitude=source, like=like, place=place, outputs=outputs))
    return jobs
