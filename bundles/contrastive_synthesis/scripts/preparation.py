"""From a subject's files to the aligned, normalised slices that the network sees, in training and inference alike."""

from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from mrsynth.errors import MrsynthError, require_number
from mrsynth.geometry import Slicing, bounding_box, resample, resize
from mrsynth.intensity import signal_values
from mrsynth.volumes import Source, Volume, read_grid, read_volume

from .tasks import parse_names

FLOOR = 1e-3
"""The least value inside the head. Zero is kept for the background, and for contrasts that are missing."""
AIR = -1000.0
PIXEL_TOLERANCE = 1.2
"""Pixels within this factor of the model's are used as they are, since resampling would blur them."""
MAX_MATRIX = 2048


@dataclass(frozen=True)
class Placement:
    """Where prepared slices belong: the box that they were cropped to, and the head's mask within it."""

    slicing: Slicing
    box: tuple[slice, ...]
    head: Tensor


class Preparation:
    """`pixel` is the model's pixel size in mm. Contrasts in `hounsfield` keep their absolute scale."""

    def __init__(self, contrasts: Sequence[str], pixel: float, hounsfield: Sequence[str], plane: str | None) -> None:
        require_number("pixel", pixel, 0.001)
        self.contrasts, self.pixel, self.plane = list(contrasts), pixel, plane
        self.hounsfield = parse_names(hounsfield)

    def prepare(self, scans: Mapping[str, Source]) -> tuple[Tensor, Placement]:
        """The scans as (contrasts, slices, rows, columns) on the first one's grid, cropped to the head."""
        slicing = Slicing.of(read_grid(next(iter(scans.values()))), self.plane)
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            stacks = list(pool.map(lambda name: self._stack(name, scans[name], slicing), scans))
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
        return image, Placement(slicing, box, head)

    def restore(self, name: str, stack: Tensor, placement: Placement) -> Volume:
        """One synthetic contrast (slices, rows, columns) on the first scan's grid, with CT in HU."""
        whole = torch.zeros(placement.slicing.shape.tolist())
        whole[placement.box] = resize(stack, placement.head.shape[1:]).clamp(min=0) * placement.head
        return placement.slicing.unstack(AIR * (1 - whole) if name in self.hounsfield else whole)

    def _stack(self, name: str, source: Source, slicing: Slicing) -> Tensor:
        volume = read_volume(source)
        voxels = _water_units(volume) if name in self.hounsfield else volume.voxels.div_(tissue_median(volume))
        stack = slicing.stack(resample(Volume(voxels, volume.grid), slicing.grid))
        # This also clears negative values, and the rounding that resampling spills into the background.
        if not torch.threshold_(stack, FLOOR / 2, 0).any():
            raise MrsynthError(f"{volume.grid.name} does not overlap {slicing.grid.name}. Register them first.")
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


def tissue_median(volume: Volume) -> float:
    """The unit of MR intensity: the median of the voxels above a tenth of the 99th percentile."""
    values = signal_values(volume)
    return float(np.median(values[values > 0.1 * np.percentile(values, 99)]))


def _water_units(volume: Volume) -> Tensor:
    """CT with air at the floor and water at one. Air is data, so none of it is background."""
    if volume.voxels.min() > AIR / 2:
        raise MrsynthError(f"{volume.grid.name} has no air near -1000. Give CT in Hounsfield units.")
    return (1 - volume.voxels / AIR).clamp_(min=FLOOR)


def _filled(mask: Tensor) -> Tensor:
    """A mask without its holes, slice by slice: fluid that rounds to zero is still inside the head."""
    within_slices = np.pad(ndimage.generate_binary_structure(2, 1)[None], [(1, 1), (0, 0), (0, 0)])
    regions, _ = ndimage.label(np.pad(~mask.numpy(), [(0, 0), (1, 1), (1, 1)], constant_values=True), within_slices)
    return torch.from_numpy(regions != regions[:, :1, :1])[:, 1:-1, 1:-1]
