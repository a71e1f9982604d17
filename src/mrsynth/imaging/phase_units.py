"""Measured phase, from whichever units a scanner or a converter stored it in."""

import math

import numpy as np
import torch
from torch import Tensor

from ..common.errors import MrsynthError
from ..io.volumes import Volume
from .physics import TURN, wrap

STORED_RANGES = (
    (-math.pi, math.pi, 0.0),
    (0, TURN, 0.0),
    (-1000 * math.pi, 1000 * math.pi, 0.0),  # Philips and GE
    (0, 1000 * TURN, 0.0),
    (-4096, 4096, 0.0),  # Siemens
    (0, 4096, 2048.0),  # Siemens, without its rescale tags
    (-180, 180, 0.0),
    (0, 360, 0.0),
)
"""The lowest and highest value of one turn, and the value that stands for zero."""


def stored_range(low: float, high: float) -> tuple[float, float, float] | None:
    """The one of `STORED_RANGES` that values from `low` to `high` fill."""
    return next((r for r in STORED_RANGES if max(abs(low - r[0]), abs(high - r[1])) < 0.02 * (r[1] - r[0])), None)


def to_radians(phase: Volume, tissue: Tensor) -> Tensor:
    """Phase in -pi..pi. The unit is told from the range, which noise and wraps fill."""
    stored = phase.voxels
    low, high = float(stored.min()), float(stored.max())
    span = high - low
    if known := stored_range(low, high):
        first, last, zero = known
        return wrap((stored - zero) * (TURN / (last - first)))
    if wraps(stored, tissue):
        return wrap((stored - (low + high) / 2) * (TURN / span))
    if span > 0.05 and low >= -math.pi and high <= math.pi:
        return stored
    raise MrsynthError(
        f"{phase.grid.name} runs from {low:.4g} to {high:.4g} without a wrap, which is no known unit of phase. "
        "Check that it is the phase image, and save it in radians from -pi to pi."
    )


def measured(phase: Volume) -> Tensor:
    """Where there is phase: Philips and masking tools fill the rest with one constant."""
    values, counts = np.unique(phase.sample(2**18), return_counts=True)
    known = phase.voxels != float(values[counts.argmax()])
    return known if known.count_nonzero() <= 0.98 * known.numel() else known.fill_(True)


def wraps(stored: Tensor, tissue: Tensor, least: int = 8) -> bool:
    """Whether neighbours in tissue jump across the whole range, which must then be one turn."""
    inside, span = torch.where(tissue, stored, torch.nan), stored.max() - stored.min()
    return sum(int((inside.diff(dim=axis).abs() > 0.9 * span).sum()) for axis in range(3)) >= least
