"""Patches of the cached arrays, cut on the GPU where it has room for all of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..nn.devices import to_device
from .cache import Cache

OUTSIDE = -(2**48)
"""An offset that lies beyond the array, whatever others are added to it."""
GPU_SHARE = 0.4
"""The share of a GPU's free memory that the arrays may take."""


class Window(NamedTuple):
    """A patch's place in an item's array, once `axes` has ordered that as (channels, slices, rows, columns)."""

    item: int
    axes: Sequence[int]
    slices: np.ndarray
    top: int
    left: int
    is_mirrored: bool


class Crops:
    """A GPU gathers a batch in a few operations. A processor would need longer for that than the GPU for its step."""

    def __init__(self, cache: Cache, device: torch.device) -> None:
        self.cache, self.device, self.shapes = cache, device, [array.shape for array in cache]
        self.starts, self.resident = np.cumsum([0, *map(math.prod, self.shapes)]), None
        room = GPU_SHARE * torch.cuda.mem_get_info(device)[0] if device.type == "cuda" else 0
        if cache[0].itemsize * self.starts[-1] < room:
            self.resident = torch.tensor(cache[0].flat[0], device=device).new_empty(self.starts[-1])
            for start, array in zip(self.starts, cache, strict=False):
                self.resident[start : start + array.size] = torch.tensor(array).flatten()

    def cut(self, windows: Sequence[Window], size: int) -> Tensor:
        """The patches as (windows, channels, slices, size, size). What lies outside an array is zero."""
        if self.resident is None:
            return torch.from_numpy(np.stack([self._copied(window, size) for window in windows]))
        by_axis = zip(*(self._offsets(window, size) for window in windows), strict=True)
        places, *later = (to_device(torch.from_numpy(np.stack(offsets)), self.device) for offsets in by_axis)
        for offsets in later:
            places = places[..., None] + offsets.view(len(windows), *[1] * (places.ndim - 1), -1)
        return self.resident[places.clamp(min=0)].masked_fill_(places < 0, 0)

    def _copied(self, window: Window, size: int) -> np.ndarray:
        array = self.cache[window.item].transpose(window.axes)
        patch = np.zeros((len(array), len(window.slices), size, size), array.dtype)
        target = patch[..., ::-1] if window.is_mirrored else patch
        for number, index in enumerate(window.slices):
            part = array[:, index, window.top : window.top + size, window.left : window.left + size]
            target[:, number, : part.shape[1], : part.shape[2]] = part
        return patch

    def _offsets(self, window: Window, size: int) -> list[np.ndarray]:
        """For each axis, the offsets in `resident` whose sums are the places of the patch's voxels."""
        shape, steps = self.shapes[window.item], np.arange(size)
        columns = window.left + (steps[::-1] if window.is_mirrored else steps)
        positions = np.arange(shape[0]), window.slices, window.top + steps, columns
        first, *later = (
            np.where(along < shape[axis], along * math.prod(shape[axis + 1 :]), OUTSIDE)
            for axis, along in zip(window.axes, positions, strict=True)
        )
        return [first + self.starts[window.item], *later]
