"""The fast path from a prepared volume to every contrast."""

from typing import Any

import torch
from monai.inferers import Inferer
from torch import Tensor

from mrsynth.geometry import bounding_box
from mrsynth.hardware import autocast
from mrsynth.inference import batches


class NeighbourInferer(Inferer):
    """Runs batches of slices with their neighbours. Empty slices and empty margins cost nothing."""

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Map (batch, contrasts, slices, rows, columns), where missing contrasts are zero, to the same shape."""
        made = torch.zeros(inputs.shape)
        for volume, result in zip(inputs.cpu(), made, strict=True):
            self._fill(result, volume, network)
        return made

    def _fill(self, result: Tensor, volume: Tensor, network: Any) -> None:
        device = next(network.parameters()).device
        occupied = volume.amax(0) > 0
        _, rows, columns = bounding_box(occupied)
        volume, result = volume[..., rows, columns], result[..., rows, columns]
        offsets = torch.arange(network.slices) - network.slices // 2
        for indices in batches(occupied.any((1, 2)).nonzero()[:, 0], volume[0, 0].numel(), device):
            neighbours = (indices[:, None] + offsets).clamp(0, volume.shape[1] - 1)
            image = volume[:, neighbours].transpose(0, 1).flatten(1, 2)
            with autocast(device, self.precision):
                result[:, indices] = network(image.to(device)).transpose(0, 1).cpu()
