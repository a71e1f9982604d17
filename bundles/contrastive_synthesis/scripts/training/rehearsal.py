"""Fine-tuning on data that lacks some of a model's contrasts, without forgetting those."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor

from ..networks import SynthesisNetwork
from . import losses

SHARE = 0.25
"""The share of a batch's patches that are also used to rehearse."""
WEIGHT = 10.0
"""A drift from the earlier results is small beside the error on new scans, and would otherwise hardly count."""


class Rehearsal:
    """Asks the network for what it gave before, in tasks that have one of the `lacking` contrasts at either end."""

    def __init__(self, network: SynthesisNetwork, lacking: Sequence[str]) -> None:
        self.teacher = deepcopy(network).requires_grad_(False)
        self.lacking = torch.tensor([name in lacking for name in network.contrasts], device=network.head.weight.device)

    def loss(self, network: SynthesisNetwork, image: Tensor, given: Tensor) -> Tensor:
        """`image` (batch, contrasts, slices, size, size) holds what was acquired. The teacher fills in the rest."""
        count = max(round(SHARE * len(image)), 1)
        image, given = image[-count:], given[-count:]
        joins = self.lacking & (torch.rand(given.shape, device=given.device) < 0.5)
        filled = self.teacher(image.flatten(1, 2)).clamp(min=0)[:, :, None]
        sources = torch.where(joins[..., None, None, None], filled, image * given[..., None, None, None]).flatten(1, 2)
        wanted = ~(given | joins) & (self.lacking | joins.any(1, keepdim=True))
        return WEIGHT * losses.reconstruction(network(sources), self.teacher(sources), wanted, "smooth_l1")
