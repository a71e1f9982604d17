"""Two ways to treat phase: as an angle, or as the grey image of the reference method.

Images are (batch, 1, height, width). `weight` says how far measured phase can be trusted, from 0 to 1.
"""

import math
from typing import Protocol

import torch
import torch.nn.functional as F
from torch import Tensor

from mrsynth.imaging.physics import steps, wrap


class Representation(Protocol):
    channels: int
    """How many channels `view` gives."""
    is_field: bool
    """Whether the generator draws an unwrapped field without noise, which may be scaled, shifted and smoothed."""

    def view(self, phase: Tensor, magnitude: Tensor, weight: Tensor) -> Tensor:
        """What the encoder and the discriminators see."""

    def distance(self, drawn: Tensor, phase: Tensor, weight: Tensor) -> Tensor:
        """The reconstruction loss of what the generator drew, against measured phase."""


class Angle:
    """Works on steps between neighbouring pixels of tissue, so offsets, wraps and backgrounds do not matter."""

    channels = 3
    is_field = True

    def view(self, phase: Tensor, magnitude: Tensor, weight: Tensor) -> Tensor:
        change = steps(phase)
        # Past half a turn, a gradient through the wrap points anywhere, and would lead the field away for good.
        change = torch.where(change.abs() < math.pi, change, wrap(change.detach()))
        # Steps have heavy tails. asinh keeps the small ones visible beside the large.
        return torch.cat([_asinh(3 * change) * _step_weight(weight), magnitude], 1)

    def distance(self, drawn: Tensor, phase: Tensor, weight: Tensor) -> Tensor:
        """L1 of the steps, plus L1 of their fine detail, which the shim's larger errors would drown.

        The field's own steps stay unwrapped: a periodic loss lets them drift by whole turns, and diverges.
        """
        weight = _step_weight(weight)
        error = steps(drawn) - wrap(steps(phase))
        detail = error - _blur(error * weight) / (_blur(weight) + 1e-3)
        return ((error.abs() + detail.abs()) * weight).sum() / weight.sum().clamp(min=1)


class Grey:
    """Phase over pi, as any other picture."""

    channels = 1
    is_field = False

    def view(self, phase: Tensor, magnitude: Tensor, weight: Tensor) -> Tensor:
        return phase / math.pi

    def distance(self, drawn: Tensor, phase: Tensor, weight: Tensor) -> Tensor:
        return F.l1_loss(drawn, phase) / math.pi


def _asinh(values: Tensor) -> Tensor:
    """On a CPU, `torch.asinh` is not vectorised, and takes a tenth of a training step."""
    return (values + (values.square() + 1).sqrt()).log()


def _step_weight(weight: Tensor) -> Tensor:
    """A step is as good as the worse of its two pixels."""
    padded = F.pad(weight, [0, 1, 0, 1])
    return torch.minimum(weight, torch.cat([padded[:, :, 1:, :-1], padded[:, :, :-1, 1:]], 1))


def _blur(image: Tensor) -> Tensor:
    return F.interpolate(F.avg_pool2d(image, 4), image.shape[2:], mode="bilinear")
