"""Signs that a magnitude image (slices, rows, columns) was processed in ways that flatter a reconstructor."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..imaging.physics import fine_detail

BANDS = 16
"""The spectrum is split into so many bands, from zero to the highest frequency."""
MOST_SLICES = 8


def looks_masked(magnitude: Tensor) -> bool:
    """Air is noise, which is rarely zero. Skull stripping and masking make it exactly zero."""
    return int(magnitude.count_nonzero()) < 0.9 * magnitude.numel()


def looks_zero_filled(magnitude: Tensor, tissue: Tensor) -> bool:
    """Whether outer k-space seems empty, along both axes or along one.

    Zero filling and interpolation leave far less detail between neighbours than between every second pixel. The ratio
    is 1 for noise, 0.15 for noise zero-filled to twice its size, and about 0.5 for a scan as acquired. Fewer empty
    lines hardly change that ratio, but they leave a step in the spectrum.
    """
    fullest = tissue.sum((1, 2)).argsort(descending=True, stable=True)[:MOST_SLICES]
    magnitude, tissue = magnitude[fullest], tissue[fullest]
    if fine_detail(magnitude, tissue) < 0.25 * fine_detail(magnitude[:, ::2, ::2], tissue[:, ::2, ::2]):
        return True
    return min(magnitude.shape[1:]) >= 3 * BANDS and any(
        spectral_step(image, inside) > 1 for image, inside in ((magnitude, tissue), (magnitude.mT, tissue.mT))
    )


def spectral_step(magnitude: Tensor, tissue: Tensor) -> float:
    """The sharpest fall of tissue's power along the last axis, in units of the least fall that counts.

    Lines that are empty on both sides take nearly all the power beyond them, and lines on one side half of it.
    """
    # Differences along the other axis take most anatomy away, and leave the last axis's spectrum as it is.
    detail = magnitude.diff(n=2, dim=1)
    window = F.avg_pool2d(-F.max_pool2d(-tissue[:, 1:-1].float(), 5, 1, 2), 5, 1, 2)
    if window.sum() < 200:
        return 0.0
    power = torch.fft.rfft(detail * window * torch.hann_window(detail.shape[2])).abs().square().sum((0, 1))
    bands = F.adaptive_avg_pool1d(power[None], BANDS)[0].clamp(min=1e-20).log()
    falls = bands[:-2] - bands[2:]
    # Anatomy falls steadily. A step falls faster than the spectrum does before it.
    steps = falls[BANDS // 3 :] - falls[BANDS // 3 - 2 : -2].clamp(min=0)
    chance = 2 * math.sqrt(2 * BANDS / float(window.sum()))
    return float(steps.max()) / max(0.6, 6 * chance)
