"""Finding measured phase with its magnitude: as two volumes, or inside a file of raw data."""

from dataclasses import dataclass
from pathlib import Path

from mrsynth.errors import MrsynthError
from mrsynth.geometry import Slicing
from mrsynth.kspace.raw import RawPart
from mrsynth.names import magnitude_names, stem
from mrsynth.phase_units import echo_time
from mrsynth.subjects import Subject, assign_splits, data_folder, is_acquired, visible_files
from mrsynth.volumes import Source, read_grid


@dataclass(frozen=True)
class Pair(Subject):
    """Either the scans `magnitude` and `phase`, or a `raw` part."""

    raw: RawPart | None = None

    @property
    def label(self) -> str:
        if self.raw is None:
            return str(self.name)
        origin = " (made by mrsynth, not measured)" if self.raw.synthetic else ""
        return f"{self.name}{origin}, echo {self.raw.echo + 1}, part {self.raw.slices[0] + 1}"

    def sources(self) -> tuple[Source, Source]:
        return self.raw.read() if self.raw else (self.scans["magnitude"], self.scans["phase"])

    def longer_side(self, plane: str | None) -> int:
        """Of a slice, in pixels."""
        return max(self.raw.shape if self.raw else Slicing.of(read_grid(self.scans["magnitude"]), plane).shape[1:])

    def echo_time(self) -> float | None:
        return None if self.raw else echo_time(self.scans["phase"])


def find_pairs(data: str | Path | None) -> list[Pair]:
    root = data_folder(data)
    files = list(visible_files(root))
    volumes = {(path.parent, stem(path).lower()): path for path in filter(is_acquired, files)}
    pairs = []
    for (folder, _), phase in volumes.items():
        if names := magnitude_names(stem(phase)):
            magnitude = next(filter(None, (volumes.get((folder, name.lower())) for name in names)), None)
            if magnitude is None:
                raise MrsynthError(f"{phase} has no magnitude beside it. Expected {names[0]}.nii.gz.")
            pairs.append(Pair(phase.relative_to(root), {"magnitude": magnitude, "phase": phase}))
    for path in (path for path in files if path.suffix.lower() == ".h5"):
        pairs += [Pair(path.relative_to(root), person=part.patient, raw=part) for part in RawPart.all_of(path)]
    if not pairs:
        raise MrsynthError(
            f"No subjects with phase found in {root}. Give fastMRI or SKM-TEA files, or pairs named "
            "*_part-mag_* and *_part-phase_*, NAME_mag and NAME_phase, or NAME and NAME_ph."
        )
    return assign_splits(pairs)
