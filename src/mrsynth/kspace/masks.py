"""Which samples an accelerated scan acquires."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Literal, get_args

import numpy as np
import torch
from torch import Tensor

from ..common.errors import MrsynthError
from .fourier import centred

Mask = Literal["random", "equispaced", "random-2d", "poisson"]
MASKS = get_args(Mask)
LINE_MASKS, PLANE_MASKS = MASKS[:2], MASKS[2:]


class Undersampling:
    """Masks and accelerations to draw from. As in fastMRI, each acceleration has its own centre fraction."""

    def __init__(self, masks: Sequence[str], accelerations: Sequence[float], fractions: Sequence[float | None]) -> None:
        self.masks, self.accelerations = masks, accelerations
        self.fractions = list(fractions) * len(accelerations) if len(fractions) == 1 else fractions
        if len(self.fractions) != len(self.accelerations):
            raise MrsynthError("Give one of centre_fractions for each acceleration, or one for all.")
        self.has_planes = any(kind in PLANE_MASKS for kind in self.masks)
        axes = 1 if any(kind in LINE_MASKS for kind in self.masks) else 2
        for acceleration, fraction in zip(self.accelerations, self.fractions, strict=True):
            if fraction is not None and fraction > acceleration ** (-1 / axes):
                raise MrsynthError(
                    f"centre_fractions at R = {acceleration:g} should be at most {acceleration ** (-1 / axes):g}, "
                    "since the centre counts towards the acceleration."
                )

    def choose(self, generator: torch.Generator) -> tuple[str, float, float | None]:
        """A mask, an acceleration and its centre fraction."""
        kind, rate = (int(torch.randint(len(c), (), generator=generator)) for c in (self.masks, self.accelerations))
        return self.masks[kind], self.accelerations[rate], self.fractions[rate]

    def sampled(
        self, kspace: Tensor, kind: str, acceleration: float, fraction: float | None, generator: torch.Generator
    ) -> dict[str, Any]:
        """If any of the masks has two axes, all are given two, so that they batch."""
        mask = sampling_mask(kind, kspace.shape[1:], acceleration, generator, fraction)
        return {
            "mask": mask.expand(kspace.shape[1:]).clone() if self.has_planes else mask,
            "centre_lines": centre_lines(kspace.shape[-1], acceleration, fraction),
            "acceleration": acceleration,
        }


def centre_lines(lines: int, acceleration: float, fraction: float | None = None) -> int:
    """The default is fastMRI's: 8% of the lines at R = 4, and 4% at R = 8."""
    return max(1, round(0.32 * lines / acceleration if fraction is None else fraction * lines))


def sampling_mask(
    kind: str, shape: tuple[int, ...], acceleration: float, generator: torch.Generator, fraction: float | None = None
) -> Tensor:
    """True for one in `acceleration` of the samples of (readout, phase encoding), counting the full centre.

    A mask of lines is (phase encoding). An equispaced one has a whole spacing and a random offset, so its count is as
    near as those allow. The others have the whole shape, and a centre of the same `fraction` along both axes.
    """
    shape = (1, shape[1]) if kind in LINE_MASKS else tuple(shape)
    centre = tuple(centre_lines(size, acceleration, fraction) for size in shape)
    mask = centred(torch.ones(centre, dtype=torch.bool), shape)
    outer = (~mask).flatten().nonzero()[:, 0]
    wanted = max(1, round(mask.numel() / acceleration) - int(mask.sum()))
    if kind == "equispaced":
        spacing = max(1, round(len(outer) / wanted))
        mask[0, int(torch.randint(spacing, (), generator=generator)) :: spacing] = True
    elif kind == "poisson" and acceleration > 1:
        seed = int(torch.randint(2**31, (), generator=generator))
        mask |= _poisson_disc(shape, centre, _poisson_slope(shape, centre, acceleration), seed)
    else:
        mask.view(-1)[outer[torch.randperm(len(outer), generator=generator)[:wanted]]] = True
    return mask[0] if kind in LINE_MASKS else mask


@lru_cache(maxsize=256)
def _poisson_slope(shape: tuple[int, ...], centre: tuple[int, ...], acceleration: float) -> float:
    """How fast the discs must grow from the centre outwards, by bisection.

    SigPy's `poisson` would search anew for each mask, and never ends where it cannot reach the acceleration.
    """
    low, high = math.log(0.1), math.log(max(shape))
    for attempt in range(10):
        slope = math.exp((low + high) / 2)
        reached = 1 / float(_poisson_disc(shape, centre, slope, attempt).float().mean())
        low, high = (math.log(slope), high) if reached < acceleration else (low, math.log(slope))
    if abs(reached / acceleration - 1) > 0.15:
        raise MrsynthError(
            f"No Poisson-disc mask of {shape} has an acceleration of {acceleration:g}; the nearest has {reached:.1f}. "
            "Change it or the centre fraction, or use random-2d."
        )
    return slope


def _poisson_disc(shape: tuple[int, ...], centre: tuple[int, ...], slope: float, seed: int) -> Tensor:
    """SigPy's sampler, with discs whose radius grows linearly beyond the centre."""
    try:
        from sigpy.mri.samp import _poisson
    except ImportError as error:
        raise MrsynthError(
            'Poisson-disc masks need SigPy. In the project\'s folder, run: pip install ".[espirit]"'
        ) from error
    beyond = [np.abs(np.arange(size) - size / 2) - full / 2 for size, full in zip(shape, centre, strict=True)]
    growth = 1 + slope * np.hypot(*np.ix_(*(axis.clip(min=0) / max(axis.max(), 1) for axis in beyond)))
    rows, columns = ((growth * size / max(shape)).clip(min=1) for size in shape)
    drawn = _poisson(shape[1], shape[0], 30, columns, rows, (0, 0), seed)
    return torch.from_numpy(drawn > 0) | centred(torch.ones(centre, dtype=torch.bool), shape)
