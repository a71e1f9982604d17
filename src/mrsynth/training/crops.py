"""Patches of the cached arrays, cut on the GPU where it has room for all of them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from ..hardware import sent
from .cache import Cache

OUTSIDE = -(2**48)
"""An offset that lies beyond the array, whatever others are added to it."""
GPU_SHARE = 0.4
"""The share of a GPU's free memory that the arrays may take."""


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

    def offsets(self, item: int, axis: int, positions: np.ndarray) -> np.ndarray:
        """Positions along an axis of an item's array, as offsets in its memory."""
        size, *later = self.shapes[item][axis:]
        return np.where((positions >= 0) & (positions < size), positions * math.prod(later), OUTSIDE)

    def cut(self, items: np.ndarray, offsets: Sequence[np.ndarray]) -> Tensor:
        """One patch of each item, from the `offsets` (patches, size) of each of its axes. Outside is zero."""
        if self.resident is None:
            index = _outer_sum([torch.from_numpy(part) for part in offsets]).numpy()
            patches = [self.cache[item].take(part, mode="clip") for item, part in zip(items, index, strict=True)]
            return torch.from_numpy(np.where(index >= 0, patches, 0))
        parts = (offsets[0] + self.starts[items, None], *offsets[1:])
        places = _outer_sum([sent(torch.from_numpy(part), self.device) for part in parts])
        return self.resident[places.clamp(min=0)].masked_fill_(places < 0, 0)


def _outer_sum(parts: list[Tensor]) -> Tensor:
    total = parts[0]
    for part in parts[1:]:
        total = total[..., None] + part.view(len(part), *[1] * (total.ndim - 1), -1)
    return total
