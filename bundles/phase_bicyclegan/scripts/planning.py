"""Which samples to draw of which scans, and where they go."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path

from mrsynth.errors import MrsynthError, require_number
from mrsynth.inference import Job, protect
from mrsynth.names import magnitude_names, stem
from mrsynth.subjects import acquired_volumes
from mrsynth.volumes import Source

from .sampling import ENCODED

SAMPLES_PER_JOB = 16
"""Bounds memory, however many samples are asked for."""


def find_magnitudes(magnitude: Source | None, dataset_dir: str | None) -> tuple[dict[Path, Source], bool]:
    """The scans by their relative path without its suffix, and whether they are a folder's."""
    if magnitude is not None and dataset_dir is not None:
        raise MrsynthError("Give either magnitude or dataset_dir, but not both.")
    if magnitude is not None and not isinstance(magnitude, str | PathLike):
        return {Path("image"): magnitude}, False
    if magnitude is not None and not Path(magnitude).is_dir():
        return {Path(stem(Path(magnitude))): magnitude}, False
    root, paths = acquired_volumes(dataset_dir if magnitude is None else Path(magnitude))
    scans: dict[Path, Source] = {}
    for path in paths:
        name = path.relative_to(root).with_name(stem(path))
        if not magnitude_names(name.name) and scans.setdefault(name, path) != path:
            raise MrsynthError(f"{scans[name]} and {path} would get the same outputs. Keep one.")
    if not scans:
        raise MrsynthError(f"No subjects found in {root}: it holds phase images, but no magnitude.")
    return scans, True


def phase_file(name: Path, sample: int | str) -> str:
    return f"{name}_phase-{sample}.nii.gz"


def plan(
    magnitude: Source | None,
    dataset_dir: str | None,
    samples: int | None,
    like: Source | None,
    output_dir: str | None,
    overwrite: bool,
    file_name: Callable[[Path, int | str], str] = phase_file,
) -> list[Job]:
    """The jobs for one magnitude, or for every magnitude in a folder. `like` adds the encoded sample."""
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
                    "like": like,
                    "outputs": outputs,
                }
            )
    return protect(jobs, [*scans.values(), like], overwrite, skip_done=is_folder)
