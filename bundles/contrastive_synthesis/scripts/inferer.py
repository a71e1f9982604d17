"""The fast path from a prepared volume to every contrast."""

from collections.abc import Iterable, Iterator
from typing import Any

import torch
from monai.data import MetaTensor
from monai.inferers import Inferer
from monai.utils import convert_to_tensor
from scipy.ndimage import gaussian_filter1d
from torch import Tensor

from mrsynth.errors import require_choice
from mrsynth.geometry import blank, bounding_box
from mrsynth.hardware import autocast, batches, sent
from mrsynth.inference import Job

from .preparation import Placement, Preparation

SLAB = 12
"""Slices that are cropped alike. It is the same on all hardware, since margins change the result."""
LEVELLING = 2.0
"""In slices: the standard deviation over which their mean brightness is smoothed."""


def network_input(preparation: Preparation, prepared: tuple[Tensor, Placement], wanted: Iterable[str]) -> Job:
    """A job's `image`, with what the inferer needs to know of it: MONAI Label passes an inferer nothing else."""
    image, placement = prepared
    facts = {"wanted": tuple(map(preparation.contrasts.index, wanted)), "is_thin": preparation.is_thin(placement)}
    return {"image": MetaTensor(image, meta=facts), "placement": placement}


class NeighbourInferer(Inferer):
    """Runs batches of slices with their neighbours. Empty slices and empty margins cost nothing.

    With `blend`, thin slices are blended. Every second one runs mirrored, so that averaging neighbours also averages
    two views at no cost; and since no seam can show, each slab is cropped to its own part of the head.
    """

    def __init__(self, precision: str = "auto", blend: bool = False) -> None:
        require_choice("blend", blend, (True, False))
        self.precision, self.blend = precision, blend

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Map (batch, contrasts, slices, rows, columns), where missing contrasts are zero, to the same shape.

        Of a `network_input`, only the wanted contrasts are filled in, and their standard deviations follow in as many
        channels again, if the network has learnt them. A plain tensor is not blended.
        """
        facts = getattr(inputs, "meta", {})
        wanted, blends = facts.get("wanted", range(inputs.shape[1])), self.blend and facts.get("is_thin", False)
        count, has_sd = inputs.shape[1], "wanted" in facts and getattr(network, "uncertainty", None) is not None
        device, made = next(network.parameters()).device, blank([len(inputs), count * (1 + has_sd), *inputs.shape[2:]])
        filled = [*wanted, *(count + contrast for contrast in wanted if has_sd)]
        for volume, result in zip(convert_to_tensor(inputs).cpu(), made, strict=True):
            head = torch.stack([slices.amax(0) > 0 for slices in volume.unbind(1)])
            for indices, rows, columns in self._parts(head, device, blends):
                neighbours = indices[:, None] + torch.arange(network.slices) - network.slices // 2
                image = volume[..., rows, columns][:, neighbours.clamp(0, len(head) - 1)].transpose(0, 1).flatten(1, 2)
                mirror = [-1] * int(blends and indices[0] % 2)
                image = sent(image, device).flip(mirror)
                with autocast(device, self.precision):
                    channels = torch.cat(network.synthesize(image)[:2], 1) if has_sd else network(image)
                for channel in filled:
                    result[channel, indices, rows, columns] = channels[:, channel].flip(mirror).cpu()
            for contrast in wanted if blends else ():
                blend_(result[contrast], head)
        return made

    def _parts(self, head: Tensor, device: torch.device, blends: bool) -> Iterator[tuple[Tensor, slice, slice]]:
        """Each batch's slices, which for blending are all even or all odd, and their crop."""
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
