"""The fast path from a prepared magnitude volume to several fields."""

import torch
from torch import Tensor

from mrsynth.nn.batching import batches
from mrsynth.nn.devices import autocast, to_device

from ..networks import Generator


def draw_fields(network: Generator, volume: Tensor, codes: Tensor, conditions: Tensor, precision: str) -> Tensor:
    """Map (slices, rows, columns) to (samples, slices, rows, columns). A slice runs once for all samples.

    Each sample's row of `codes` and of `conditions` serves every slice alike. Empty slices cost nothing.
    """
    device, fields = next(network.parameters()).device, torch.zeros(len(codes), *volume.shape)
    for indices in batches(volume.any((1, 2)).nonzero()[:, 0], volume[0].numel(), device):
        draws = (values.to(device).expand(len(indices), -1, -1) for values in (codes, conditions))
        with autocast(device, precision):
            drawn = network.draw(to_device(volume[indices, None], device), *draws)
        fields[:, indices] = drawn.transpose(0, 1).cpu()
    return fields
