"""Small lesions for training: painted into white matter, and found in patches that have no labels.

They are too rare to count in a mean over pixels, so a network that is not shown more of them learns to erase them.
"""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .augmentation import thicker_slices

APPEARANCE = {
    "t1": (-0.18, 0.45),
    "t1ce": (-0.15, 0.45),
    "t2": (0.45, 0.35),
    "flair": (0.42, 0.15),
    "pd": (0.22, 0.25),
}
"""By contrast, the usual relative change in a lesion's core, and the spread of its logarithm."""
WHITE_MATTER = {"t1": (0.96, 1.5), "t1ce": (0.96, 1.35), "t2": (0.45, 1.03), "flair": (0.65, 1.2), "pd": (0.6, 1.05)}
FLUID = {"t1": (0.0, 0.65), "t1ce": (0.0, 0.7), "t2": (1.5, 99.0), "flair": (0.0, 0.65), "pd": (0.8, 99.0)}
"""By contrast, the least and the greatest intensity of each, in medians of tissue."""
KNOTS = 7
"""Planes of noise from which a random field's slices are interpolated."""


class LesionPainter(nn.Module):
    """Paints irregular lesions like those of multiple sclerosis, from dots to confluent patches."""

    usual: Tensor
    spread: Tensor
    white: Tensor
    fluid: Tensor

    def __init__(self, contrasts: Sequence[str]) -> None:
        super().__init__()

        def pairs(table: dict[str, tuple[float, float]], unknown: tuple[float, float]) -> Tensor:
            return torch.tensor([table.get(name, unknown) for name in contrasts]).T

        usual, spread = pairs(APPEARANCE, (0.0, 0.0))[..., None, None, None]
        white, fluid = (pairs(table, (0.0, 99.0)) for table in (WHITE_MATTER, FLUID))
        for name, values in {"usual": usual, "spread": spread, "white": white, "fluid": fluid}.items():
            self.register_buffer(name, values, persistent=False)

    def forward(self, image: Tensor, given: Tensor, gap: Tensor) -> tuple[Tensor, Tensor]:
        """The patches (batch, contrasts, slices, size, size) with lesions, and those as (batch, 1, slices, size, size).

        Only tissue that two contrasts of known appearance show as white matter is painted.
        """
        is_shown = image > 0
        is_judged = (is_shown & (self.usual != 0)).sum(1, dtype=torch.uint8) >= 2
        white, fluid = (
            (((image > least) & (image < greatest)) | ~is_shown).all(1).logical_and_(is_judged).float()
            for least, greatest in (self.white[..., None, None, None], self.fluid[..., None, None, None])
        )
        white, near_ventricles = _smooth(white, 5), (5 * _smooth(fluid, 13) - 0.5).clamp(0, 1)
        coarseness, rarity = torch.rand(2, len(image), 1, 1, 1, device=image.device)
        fine, coarse, severity = (_field(image, gap, scale) for scale in (5, 12, 16))
        turn = 0.15 + 1.1 * coarseness
        field = fine * turn.cos() + coarse * turn.sin()
        # Without the term for white matter, lesions would end on the noisy outline of its mask.
        field += 2 * (white - 0.9) + 1.3 * near_ventricles - 1 - 1.1 * rarity
        lesions = (2.2 * field).clamp(0, 1) * (2.5 * white).clamp(max=1)
        lesions = _smooth(lesions, 3).lerp(lesions, 0.4)[:, None]
        # A lesion that is sharper than the anatomy around it would give itself away.
        is_thick = given & (torch.rand(given.shape, device=image.device) < 0.4)
        blurred = thicker_slices(lesions.expand_as(image), gap, is_thick)
        own = torch.randn(*given.shape, 1, 1, 1, device=image.device)
        change = (self.usual * (self.spread * (0.7 * own + 0.7 * severity[:, None])).exp()).clamp(min=-0.6)
        return blurred.mul_(change).add_(1).mul_(image), lesions

    def knows(self) -> Tensor:
        """Whether lesions are painted into each contrast, as (contrasts, 1, 1)."""
        return self.usual[:, 0] != 0


def bright_spots(flair: Tensor) -> Tensor:
    """What is plainly brighter than the tissue around it, in (batch, 1, height, width) of a FLAIR."""
    tissue = (flair > 0.6).float()
    around = _smooth(flair * tissue, 15) / _smooth(tissue, 15).clamp(min=1e-3)
    is_deep = _smooth((flair > 0).float(), 15) > 0.99
    return ((_smooth(flair, 3) > 1.17 * around.clamp(min=0.9)) & is_deep).float()


def emphasis(lesions: Tensor) -> Tensor:
    """A weight from 0 to 1. Inside a large lesion it falls to a quarter, since that has pixels enough to count."""
    return lesions * (1 - 0.75 * _smooth(lesions, 15))


def _smooth(image: Tensor, size: int) -> Tensor:
    """The mean over a square around each pixel. Two products with a band matrix are far quicker than pooling."""
    position = torch.arange(image.shape[-1], device=image.device)
    band = F.normalize(((position[:, None] - position).abs() <= size // 2).float(), 1)
    return band @ image @ band.T


def _field(image: Tensor, gap: Tensor, scale: int) -> Tensor:
    """Noise (batch, slices, size, size) of unit variance that is smooth over `scale` pixels."""
    batch, _, count, size, _ = image.shape
    knots = torch.randn(batch, KNOTS, *[size // scale + 2] * 2, device=image.device)
    depth = gap[:, None] * (torch.arange(count, device=image.device) - count // 2) / scale
    across = _interpolation(depth + torch.rand(batch, 1, device=image.device) - 0.5 + KNOTS // 2, KNOTS)
    within = _interpolation(torch.arange(size, device=image.device) / scale, knots.shape[-1])
    return within @ (across @ knots.flatten(2)).unflatten(2, knots.shape[2:]) @ within.T


def _interpolation(positions: Tensor, knots: int) -> Tensor:
    """Gaussian weights (..., knots) that keep the variance of noise."""
    distances = positions.clamp(0, knots - 1)[..., None] - torch.arange(knots, device=positions.device)
    return F.normalize((-2 * distances.square().clamp(max=9)).exp(), dim=-1)
