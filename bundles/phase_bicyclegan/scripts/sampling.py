"""From the generator's slices to the phase of a volume."""

import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from mrsynth.geometry import resize
from mrsynth.physics import TURN, mean_angle, phase_noise, wrap

from .preparation import Scan, tissue_weight

SMOOTHING = 2.0
"""Across slices, in mm: the standard deviation that removes the flicker between thin ones."""


def joined(field: Tensor, magnitude: Tensor, thickness: float) -> Tensor:
    """Make one field of slices (slices, rows, columns) that were drawn apart, each with an offset of its own."""
    weight = tissue_weight(magnitude) + 1e-6
    shared = torch.minimum(weight[1:], weight[:-1])
    jumps = (field.diff(dim=0) * shared).sum((1, 2)) / shared.sum((1, 2))
    field = field - torch.cat([jumps.new_zeros(1), jumps.cumsum(0)])[:, None, None]
    drawn = magnitude.any((1, 2), keepdim=True) + 1e-6
    sums, counts = (gaussian_filter1d(x.numpy(), SMOOTHING / thickness, axis=0) for x in (field * drawn, drawn))
    return torch.from_numpy(sums / counts)


def observed(
    field: Tensor, scan: Scan, noise: float, generator: torch.Generator, like: tuple[Tensor, Tensor] | None = None
) -> Tensor:
    """The phase that a scanner would record of a field: on the scan's grid, with an offset and noise, and wrapped.

    The offset is random, or fits `like`: measured phase, and where it was measured.
    """
    field = resize(field, scan.slicing.shape[1:])
    if like is None:
        offset = TURN * torch.rand((), generator=generator)
    else:
        offset = mean_angle(like[0] - field, tissue_weight(scan.magnitude) * like[1], (0, 1, 2))
    return wrap(phase_noise(scan.magnitude, noise, generator).add_(field).add_(offset))
