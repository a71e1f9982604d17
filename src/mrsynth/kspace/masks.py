"""Which lines of phase encoding an accelerated scan acquires."""

import torch
from torch import Tensor

MASKS = ("random", "equispaced")


def centre_lines(lines: int, acceleration: float) -> int:
    """As in fastMRI: 8% of the lines at R = 4, and 4% at R = 8."""
    return max(1, round(0.32 * lines / acceleration))


def sampling_mask(kind: str, lines: int, acceleration: float, generator: torch.Generator) -> Tensor:
    """True for one in `acceleration` of the lines, counting the fully sampled centre.

    An equispaced mask has a whole spacing and a random offset, so its count is as near as those allow.
    """
    centre = centre_lines(lines, acceleration)
    mask = torch.zeros(lines, dtype=torch.bool)
    mask[lines // 2 - centre // 2 :][:centre] = True
    wanted = max(1, round(lines / acceleration) - centre)
    if kind == "random":
        outer = (~mask).nonzero()[:, 0]
        mask[outer[torch.randperm(len(outer), generator=generator)[:wanted]]] = True
    else:
        spacing = max(1, round((lines - centre) / wanted))
        mask[int(torch.randint(spacing, (), generator=generator)) :: spacing] = True
    return mask
