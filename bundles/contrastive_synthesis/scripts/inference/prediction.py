"""The fast path from a prepared volume to every contrast."""

from collections.abc import Iterator, Sequence

import torch
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from mrsynth.imaging.geometry import blank, bounding_box
from mrsynth.nn.batching import batches
from mrsynth.nn.devices import autocast, to_device

from ..networks import SynthesisNetwork

SLAB = 12
"""So many slices are cropped alike. It is the same on all hardware, since margins change the result."""
LEVELLING = 2.0
"""The slices' mean brightness is smoothed with a standard deviation of so many slices."""


def predict(network: SynthesisNetwork, volume: Tensor, wanted: Sequence[int], blends: bool, precision: str) -> Tensor:
    """Map (contrasts, slices, rows, columns), where missing contrasts are zero, to the same shape.

    Only the `wanted` contrasts are filled in. If the network has learnt their standard deviations, those follow in as
    many channels again. Empty slices and empty margins cost nothing.

    For blending, every second slice runs mirrored, so that averaging neighbours also averages two views at no cost.
    No seam can show then, so each slab is cropped to its own part of the head.
    """
    count, has_sd, device = len(volume), network.uncertainty is not None, next(network.parameters()).device
    made = blank([count * (1 + has_sd), *volume.shape[1:]])
    filled = [*wanted, *(count + contrast for contrast in wanted if has_sd)]
    head = torch.stack([slices.amax(0) > 0 for slices in volume.unbind(1)])
    for indices, rows, columns in _crops(head, device, blends):
        neighbours = indices[:, None] + torch.arange(network.slices) - network.slices // 2
        image = volume[..., rows, columns][:, neighbours.clamp(0, len(head) - 1)].transpose(0, 1).flatten(1, 2)
        mirror = [-1] * int(blends and indices[0] % 2)
        image = to_device(image, device).flip(mirror)
        with autocast(device, precision):
            channels = torch.cat(network.synthesize(image)[:2], 1) if has_sd else network(image)  # type: ignore[arg-type]
        for channel in filled:
            made[channel, indices, rows, columns] = channels[:, channel].flip(mirror).cpu()
    for contrast in wanted if blends else ():
        blend_(made[contrast], head)
    return made


def _crops(head: Tensor, device: torch.device, blends: bool) -> Iterator[tuple[Tensor, slice, slice]]:
    """Each batch's slices, which for blending are all even or all odd, and its rows and columns."""
    for slab in head.any((1, 2)).nonzero()[:, 0].split(SLAB if blends else len(head)):
        _, rows, columns = bounding_box(head[slab])
        for alike in (slab[slab % 2 == 0], slab[slab % 2 == 1]) if blends else (slab,):
            for indices in filter(len, batches(alike, head[0, rows, columns].numel(), device)):
                yield indices, rows, columns


def blend_(stack: Tensor, head: Tensor) -> None:
    """Average (slices, rows, columns) across slices by 1:2:1 inside the head, and level their mean brightness."""
    flow = stack.diff(dim=0).masked_fill_(~(head[1:] & head[:-1]), 0)
    stack[:-1].add_(flow, alpha=0.25)
    stack[1:].sub_(flow, alpha=0.25)
    sums, areas = stack.sum((1, 2)).numpy(), head.numpy().sum((1, 2)) + 1e-6
    smooth = gaussian_filter1d(sums, LEVELLING) / gaussian_filter1d(areas, LEVELLING)
    for image, inside, shift in zip(stack, head, smooth - sums / areas, strict=True):
        image.add_(inside, alpha=shift)
