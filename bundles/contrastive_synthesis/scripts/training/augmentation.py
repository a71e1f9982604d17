"""Other heads and other scanners, made on the device from patches (batch, contrasts, slices, size, size)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..preparation import FLOOR


def other_head(image: Tensor, labels: Tensor, share: float) -> tuple[Tensor, Tensor]:
    """Turn and stretch a share of the patches, in all their contrasts and labels alike. Outlines stay sharp."""
    count = round(share * len(image))
    if not count:
        return image, labels
    angle, *stretches = torch.randn(3, count, device=image.device)
    cos, sin, zero = (0.2 * angle).cos(), (0.2 * angle).sin(), torch.zeros_like(angle)
    zoom = (0.08 * torch.stack(stretches, 1) - 0.03).exp()
    motion = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3) * zoom[..., None]
    flat = image[:count].flatten(1, 2)
    grid = F.affine_grid(motion, list(flat.shape), align_corners=False)
    parts = flat, flat.sign(), labels[:count]
    moved, inside, marks = (F.grid_sample(part, grid, "bilinear", "reflection", False) for part in parts)
    moved = torch.where(inside > 0.5, moved / inside, 0).view_as(image[:count])
    return torch.cat([moved, image[count:]]), torch.cat([marks, labels[count:]])


def mistaken(image: Tensor, given: Tensor, wanted: Tensor, source: int, impostor: int) -> tuple[Tensor, Tensor]:
    """Give one contrast as another in a few patches, as a T1 is often given that was acquired after gadolinium.

    Returns the patches, and the contrasts that are still wanted of them.
    """
    others = wanted & (torch.arange(wanted.shape[1], device=wanted.device) != impostor)
    is_drawn = torch.rand(len(image), device=image.device) < 0.2
    chosen, scans = is_drawn & given[:, source] & wanted[:, impostor] & others.any(1), list(image.unbind(1))
    scans[source] = torch.where(chosen[:, None, None, None], scans[impostor], scans[source])
    return torch.stack(scans, 1), torch.where(chosen[:, None], others, wanted)


def thicker_slices(image: Tensor, gap: Tensor, chosen: Tensor) -> Tensor:
    """Average the `chosen` (batch, contrasts) into slices 2 to 5.5 pixels thick, and interpolate those back.

    That is how a 2D acquisition looks on the grid of a 3D one. `gap` (batch) is the distance between slices in pixels.
    """
    batch, contrasts, count = image.shape[:3]
    thickness, start = torch.rand(2, batch, contrasts, 1, 1, device=image.device)
    thickness = (2 + 3.5 * thickness) / gap[:, None, None, None]
    position = torch.arange(count, device=image.device)
    thick = (position[:, None] / thickness.clamp(min=1) + start - position[None, :].float()).abs()
    profile = (thickness * (0.5 - thick) + 0.5).clamp(0, 1).mT + 1e-4 * (-thick.mT).exp()
    identity = torch.eye(count, device=image.device)
    mixing = F.normalize((1 - thick).relu() + 1e-6 * identity, 1, -1) @ F.normalize(profile, 1, -1)
    mixing = torch.where(chosen[..., None, None] & (thickness > 1), mixing, identity)
    return (mixing @ image.flatten(3)).view_as(image)


def other_quality(sources: Tensor, share: float) -> Tensor:
    """Blur or sharpen some sources, or add noise or the ghosts of motion to them, in the last `share` of the patches.

    A few are made far worse than a usable scan is, so that the uncertainty learns to rise for those.
    """
    count = round(share * len(sources))
    if not count:
        return sources
    chosen = sources[-count:]
    blur, noise, ghosts = torch.rand(3, *chosen.shape[:2], 1, 1, 1, device=sources.device)
    smooth = F.avg_pool2d(chosen.flatten(1, 2), 3, 1, 1, count_include_pad=False).view_as(chosen)
    worse = chosen.lerp(smooth, F.softshrink(2.2 * blur - 0.9, 0.3))
    shift, axis = int(torch.randint(3, 24, ())), int(torch.randint(3, 5, ()))
    worse = worse.lerp((worse.roll(shift, axis) + worse.roll(-shift, axis)) / 2, 5 * (ghosts - 0.9).relu())
    worse += (0.12 * (noise - 0.5).relu() + 2.5 * (noise - 0.9).relu()) * torch.randn_like(chosen)
    return torch.cat([sources[:-count], worse.clamp(min=FLOOR) * (chosen > 0)])


def other_scanner(sources: Tensor, strength: float) -> Tensor:
    """Give each source its own bias field, and its own contrast curve below and above the median of tissue.

    A few have their brightest values clipped, as some pipelines do. A few are cut off along a line, as a scan is whose
    slab covers less of the head than the others.
    """
    batch, contrasts, _, size, _ = sources.shape
    drawn = torch.randn(7, batch, contrasts, 1, 1, 1, device=sources.device)
    curve, bend, amount, clipping, slant_rows, slant_columns, offset = drawn
    corners = torch.randn(batch, contrasts, 3, 3, device=sources.device)
    bias = F.interpolate(0.04 * strength * corners, size, mode="bilinear", align_corners=True).exp()[:, :, None]
    position = torch.linspace(-1, 1, size, device=sources.device)
    covered = (slant_rows * position[:, None] + slant_columns * position > 0) | (offset < 1.9)
    below, above = (
        (strength * amount.abs() * (0.18 * curve + side * bend)).clamp(-0.7, 0.7).exp() for side in (-0.1, 0.1)
    )
    ceiling = 1 + (sources.amax((2, 3, 4), keepdim=True) - 1).relu() * (2.2 - clipping).clamp(0.4, 1)
    curved = sources.minimum(ceiling).clamp_(min=1e-6).pow_(torch.where(sources < 1, below, above))
    return curved.mul_(bias * covered).mul_(sources > 0)
