"""Finding measured phase with its magnitude: as two volumes, or inside a file of raw data."""

import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mrsynth.cohorts.datalists import is_datalist, read_datalist
from mrsynth.cohorts.inventory import Inventory
from mrsynth.cohorts.splits import Subject, assign_splits
from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import log
from mrsynth.imaging.geometry import Slicing
from mrsynth.imaging.intensity import FORCE
from mrsynth.io.dicom import Series
from mrsynth.io.names import magnitude_names, stem
from mrsynth.io.parameters import ScanParameters
from mrsynth.io.sidecars import read_parameters
from mrsynth.io.volumes import Source, content_of, read_grid
from mrsynth.kspace.opening import is_raw
from mrsynth.kspace.raw import RawPart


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
        if self.raw:
            return self.raw.read()
        magnitude, phase = self.pick(["magnitude", "phase"]).values()
        return magnitude, phase

    def content(self) -> object:
        """Changes with the scans. Raw files are too large to hash, and any write changes a file's `ctime`."""
        if self.raw:
            status = self.raw.path.stat()
            return self.raw, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        return [content_of(path, part) for part, path in self.pick(["magnitude", "phase"]).items()]

    def longer_side(self, plane: str | None) -> int:
        """The number of pixels along a slice's longer side."""
        return max(self.raw.shape if self.raw else Slicing.of(read_grid(self.sources()[0]), plane).shape[1:])

    def parameters(self) -> ScanParameters:
        if self.raw:
            return self.raw.parameters
        return read_parameters(self.scans["phase"], "phase").completed(read_parameters(self.scans["magnitude"]))


def find_pairs(data: str | Path | None, force: bool = False) -> list[Pair]:
    """K-space that mrsynth made counts as measured only with `force`."""
    path = Path(str(data))
    if is_datalist(data):
        pairs = listed_pairs(read_datalist(path))
    else:
        pairs = folder_pairs(
            Inventory(path.parent, raw=[path]) if path.is_file() and is_raw(path) else Inventory.of(data)
        )
    if not force and (made := [pair for pair in pairs if pair.raw and pair.raw.synthetic]):
        count, pairs = (
            len({pair.name for pair in made}),
            [pair for pair in pairs if not (pair.raw and pair.raw.synthetic)],
        )
        if not pairs:
            raise MrsynthError(f"mrsynth made all the k-space in {data}. Give measured k-space; {FORCE}")
        log.warning("Leaving out %d files of k-space that mrsynth made, such as %s.", count, made[0].name)
    if not pairs:
        raise MrsynthError(
            f"No subjects with phase found in {data}. Give DICOM, raw k-space, or pairs named "
            "*_part-mag_* and *_part-phase_*, NAME_mag and NAME_phase, or NAME and NAME_ph."
        )
    return pairs


def listed_pairs(subjects: list[Subject]) -> list[Pair]:
    """A datalist names the two `magnitude` and `phase`."""
    paired = (subject for subject in subjects if {"magnitude", "phase"} <= subject.scans.keys())
    return [Pair(**vars(subject)) for subject in paired]


def folder_pairs(found: Inventory) -> list[Pair]:
    root, volumes = found.root, {(path.parent, stem(path).lower()): path for path in found.volumes}
    pairs = [Pair(Path(folder.resolve().name), problem=problem) for folder, problem in found.unreadable.items()]
    for (folder, _), phase in volumes.items():
        if names := magnitude_names(stem(phase)):
            named = filter(None, (volumes.get((folder, name.lower())) for name in (*names, _series_before(names[-1]))))
            pairs.append(_pair(root, phase, next(named, None)))
    for series in (series for series in found.series if series.part == "phase"):
        pairs.append(_pair(root, series.path, _magnitude_of(series, found.series), series.person))
    for path in found.raw:
        try:
            pairs += [Pair(path.relative_to(root), person=part.patient, raw=part) for part in RawPart.all_of(path)]
        except MrsynthError as error:
            pairs.append(Pair(path.relative_to(root), problem=str(error)))
    return assign_splits(pairs) if pairs else []


def _pair(root: Path, phase: Path, magnitude: Path | None, person: str = "") -> Pair:
    if magnitude is None:
        return Pair(phase.relative_to(root), person=person, problem=f"{phase} has no magnitude beside it. Add that.")
    return Pair(phase.relative_to(root), {"magnitude": magnitude, "phase": phase}, person)


def _series_before(name: str) -> str:
    """Siemens stores phase as the series after its magnitude, and dcm2niix ends a name in the number and the echo."""
    return re.sub(r"(?<=_)\d+(?=_e\d+$)", lambda number: str(int(number[0]) - 1), name)


def _magnitude_of(phase: Series, others: list[Series]) -> Path | None:
    """The same echo on the same grid of the same study: in the phase's own series, or else the last before it."""
    fitting = [
        other
        for other in others
        if (other.part, other.study, other.echo_time, other.shape)
        == ("magnitude", phase.study, phase.echo_time, phase.shape)
        and np.allclose(other.affine, phase.affine, atol=1e-3)
        and other.number <= phase.number
    ]
    return max(fitting, key=lambda other: (other.uid == phase.uid, other.number)).path if fitting else None
