"""Phase as an angle: its units, its steps, its causes and its noise."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..nn.arithmetic import root

TURN = 2 * math.pi
GYROMAGNETIC_RATIO = 42.577
"""This is the proton's, in MHz/T."""
FAT_SHIFT = -3.4
"""Fat's main peak lies so many ppm from water's."""
DETAIL_OF_NOISE = 6 * 0.6745
"""The median size of standard normal noise after second differences along both axes."""
TISSUE = 0.15
"""The share of the magnitude's peak above which a voxel is tissue."""
NOISE_FLOOR = 1e-3
"""The least noise, in units of the magnitude's peak. It makes the phase of a masked background noise too."""


def wrap(angle: Tensor) -> Tensor:
    """Take whole turns off, to leave -pi..pi."""
    return torch.sub(angle, (angle.detach() / TURN).round_(), alpha=TURN)


def steps(image: Tensor) -> Tensor:
    """Differences to the next row and the next column, zero at the far edge: (n, 1, h, w) to (n, 2, h, w)."""
    return torch.cat([F.pad(image.diff(dim=2), [0, 0, 0, 1]), F.pad(image.diff(dim=3), [0, 1])], 1)


def mean_angle(angle: Tensor, weight: Tensor, dim: tuple[int, ...]) -> Tensor:
    """The weighted circular mean; reduced dimensions are kept."""
    return torch.atan2((weight * angle.sin()).sum(dim, keepdim=True), (weight * angle.cos()).sum(dim, keepdim=True))


def radians_per_ppm(echo_time: float, field_strength: float) -> float:
    """The phase that a gradient echo gains off resonance, at an echo time in ms and a field in T."""
    return TURN * GYROMAGNETIC_RATIO * field_strength * echo_time / 1000


def fine_detail(magnitude: Tensor, tissue: Tensor) -> float:
    """The size of the finest detail of (..., h, w) in tissue, scaled to give white noise's standard deviation.

    This is Immerkaer's (1996) filter with a median.
    """
    detail = magnitude.diff(n=2, dim=-1).diff(n=2, dim=-2).numpy()[tissue[..., 1:-1, 1:-1].numpy()]
    return float(torch.from_numpy(detail).abs_().median().nan_to_num()) / DETAIL_OF_NOISE


def noise_level(magnitude: Tensor, tissue: Tensor) -> float:
    """The noise's standard deviation in one of the two channels. Measured in tissue, it works on masked images."""
    return max(fine_detail(magnitude, tissue), NOISE_FLOOR)


def phase_noise(magnitude: Tensor, level: Tensor | float, generator: torch.Generator | None = None) -> Tensor:
    """The `noise_angle` of fresh noise."""
    return noise_angle(
        magnitude / level, torch.randn(2, *magnitude.shape, generator=generator, device=magnitude.device)
    )


def noise_angle(snr: Tensor, noise: Tensor) -> Tensor:
    """The angle that standard normal `noise` (real and imaginary, ...) adds: 1 / snr in tissue, and uniform in air.

    The signal is the magnitude without its Rician bias. It fades out from an SNR of three down to two, below
    which most voxels are air.
    """
    signal = root(snr**2 - 2).mul_((snr - 2).clamp_(0, 1))
    return torch.atan2(noise[1], signal.add_(noise[0]))
