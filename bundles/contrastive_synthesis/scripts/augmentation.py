"""Other heads and other scanners, made on the device from patches (batch, contrasts, slices, size, size)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .preparation import FLOOR


def other_head(image: Tensor, share: float) -> Tensor:
    """Turn and stretch a share of the patches, in all their contrasts alike. Outlines stay sharp."""
    count = round(share * len(image))
    if not count:
        return image
    angle, *stretches = torch.randn(3, count, device=image.device)
    cos, sin, zero = (0.2 * angle).cos(), (0.2 * angle).sin(), torch.zeros_like(angle)
    zoom = (0.08 * torch.stack(stretches, 1) - 0.03).exp()
    motion = torch.stack([cos, -sin, zero, sin, cos, zero], 1).view(-1, 2, 3) * zoom[..., None]
    flat = image[:count].flatten(1, 2)
    # bfloat16 cannot tell neighbouring positions apart.
    with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
        grid = F.affine_grid(motion, list(flat.shape), align_corners=False)
    moved, inside = (F.grid_sample(part, grid, "bilinear", "reflection", False) for part in (flat, flat.sign()))
    return torch.cat([torch.where(inside > 0.5, moved / inside, 0).view_as(image[:count]), image[count:]])


def other_quality(sources: Tensor, share: float) -> Tensor:
    """Blur some sources, or add noise to them, in the last `share` of the patches."""
    count = round(share * len(sources))
    if not count:
        return sources
    chosen = sources[-count:]
    blur, noise = (2 * torch.rand(2, *chosen.shape[:2], 1, 1, 1, device=sources.device) - 1).relu()
    smooth = F.avg_pool2d(chosen.flatten(1, 2), 3, 1, 1, count_include_pad=False).view_as(chosen)
    worse = chosen.lerp(smooth, blur) + 0.06 * noise * torch.randn_like(chosen)
    return torch.cat([sources[:-count], worse.clamp(min=FLOOR) * (chosen > 0)])


def other_scanner(sources: Tensor, strength: float) -> Tensor:
    """Give each source its own contrast curve and bias field.

    A few are also cut off along a line, as a scan is whose slab covers less of the head than the others.
    """
    batch, contrasts, _, size, _ = sources.shape
    curve, slant_rows, slant_columns, offset = torch.randn(4, batch, contrasts, 1, 1, 1, device=sources.device)
    corners = torch.randn(batch, contrasts, 2, 2, device=sources.device)
    bias = F.interpolate(0.05 * strength * corners, size, mode="bilinear", align_corners=True).exp()[:, :, None]
    position = torch.linspace(-1, 1, size, device=sources.device)
    covered = (slant_rows * position[:, None] + slant_columns * position > 0) | (offset < 1.9)
    return sources.clamp(min=1e-6) ** (0.1 * strength * curve).exp() * (bias * covered) * (sources > 0)
