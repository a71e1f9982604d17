"""Coil maps from the geometry of a receive array."""

import math
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from .encoding import Encoding
from .fourier import rss

SEGMENTS = 8
"""A loop of wire is modelled as so many straight segments."""
COARSE = 24
"""Fields are smooth, so they are computed at this many points a side and interpolated."""


class Coils(Protocol):
    def __len__(self) -> int: ...

    def maps(self, index: int) -> Tensor:
        """One slice's complex sensitivities (coil, readout, phase encoding), whose root sum of squares is one."""


def fitted(maps: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Stretch (coil, rows, columns) over a matrix, and scale the root sum of squares to one."""
    rows, columns = map(_bicubic, maps.shape[1:], shape)
    parts = rows.T @ torch.stack([maps.real, maps.imag]) @ columns
    return torch.complex(*parts.div_(parts.square().sum((0, 1)).sqrt_()))


@lru_cache(8)
def _bicubic(given: int, wanted: int) -> Tensor:
    """Interpolation along one axis as a matrix, which is many times faster than `F.interpolate` on every map."""
    return F.interpolate(torch.eye(given)[None, :, None], (1, wanted), mode="bicubic")[0, :, 0]


class LoopArray:
    """Loops of wire on a cylinder around the volume, along the main field, with fields by Biot and Savart.

    The seed turns the array, and varies its width and each loop's place, size and phase.
    """

    def __init__(self, count: int, encoding: Encoding, seed: int) -> None:
        self.encoding = encoding
        random = np.random.default_rng(seed)
        extent = (encoding.spacing * encoding.shape)[np.argsort(encoding.axes)]
        radius = extent[:2].max() / 2 * random.uniform(1.1, 1.4)
        rings = int(np.clip(round(math.sqrt(count * extent[2] / (math.pi * radius))), 1, count))
        angle = 2 * math.pi * (random.random() + (np.arange(count) + random.normal(0, 0.15, count)) / count)
        height = extent[2] * ((np.arange(count) % rings + 0.5) / rings - 0.5) + random.normal(0, 0.1 * radius, count)
        size = radius * min(0.7, 4 * rings / count) * random.uniform(0.8, 1.2, (count, 1, 1))

        centre = np.stack([radius * np.cos(angle), radius * np.sin(angle), height], -1)[:, None]
        tangent = np.stack([-np.sin(angle), np.cos(angle), 0 * angle], -1)[:, None]
        around = np.linspace(0, 2 * math.pi, SEGMENTS + 1)[:, None]
        wire = torch.from_numpy(centre + size * (np.cos(around) * tangent + np.sin(around) * [0, 0, 1])).float()
        self.middles, self.currents = (wire[:, 1:] + wire[:, :-1]) / 2, wire.diff(dim=1)
        self.cable_phase = torch.from_numpy(np.exp(2j * math.pi * random.random((count, 1, 1)))).to(torch.complex64)
        # This keeps the field finite where a wire crosses the image's corner.
        self.softening = float(0.2 * radius) ** 2

    def __len__(self) -> int:
        return len(self.cable_phase)

    def maps(self, index: int) -> Tensor:
        shape, spacing = self.encoding.shape, self.encoding.spacing
        across = (torch.arange(COARSE) + 0.5) / COARSE - 0.5
        position = [
            torch.tensor((index + 0.5 - shape[0] / 2) * float(spacing[0])),
            across[:, None] * float(shape[1] * spacing[1]),
            across * float(shape[2] * spacing[2]),
        ]
        x, y, z = (position[self.encoding.axes.index(axis)] - self.middles[..., axis, None, None] for axis in range(3))
        dx, dy, dz = self.currents[..., None, None].unbind(2)
        falloff = (x**2 + y**2 + z**2 + self.softening) ** -1.5
        field_x, field_y = ((dy * z - dz * y) * falloff).sum(1), ((dz * x - dx * z) * falloff).sum(1)
        # Only the field across the main one receives signal.
        maps = torch.complex(field_x, -field_y) * self.cable_phase
        return fitted(maps / rss(maps), shape[1:])
