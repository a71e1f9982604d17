"""From a subject's files to the aligned, normalised slices that the network sees, in training and inference alike."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.examination import Examination, Scan
from mrsynth.geometry import Slicing, bounding_box, resample, resize
from mrsynth.intensity import AIR, tissue_median
from mrsynth.records import TrainingRecord
from mrsynth.volumes import Grid, Source, Volume

from .tasks import parse_names

FLOOR = 1e-3
"""The least value inside the head. Zero is kept for the background, and for contrasts that are missing."""
PIXEL_TOLERANCE = 1.2
"""Pixels within this factor of the model's are used as they are, since resampling would blur them."""
MAX_MATRIX = 2048


@dataclass(frozen=True)
class Placement:
    """Where prepared slices belong: the box that they were cropped to, and the head's mask within it."""

    slicing: Slicing
    box: tuple[slice, ...]
    head: Tensor
    brain_extracted: bool


class Preparation:
    """`pixel` is the model's pixel size in mm. Contrasts in `hounsfield` keep their absolute scale.

    With `strip`, the skull is removed for a model whose `record` says that it never saw one.
    """

    def __init__(
        self,
        contrasts: Sequence[str],
        pixel: float,
        hounsfield: Sequence[str],
        plane: str | None,
        force: bool = False,
        register: bool = True,
        record: TrainingRecord | None = None,
        strip: bool = True,
    ) -> None:
        require_number("pixel", pixel, 0.001)
        for name, value in (("force", force), ("register", register), ("strip", strip)):
            require_choice(name, value, (True, False))
        self.contrasts, self.pixel, self.plane = list(contrasts), pixel, plane
        self.hounsfield, self.force, self.register = parse_names(hounsfield), force, register
        self.strips = strip and bool(record and record.stripped)

    def examine(self, scans: Mapping[str, Source]) -> Examination:
        return Examination.read(scans, self.hounsfield, force=self.force, register=self.register)

    def prepare(self, examination: Examination, grid: Grid | None = None) -> tuple[Tensor, Placement]:
        """The scans as (contrasts, slices, rows, columns), cropped to the head. The default grid is the first one's."""
        scans = examination.scans
        slicing = Slicing.of(grid or next(iter(scans.values())).volume.grid, self.plane)
        brain = examination.brain(slicing.grid) if self.strips and examination.has_skull else None
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            stacks = list(pool.map(lambda name: self._stack(name, scans[name], slicing, brain), scans))
        occupied = torch.stack([stack > 0 for stack in stacks]).any(0)
        box = bounding_box(occupied)
        size = self._working_size(slicing, occupied[box].shape[1:])
        image = torch.zeros(len(self.contrasts), len(occupied[box]), *size)
        head = torch.zeros_like(occupied[box])
        for name, stack in zip(scans, stacks, strict=True):
            inside = _filled(stack[box] > 0)
            image[self.contrasts.index(name)] = resize(stack[box], size).clamp(min=FLOOR)
            image[self.contrasts.index(name)] *= resize(inside.float(), size) > 0.25
            head |= inside
        return image, Placement(slicing, box, head, brain is not None)

    def restore(self, name: str, stack: Tensor, placement: Placement) -> Volume:
        """One synthetic contrast (slices, rows, columns) on the first scan's grid, with CT in HU."""
        whole = torch.zeros(placement.slicing.shape.tolist())
        whole[placement.box] = resize(stack, placement.head.shape[1:]).clamp(min=0) * placement.head
        return placement.slicing.unstack(AIR * (1 - whole) if name in self.hounsfield else whole)

    def _stack(self, name: str, scan: Scan, slicing: Slicing, brain: Tensor | None) -> Tensor:
        volume = Volume(scan.volume.voxels / scan.look.unit, scan.volume.grid)
        if name in self.hounsfield:
            volume.voxels.clamp_(min=FLOOR)  # air is data, so none of it is background
        voxels = resample(volume, slicing.grid)
        if brain is not None and voxels.mul_(brain).any() and name not in self.hounsfield:
            voxels /= tissue_median(Volume(voxels, slicing.grid), force=True)
        stack = slicing.stack(voxels)
        # This also clears negative values, and the rounding that resampling spills into the background.
        if not torch.threshold_(stack, FLOOR / 2, 0).any():
            raise MrsynthError(f"{volume.grid.name} does not overlap {slicing.grid.name}. Leave out --no-register.")
        return stack

    def _working_size(self, slicing: Slicing, size: Sequence[int]) -> tuple[int, ...]:
        zoom = slicing.spacing[1:] / self.pixel
        zoom[np.abs(np.log(zoom)) <= np.log(PIXEL_TOLERANCE)] = 1
        working = np.rint(zoom * size).astype(int)
        if working.max() > MAX_MATRIX or working.max() < 8:
            raise MrsynthError(
                f"{slicing.grid.name} shows a head {working.max() * self.pixel:.0f} mm across. "
                "Check that the voxel size in its header is in mm."
            )
        return tuple(working.clip(min=1).tolist())


def _filled(mask: Tensor) -> Tensor:
    """A mask without its holes, slice by slice: fluid that rounds to zero is still inside the head."""
    within_slices = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
    regions, _ = ndimage.label(np.pad(~mask.numpy(), [(0, 0), (1, 1), (1, 1)], constant_values=True), within_slices)
    return torch.from_numpy(regions != regions[:, :1, :1])[:, 1:-1, 1:-1]
