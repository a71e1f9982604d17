"""The fast path from a prepared magnitude volume to several fields."""

from typing import Any

import torch
from monai.inferers import Inferer
from monai.utils import convert_to_tensor
from torch import Tensor

from mrsynth.hardware import autocast, batches, sent


class SampleInferer(Inferer):
    """Runs batches of slices, each once for all samples. Empty slices cost nothing."""

    def __init__(self, precision: str = "auto") -> None:
        self.precision = precision

    def __call__(self, inputs: Tensor, network: Any, *args: Any, **kwargs: Any) -> Tensor:
        """Map (batch, 1, slices, rows, columns) to (batch, samples, slices, rows, columns).

        A `MetaTensor` may carry `codes` (samples, latent) and their `conditions`, which serve every slice alike: MONAI
        Label passes an inferer nothing else. Without them there is one sample, at z = 0.
        """
        device = next(network.parameters()).device
        meta = getattr(inputs, "meta", {})
        codes = meta.get("codes", torch.zeros(1, network.latent)).to(device)
        conditions = meta.get("conditions", network.default_condition.expand(len(codes), -1)).to(device)
        inputs = convert_to_tensor(inputs)
        fields = torch.zeros(len(inputs), len(codes), *inputs.shape[2:])
        for (volume,), field in zip(inputs.cpu(), fields, strict=True):
            for indices in batches(volume.any((1, 2)).nonzero()[:, 0], volume[0].numel(), device):
                draws = (values.expand(len(indices), -1, -1) for values in (codes, conditions))
                with autocast(device, self.precision):
                    drawn = network.draw(sent(volume[indices, None], device), *draws)
                field[:, indices] = drawn.transpose(0, 1).cpu()
        return fields
