"""Which samples to draw of which scans, and where they go."""

from collections.abc import Callable
from functools import partial
from os import PathLike
from pathlib import Path

from mrsynth.configs import read_config
from mrsynth.datalists import is_datalist, read_datalist
from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.formats.dicom_headers import holds_dicom
from mrsynth.inference import Job
from mrsynth.inventory import Inventory
from mrsynth.kspace.opening import open_raw
from mrsynth.names import magnitude_names, stem
from mrsynth.outputs import image_record, protect
from mrsynth.volumes import OUTPUT_SUFFIXES, Source

from .sampling import ENCODED

SAMPLES_PER_JOB = 16
"""Bounds memory, however many samples are asked for."""


def find_magnitudes(
    magnitude: Source | dict[str, Source] | None, dataset_dir: str | None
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
    if isinstance(data, Path) and (not data.is_dir() or holds_dicom(data)):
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


def check_matrix(bundle_root: str, matrix: object) -> None:
    """`matrix` is the size that the model learnt at. Another would give another phase, and resize nothing."""
    if matrix != read_config(bundle_root, "inference.json")["matrix"]:
        raise MrsynthError("matrix is the size that the model learnt at. For the size of k-space, set target_matrix.")


def phase_file(name: Path, sample: int | str, suffix: str) -> str:
    return f"{name}_phase-{sample}{suffix}"


def plan(
    magnitude: Source | None,
    dataset_dir: str | None,
    samples: int | None,
    like: Source | None,
    output_dir: str | None,
    overwrite: bool,
    file_name: Callable[[Path, int | str], str] | None = None,
    format: str = "nifti",
) -> list[Job]:
    """The jobs for one magnitude, or for every magnitude in a folder. `like` adds the encoded sample."""
    record_of = image_record if file_name is None else _kspace_record
    if file_name is None:
        require_choice("format", format, tuple(OUTPUT_SUFFIXES))
        file_name = partial(phase_file, suffix=OUTPUT_SUFFIXES[format])
    samples = (4 if like is None else 0) if samples is None else samples
    require_number("samples", samples, int(like is None), 10_000, whole=True)
    scans, is_folder = find_magnitudes(magnitude, dataset_dir)
    if is_folder and like is not None:
        raise MrsynthError("like belongs to one magnitude. Give that file instead of a folder.")
    folder = None if output_dir is None else Path(str(output_dir))
    keys: list[int | str] = [*([] if like is None else [ENCODED]), *range(samples)]
    jobs: list[Job] = []
    owners: dict[str, Source] = {}
    for name, source in scans.items():
        if (owner := owners.setdefault(file_name(name, 0), source)) is not source:
            raise MrsynthError(f"{owner} and {source} would get the same outputs. Rename one.")
        for start in range(0, len(keys), SAMPLES_PER_JOB):
            outputs = {key: folder and folder / file_name(name, key) for key in keys[start : start + SAMPLES_PER_JOB]}
            jobs.append(
                {
                    "name": str(name),
                    "subject": name.as_posix() * is_folder,
                    "image": source,
                    "made_from": {"magnitude": source},
                    "like": like,
                    "outputs": outputs,
                }
            )
    return protect(jobs, [*scans.values(), like], overwrite, is_batch=is_folder, record_of=record_of)


def _kspace_record(path: Path) -> str:
    return repr(open_raw(path).description.record)
