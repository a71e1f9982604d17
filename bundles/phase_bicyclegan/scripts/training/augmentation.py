"""More examinations from the few at hand, by changes that leave the physics true."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mrsynth.imaging.physics import wrap
from mrsynth.training.stage import Batch

from ..networks import shim_basis


def augmented(batch: Batch, strength: float) -> Batch:
    """Mirror and move the patient, change the shim, and show the networks another contrast as `appearance`."""
    images = torch.cat([batch["magnitude"], batch["phase"], batch["weight"]], 1)
    magnitude, phase, weight = torch.stack([_moved(image, strength) for image in images]).split(1, 1)
    basis = shim_basis(magnitude, degree=2)
    shim = (0.3 * strength * _normal(magnitude, len(basis), 1, 1) * basis).sum(1, keepdim=True)
    curve = (0.2 * strength * _normal(magnitude, 1, 1, 1)).exp()
    bias = F.interpolate(
        0.2 * strength * _normal(magnitude, 1, 3, 3), phase.shape[2:], mode="bilinear", align_corners=True
    )
    changed = {"magnitude": magnitude, "phase": wrap(phase + shim), "weight": weight}
    return batch | changed | {"appearance": magnitude**curve * bias.exp()}


def _moved(image: Tensor, strength: float) -> Tensor:
    """Whole pixels only: interpolation would smooth the noise that the discriminators judge."""
    size = image.shape[-1]
    reach = round(strength * size / 16)
    top, left = torch.randint(2 * reach + 1, (2,)).tolist()
    mirrored = image.flip(-1) if torch.rand(()) < 0.5 else image
    return F.pad(mirrored, [reach] * 4)[:, top : top + size, left : left + size]


def _normal(like: Tensor, *shape: int) -> Tensor:
    return torch.randn(len(like), *shape, device=like.device)
