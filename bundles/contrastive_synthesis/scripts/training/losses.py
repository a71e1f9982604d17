"""The losses of Touati and Kadoury (2023). Features come in pairs: one of intensity, one of gradient magnitude."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..networks import gradient_magnitude

SHADING = 16
"""Over more pixels than this, a difference in brightness is mostly the scanner's."""
EDGE_BLOCK = 6
"""An edge may be so many pixels from its place, and still count."""


def nt_xent(pairs: Tensor, temperature: float) -> Tensor:
    """Eq. 1 and 2 on unit vectors (images, 2, embedding): each view must pick out the other view of its image."""
    views = pairs.flatten(0, 1)
    similarity = (1 - torch.cdist(views, views) ** 2 / 2) / temperature  # Autocast would round a matrix product.
    index = torch.arange(len(views), device=views.device)
    return F.cross_entropy(similarity.masked_fill(index[:, None] == index, -torch.inf), index ^ 1)


def reconstruction(
    made: Tensor, acquired: Tensor, wanted: Tensor, kind: str, is_mr: Tensor | bool = True, weights: Tensor | float = 1
) -> Tensor:
    """Eq. 4 on (batch, contrasts, height, width), as a mean over pixels and over each patch's `wanted` contrasts.

    `smooth_l1` is half of L2 up to an error of one tissue median, and grows linearly from there. `detail` is
    `smooth_l1` with less weight on errors of shading, in the contrasts that `is_mr` (contrasts, 1, 1) marks.
    """
    if kind == "detail":
        made = made - is_mr * _shading(made - acquired, (acquired > 0).float())
    error = (F.mse_loss if kind == "l2" else F.smooth_l1_loss)(made, acquired, reduction="none")
    return _mean(error * weights, wanted)


def edges(made: Tensor, acquired: Tensor, wanted: Tensor) -> Tensor:
    """How far the strength of edges is off, block by block. It asks for sharp edges without asking just where."""
    ours, theirs = (F.avg_pool2d(gradient_magnitude(image, 1e-4), EDGE_BLOCK) for image in (made, acquired))
    return _mean((ours - theirs).abs(), wanted)


def calibration(sd: Tensor, error: Tensor, inside: Tensor, wanted: Tensor) -> Tensor:
    """The pinball loss that is least where 90% of errors lie within 1.645 `sd`, as normal ones do.

    It compares logarithms, so that a few gross errors do not decide the gradient.
    """
    excess = (error.abs() + 1e-4).log() - (1.645 * sd + 1e-4).log()
    return _mean(torch.maximum(0.9 * excess, -0.1 * excess) * inside, wanted)


def _mean(values: Tensor, wanted: Tensor) -> Tensor:
    return ((values.mean((2, 3)) * wanted).sum(1) / wanted.sum(1).clamp(min=1)).mean()


def _shading(error: Tensor, head: Tensor) -> Tensor:
    """Most of the error's mean in the head, and most of what is smooth in the rest.

    No source tells the target's bias field, so this part of the gradient is mostly noise, or a way to learn the
    training subjects by heart. Some of it stays, so that the loss is still zero for the acquired image alone.
    """
    mean = 0.7 * (error * head).sum((2, 3), keepdim=True) / head.sum((2, 3), keepdim=True).clamp(min=1)
    rest, area = (F.avg_pool2d(part, SHADING, ceil_mode=True) for part in ((error - mean) * head, head))
    return head * (mean + 0.6 * F.interpolate(rest / (area + 0.05), error.shape[2:], mode="bilinear"))


def distances(first: Tensor, second: Tensor) -> Tensor:
    """D between every two feature pairs: the squared distance, averaged over the two views."""
    return torch.cdist(first.flatten(1), second.flatten(1)) ** 2 / 2


def triplet(source: Tensor, target: Tensor, matching: str, margin: float) -> Tensor:
    """Eq. 5 to 7 on the synthesis network's and the target encoder's features (images, 2, embedding).

    `single` anchors in the source space, and `double` in both. Their positive is the same image in the other
    space, and their negative the nearest other image there. `printed` follows Eq. 5 to the letter: its positive
    is the farthest image in the anchor's own space, and its negative the nearest of all in the other. That pushes
    the two spaces apart.
    """
    if matching == "none":
        return source.new_zeros(())
    directions = [(source, target)] if matching == "single" else [(source, target), (target, source)]
    partners = torch.eye(len(source), dtype=torch.bool, device=source.device)
    total = source.new_zeros(())
    for anchors, others in directions:
        across = distances(anchors, others)
        if matching == "printed":
            positive, negative = distances(anchors, anchors).amax(1), across.amin(1)
        else:
            positive, negative = across.diagonal(), across.masked_fill(partners, torch.inf).amin(1)
        total = total + F.relu(margin + positive - negative).mean()
    return total
