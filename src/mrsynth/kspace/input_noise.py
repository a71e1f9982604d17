"""The noise that a magnitude image (slices, rows, columns) has already, in units of its peak."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from ..imaging.physics import NOISE_FLOOR, TISSUE, fine_detail
from ..nn.arithmetic import root
from ..nn.batching import slabs

BLOCK = 6
"""Pixels along each side of the squares in which noise is measured."""
MOST_SLICES = 12
FLATTEST = 0.2
"""The share of tissue, or of air, that is taken to show nothing but noise."""
FLATTEST_OF_NOISE = 0.81
"""That quantile of the blocks' root mean square detail, for standard normal noise."""
QUIETEST_OF_NOISE = 0.85
"""That quantile of the levels that blocks of air give, for standard normal noise."""
WHITE = 0.88
"""Noise that has this share of white noise's detail is taken to be white."""
SURELY_WHITE = 0.96
"""Air that has this share leaves no room for smooth noise in tissue."""
EMPTY = 1e-5
"""Padding that went through a Fourier transform is not exactly zero, but it stays below this."""
NEIGHBOURHOOD = 5
"""Pixels along each side of the square that tells faint signal from air."""
SMOOTH_STRAYING = 0.4
"""A mean of smooth noise strays further than one of white noise, by about this power of `level` over `finest`."""


@dataclass(frozen=True)
class InputNoise:
    """What air and flat tissue show of it.

    Attributes:
        level: The standard deviation of the magnitude in tissue, which is that of one coil's real part.
        finest: The level of white noise with as much detail between neighbours. It is the lower after
            interpolation or filtering, which leave the rest of `level` as a smooth pattern.
        floor: The root mean square of air.
        is_shown: Whether it was seen as noise. Otherwise it is an upper limit, which may be anatomy.
    """

    level: float = 0.0
    finest: float = 0.0
    floor: float = 0.0
    is_shown: bool = False

    @classmethod
    def of(cls, magnitude: Tensor) -> Self:
        """Air gives the floor and a level for any number of coils. Flat tissue gives a limit to that level."""
        magnitude = magnitude[magnitude.flatten(1).amax(1) > TISSUE]
        magnitude = magnitude[:: math.ceil(len(magnitude) / MOST_SLICES) or 1]
        if not len(magnitude) or min(magnitude.shape[1:]) < 2 * BLOCK + 2:
            return cls()
        values = _blocks(magnitude[:, 1:-1, 1:-1])
        detail = _blocks(magnitude.diff(n=2, dim=1).diff(n=2, dim=2)).square().mean(-1).sqrt() / 6
        air = _air(values)
        floor = float(values[air].square().mean().sqrt()) if air.any() else 0.0
        least = max(TISSUE, 2 * floor)
        tissue, in_tissue = values.amin(-1) > least, fine_detail(magnitude, magnitude > least)
        if tissue.sum() >= 10:
            in_tissue = min(in_tissue, float(detail[tissue].quantile(FLATTEST)) / FLATTEST_OF_NOISE)
        if air.any():
            # The square of air is chi-squared, whose variance over twice its mean is the coils' variance.
            # Ghosts and ringing only add to that, so the quietest blocks tell it best.
            power = values[air].square()
            level = math.sqrt((power.var(-1) / power.mean(-1)).quantile(FLATTEST) / 2) / QUIETEST_OF_NOISE
            whiteness = float((detail[air] / values[air].std(-1)).median())
            finest = level * (1.0 if whiteness > WHITE else whiteness)
            limit = in_tissue / _whiteness_in_tissue(whiteness)
            if finest > NOISE_FLOOR / 10 and level < 2 * limit:
                level = min(level, limit)
                return cls(level, min(finest, in_tissue), max(floor, math.sqrt(2) * level), is_shown=True)
        coarser = fine_detail(magnitude[:, ::2, ::2], magnitude[:, ::2, ::2] > TISSUE)
        is_white = in_tissue > NOISE_FLOOR and in_tissue > 0.7 * coarser
        return cls(in_tissue, in_tissue, math.sqrt(2) * in_tissue, is_white)

    def signal(self, magnitude: Tensor) -> Tensor:
        """The magnitude without its floor. Where the neighbourhood is no brighter than air, it is zero."""
        if not self.level:
            return magnitude
        power = magnitude.square()
        around = F.avg_pool2d(power[:, None], NEIGHBOURHOOD, 1, NEIGHBOURHOOD // 2, count_include_pad=False)[:, 0]
        chance = math.sqrt(2) * self.level * self.floor / NEIGHBOURHOOD  # Air's mean power strays this far.
        chance *= (self.level / (self.finest or self.level)) ** SMOOTH_STRAYING
        is_signal = around.sub_(self.floor**2 + 2 * chance).div_(3 * chance).clamp_(0, 1)
        return root(power.sub_(self.floor**2 - self.level**2)).mul_(is_signal)

    def tissue_mean(self, magnitude: Tensor) -> float:
        """The mean signal of tissue, which an SNR refers to. In a noisy scan, air alone passes tissue's threshold."""
        signals = (self.signal(magnitude[part]).numpy() for part in slabs(magnitude.shape))
        values = np.concatenate([signal[signal > TISSUE] for signal in signals])
        return float(values.mean()) if values.size else TISSUE


def _whiteness_in_tissue(in_air: float) -> float:
    """The share of white noise's detail that noise has in tissue, given the share that its magnitude has in air.

    Air looks the whiter, since a magnitude without signal squares the correlation between neighbours.
    The correlation is taken to fall with distance as a Gaussian does.
    """
    if in_air > SURELY_WHITE:
        return 1.0
    correlation = np.linspace(0.95, 0, 96)
    of_air, of_tissue = (1 - (4 * r - r**4) / 3 for r in (correlation**2, correlation))
    return float(np.interp(in_air, of_air, of_tissue))


def _blocks(stack: Tensor) -> Tensor:
    """(slices, rows of blocks, columns of blocks, pixels)"""
    return stack.unfold(1, BLOCK, BLOCK).unfold(2, BLOCK, BLOCK).flatten(3)


def _air(blocks: Tensor) -> Tensor:
    """The darkest blocks, if they vary as noise does and reach the image's edge. Masks and padding are not air."""
    mean, deviation = blocks.mean(-1), blocks.std(-1)
    unmasked = ((blocks > EMPTY).float().mean(-1) > 0.7) & (deviation > 0)
    if not unmasked.any():
        return unmasked
    darkest = unmasked & (mean <= mean[unmasked].quantile(0.05))
    air = unmasked & (mean < mean[darkest].median() + 5 * deviation[darkest].median() / BLOCK)
    padded = F.pad(unmasked.float(), [1] * 4)
    edge = unmasked & (-F.max_pool2d(-padded, 3, 1) == 0)
    # Air's variation is 0.52 of its mean for one coil, and 0.06 for 64.
    is_noise = 0.06 < (deviation[air] / mean[air]).median() < 0.7 and mean[air].median() < 0.35
    return air & bool(is_noise and air.sum() >= 4 and air[edge].float().mean() > 0.15)
