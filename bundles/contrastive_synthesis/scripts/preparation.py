"""From a subject's files to the aligned, normalised slices that the network sees, in training and inference alike."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from mrsynth.cohorts.examination import Examination, Scan
from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.imaging.geometry import Slicing, blank, bounding_box, resample, resize
from mrsynth.imaging.intensity import AIR, median_of_tissue
from mrsynth.io.volumes import Grid, Source, Volume
from mrsynth.nn.batching import slabs, volume_pool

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


@dataclass(frozen=True)
class _Stack:
    """A scan's slices on the common grid, where they have signal, and the intensity that becomes 1."""

    voxels: Tensor
    signal: Tensor
    unit: float


@dataclass(frozen=True)
class Preparation:
    """`pixel` is the model's pixel size in mm. Contrasts in `hounsfield` keep their absolute scale.

    With `strip`, the skull is removed from scans that have one.
    """

    contrasts: Sequence[str]
    pixel: float
    hounsfield: Sequence[str]
    plane: str | None
    force: bool = False
    register: bool = True
    strip: bool = False

    def examine(self, scans: Mapping[str, Source], subject: Subject | None = None) -> Examination:
        return Examination.read(scans, self.hounsfield, force=self.force, register=self.register, subject=subject)

    def prepare(self, examination: Examination, grid: Grid | None = None) -> tuple[Tensor, Placement]:
        """The scans as (contrasts, slices, rows, columns), cropped to the head. The default grid is the first one's."""
        scans = examination.scans
        slicing = Slicing.of(grid or next(iter(scans.values())).volume.grid, self.plane)
        strips = self.strip and (examination.has_skull or examination.given_brain)
        brain = examination.brain(slicing.grid) if strips else None
        with volume_pool([slicing.grid.shape]) as pool:
            stacks = dict(pool.map(lambda name: (name, self._stack(name, scans[name], slicing, brain)), scans))
        box = bounding_box(reduce(Tensor.logical_or, (stack.signal for stack in stacks.values())))
        head = torch.zeros([part.stop - part.start for part in box], dtype=torch.bool)
        size = self._working_size(slicing, head.shape[1:])
        image = blank([len(self.contrasts), len(head), *size])
        for part in slabs(head.shape):
            for name, stack in stacks.items():
                signal = stack.signal[box][part].contiguous()
                inside, slices = _filled(signal), stack.voxels[box][part].div(stack.unit).mul_(signal)
                kept = resize(inside.float(), size) > 0.25
                image[self.contrasts.index(name), part] = resize(slices, size).clamp_(min=FLOOR).mul_(kept)
                head[part] |= inside
        return image, Placement(slicing, box, head, brain is not None)

    def prepare_mask(self, labels: Volume, placement: Placement) -> Tensor:
        """Where labels are above zero, on the prepared (slices, rows, columns)."""
        slicing = placement.slicing
        marked = (resample(labels, slicing.grid, "nearest").permute(slicing.order)[placement.box] > 0).float()
        return resize(marked, self._working_size(slicing, marked.shape[1:])) > 0.5

    def is_thin(self, placement: Placement) -> bool:
        """Whether the slices are about as thin as the model's pixels are wide."""
        return bool(placement.slicing.spacing.max() < 1.5 * self.pixel)

    def channels(self, name: str, predicted: Tensor) -> tuple[Tensor, Tensor | None]:
        """One contrast of a prediction, and its standard deviation if the model has learnt one."""
        made, *sd = predicted[self.contrasts.index(name) :: len(self.contrasts)]
        return made, next(iter(sd), None)

    def restore(self, name: str, stack: Tensor, placement: Placement) -> Volume:
        """One synthetic contrast (slices, rows, columns) on the first scan's grid, with CT in HU."""
        whole = uncropped(stack, placement)
        return placement.slicing.unstack(whole.sub_(1).mul_(-AIR) if name in self.hounsfield else whole)

    def restore_sd(self, name: str, stack: Tensor, placement: Placement) -> Volume:
        """A standard deviation, on the grid and the scale of its contrast."""
        whole = uncropped(stack, placement)
        return placement.slicing.unstack(whole.mul_(-AIR) if name in self.hounsfield else whole)

    def _stack(self, name: str, scan: Scan, slicing: Slicing, brain: Tensor | None) -> _Stack:
        volume, unit = scan.volume, scan.appearance.unit
        if name in self.hounsfield:  # Air is data, so none of it is background.
            volume = Volume(volume.voxels.clamp(min=FLOOR * unit), volume.grid)
        voxels = resample(volume, slicing.grid).permute(slicing.order)
        # This also leaves out negative values, and the rounding that resampling spills into the background.
        signal = voxels > FLOOR / 2 * unit
        if brain is not None:
            signal &= brain.permute(slicing.order)
        if not signal.numpy().any():
            raise MrsynthError(f"{volume.grid.name} does not overlap {slicing.grid.name}. Leave out --no-register.")
        if brain is not None and name not in self.hounsfield:
            unit = median_of_tissue(voxels.numpy()[signal.numpy()])
        return _Stack(voxels, signal, unit)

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


def uncropped(stack: Tensor, placement: Placement) -> Tensor:
    whole, head = blank(placement.slicing.shape.tolist()), placement.head
    for part in slabs(head.shape):
        whole[placement.box][part] = resize(stack[part], head.shape[1:]).clamp(min=0).mul_(head[part])
    return whole


def _filled(mask: Tensor) -> Tensor:
    """A mask without its holes, slice by slice: fluid that rounds to zero is still inside the head."""
    within_slices = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
    regions, _ = ndimage.label(np.pad(~mask.numpy(), [(0, 0), (1, 1), (1, 1)], constant_values=True), within_slices)
    return torch.from_numpy(regions != regions[:, :1, :1])[:, 1:-1, 1:-1]
