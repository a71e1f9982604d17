"""One subject's scans, read, checked against their names, and aligned. Every use of several contrasts starts here."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Self

from torch import Tensor

from ..common.errors import MrsynthError
from ..common.progress import log
from ..imaging.background import with_zero_air
from ..imaging.brain.finder import LEAST_BRAIN, Appearance, brain_mask, brain_probability, judge_appearance
from ..imaging.fingerprint import fingerprint
from ..imaging.geometry import Slicing, resample, same_grid
from ..imaging.intensity import AIR, FORCE, check_hounsfield, is_blank, is_mask, tissue_median
from ..imaging.registration import Reference
from ..io.volumes import Grid, Source, Volume, read_grid, read_volume
from ..nn.batching import volume_pool
from .splits import Subject

CLASS_OF = {"t1": "t1", "t1ce": "t1", "t2": "t2", "flair": "flair"}
"""The class that the brain finder sees in each contrast. It cannot tell whether contrast agent was given."""
DOUBTED, LIKELY = 0.2, 0.6
"""A scan is refused if its own class is less probable than the first, and another more than the second."""
LEAST_JUDGED = 30
"""The finder mistakes the contrast of a slab too often if it is thinner than so many mm."""


def mistaken_for(name: str, appearance: Appearance) -> str | None:
    """The other contrast that a scan with this name plainly is, if there is one."""
    if appearance.contrasts.get(CLASS_OF.get(name, ""), 1) >= DOUBTED:
        return None
    seen = max(CLASS_OF.values(), key=appearance.contrasts.__getitem__)
    return seen if appearance.contrasts[seen] > LIKELY else None


@dataclass(frozen=True)
class Scan:
    """Air is zero. MR has the median of its tissue as its unit. CT is in HU above air, and has water as its unit."""

    volume: Volume
    appearance: Appearance
    fingerprint: str

    @classmethod
    def read(cls, name: str, source: Source, is_ct: bool, force: bool, is_listed: bool = False) -> Self | None:
        """Returns None for a blank scan that is forced. One that a datalist named may look like another contrast."""
        volume = read_volume(source)
        if force and is_blank(volume):
            return None
        mark = fingerprint(volume)
        if is_ct:
            if not force:
                check_hounsfield(volume)
            return cls(Volume(volume.voxels.sub_(AIR).clamp_(min=0), volume.grid), Appearance(-AIR), mark)
        if not is_blank(volume):
            volume = with_zero_air(volume, may_be_divided=CLASS_OF.get(name) == "t1")
        median = tissue_median(volume, force)
        if not force and is_mask(volume):
            raise MrsynthError(f"{volume.grid.name} has only two values, as a mask does. Give the scan; {FORCE}")
        appearance = judge_appearance(volume, median)
        can_be_judged = (volume.grid.spacing * volume.grid.shape).min() >= LEAST_JUDGED
        if not force and can_be_judged and (seen := mistaken_for(name, appearance)):
            doubt = f"{volume.grid.name} is given as {name}, but looks like {seen}."
            if not is_listed:
                raise MrsynthError(f"{doubt} Check its name, or confirm it in a datalist; {FORCE}")
            log.warning("%s Following the datalist.", doubt)
        return cls(volume, appearance, mark)


@dataclass(frozen=True)
class Examination:
    """The first scan is the reference. `moved` says how far registration moved any of the others, in mm.

    `given_brain` is the user's own mask, which takes the place of the brain finder's.
    """

    scans: dict[str, Scan]
    moved: dict[str, float] = field(default_factory=dict)
    given_brain: Volume | None = None

    @classmethod
    def read(
        cls,
        sources: Mapping[str, Source],
        hounsfield: Sequence[str],
        *,
        force: bool = False,
        register: bool = True,
        subject: Subject | None = None,
    ) -> Self:
        """Raises one error, with a line for each scan that is refused. The scans may be a data set's `subject`."""

        def read(name: str) -> Scan | MrsynthError | None:
            try:
                return Scan.read(name, sources[name], name in hounsfield, force, bool(subject and subject.is_listed))
            except MrsynthError as error:
                return error

        shapes = []
        for source in sources.values():
            with suppress(MrsynthError):  # Reading the voxels reports it.
                shapes.append(read_grid(source).shape)
        with volume_pool(shapes) as pool:
            found = dict(zip(sources, pool.map(read, sources), strict=True))
        if errors := [str(scan) for scan in found.values() if isinstance(scan, MrsynthError)]:
            raise MrsynthError("\n".join(errors))
        scans = {name: scan for name, scan in found.items() if isinstance(scan, Scan)}
        if not scans:
            raise MrsynthError("Every scan is blank. Check how they were converted.")
        if not force:
            _check_that_they_belong_together(scans)
        examination = cls._registered(scans) if register and len(scans) > 1 else cls(scans)
        if not subject or "brain" not in subject.labels:
            return examination
        mask = read_volume(subject.labels["brain"])
        return replace(examination, given_brain=examination._moved(mask) or mask)

    @classmethod
    def _registered(cls, scans: dict[str, Scan]) -> Self:
        first, *others = scans
        reference, examination = Reference(scans[first].volume), cls(scans)
        for name in others:
            volume, distance = reference.aligned(scans[name].volume)
            if distance:
                scans[name], examination.moved[name] = replace(scans[name], volume=volume), round(distance, 1)
        return examination

    def narrowed(self, names: Sequence[str]) -> Self:
        return replace(self, scans={name: self.scans[name] for name in names})

    def placed(self, volume: Volume, *likeliest: str) -> Volume:
        """A prediction or label on the grid of one of the scans, moved as registration moved that scan."""
        if moved := self._moved(volume, *likeliest):
            return moved
        raise MrsynthError(
            f"{volume.grid.name} is not on the grid of any of its subject's scans. "
            "Save it with the header of one of them."
        )

    def _moved(self, volume: Volume, *likeliest: str) -> Volume | None:
        grids = (self.scans[name].volume.grid for name in (*likeliest, *self.scans))
        return next((Volume(volume.voxels, g) for g in grids if same_grid(volume.grid, read_grid(g.stored))), None)

    @property
    def has_skull(self) -> bool:
        return any(scan.appearance.has_skull for scan in self.scans.values())

    @property
    def shows_brain(self) -> bool:
        return any(scan.appearance.contrasts for scan in self.scans.values())

    @property
    def is_stripped(self) -> bool:
        """Whether every scan shows a brain and nothing around it."""
        return not self.has_skull and all(scan.appearance.contrasts for scan in self.scans.values())

    def brain(self, grid: Grid) -> Tensor:
        """The brain on a grid, as all MR scans together show it."""
        if self.given_brain:
            return resample(self.given_brain, grid, "nearest") > 0
        showing = (scan for scan in self.scans.values() if scan.appearance.contrasts)
        mask = brain_mask(resample(brain_probability(scan.volume, scan.appearance), grid) for scan in showing)
        slicing = Slicing.of(grid)
        if mask.permute(slicing.order).numpy().sum((1, 2)).max() * slicing.spacing[1:].prod() < LEAST_BRAIN / 2:
            raise MrsynthError(f"No brain could be extracted from {grid.name}. Remove the skull, and pass --no-strip.")
        return mask


def _check_that_they_belong_together(scans: dict[str, Scan]) -> None:
    owners: dict[str, str] = {}
    for name, scan in scans.items():
        if (owner := owners.setdefault(scan.fingerprint, name)) != name:
            raise MrsynthError(f"{scan.volume.grid.name} is the same image as the {owner}. Give the {name}; {FORCE}")
    grids = (scan.volume.grid for scan in scans.values())
    patients = {person: grid.name for grid in grids if (person := grid.stored.extra.get("person"))}
    if len(patients) > 1:
        raise MrsynthError(f"{' and '.join(patients.values())} have different patient IDs. Give one patient's; {FORCE}")
