"""From a volume's grid to the slices that a network sees, and back."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..io.volumes import Grid, Volume
from ..nn.batching import slabs

Plane = Literal["sagittal", "coronal", "axial"]
PLANES = get_args(Plane)
"""The planes are in the order of the axis that each lies across."""


@dataclass(frozen=True)
class Slicing:
    """A grid seen as a stack (slice, row, column)."""

    grid: Grid
    axis: int

    @classmethod
    def of(cls, grid: Grid, plane: str | None = None) -> Self:
        """Slices lie across the thickest voxel axis, or else are axial, unless `plane` says otherwise."""
        if plane is not None:
            return cls(grid, PLANES.index(plane))
        thickness = np.where(np.equal(grid.shape, 1), np.inf, grid.spacing)
        return cls(grid, int(np.flatnonzero(thickness >= 0.95 * thickness.max())[-1]))

    @property
    def order(self) -> list[int]:
        return [self.axis, *(axis for axis in (2, 1, 0) if axis != self.axis)]

    @property
    def shape(self) -> np.ndarray:
        return np.take(self.grid.shape, self.order)

    @property
    def spacing(self) -> np.ndarray:
        return self.grid.spacing[self.order]

    @property
    def field_of_view(self) -> np.ndarray:
        """A slice's height and width in mm."""
        return (self.shape * self.spacing)[1:]

    def size_at(self, pixel: float) -> tuple[int, int]:
        """The rows and columns of a slice whose square pixels are `pixel` mm wide."""
        rows, columns = np.rint(self.field_of_view / pixel).clip(min=1)
        return int(rows), int(columns)

    def stack(self, voxels: Tensor) -> Tensor:
        return voxels.permute(self.order).contiguous()

    def unstack(self, stack: Tensor) -> Volume:
        return Volume(stack.permute(np.argsort(self.order).tolist()), self.grid)


def resize(stack: Tensor, size: tuple[int, ...] | np.ndarray) -> Tensor:
    """Resample (slices, rows, columns) to `size` within each slice: bicubic, and filtered against aliasing."""
    rows, columns = map(int, size)
    if stack.shape[1:] == (rows, columns):
        return stack
    return F.interpolate(stack[:, None], (rows, columns), mode="bicubic", antialias=True)[:, 0]


def blank(shape: Sequence[int]) -> Tensor:
    """Zeros that take no memory or time until they are written, unlike `torch.zeros`."""
    return torch.from_numpy(np.zeros(shape, np.float32))


def same_grid(first: Grid, second: Grid) -> bool:
    return first.shape == second.shape and np.allclose(first.affine, second.affine, rtol=1e-5, atol=1e-3)


def resample(volume: Volume, grid: Grid, mode: str = "bilinear") -> Tensor:
    """A volume's voxels on another grid, by the two affines; zero where the volume does not reach."""
    if same_grid(volume.grid, grid):
        return volume.voxels
    motion = torch.from_numpy(np.linalg.solve(volume.grid.affine, grid.affine)[:3]).float()
    x, y, z = (torch.arange(size)[:, None] * motion[:, axis] for axis, size in enumerate(grid.shape))
    plane, shape = y[:, None] + x + motion[:, 3], torch.tensor(volume.grid.shape)
    source, result = volume.voxels.permute(2, 1, 0)[None], blank(grid.shape[::-1])
    # MONAI's resampler would hold several numbers for every voxel at once.
    for part in slabs(result.shape):
        indices = plane + z[part, None, None, None]
        points = (2 * indices + 1) / shape - 1
        values = F.grid_sample(source.expand(len(points), -1, -1, -1, -1), points, mode, "border", False)
        share_inside = torch.minimum(indices + 1, shape - indices).clamp_(0, 1).prod(-1)
        result[part] = torch.where(share_inside > 0.25, values[:, 0], 0)[:, 0]
    return result.permute(2, 1, 0)


def bounding_box(mask: Tensor, margin: int = 0) -> tuple[slice, ...]:
    """The smallest box that holds every true element of a mask that has one, widened by a margin."""
    occupied = [
        np.flatnonzero(mask.numpy().any(tuple(other for other in range(mask.ndim) if other != axis)))
        for axis in range(mask.ndim)
    ]
    return tuple(slice(max(int(indices[0]) - margin, 0), int(indices[-1]) + 1 + margin) for indices in occupied)
