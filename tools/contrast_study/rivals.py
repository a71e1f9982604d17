"""Rivals in the bundle's own sockets, so that they get the same patches, clock, rate schedule and masking as ours."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from contrastive_synthesis.scripts.bundle import BUNDLE
from mrsynth.nn.blueprints import recorded
from mrsynth.nn.devices import place
from mrsynth.training.stage import Batch, Method, Stage

from .architectures import ARCHITECTURES


class Rival(nn.Module):
    """Takes the place of `network_def`. Every contrast but the target is a source."""

    uncertainty = None

    @recorded
    def __init__(
        self,
        name: str,
        contrasts: Sequence[str],
        target: str,
        slices: int,
        size: dict[str, Any],
        uncertainty: bool = False,
    ) -> None:
        """Every run's config says that it has learnt its `uncertainty`, but a rival gives none."""
        super().__init__()
        self.name, self.contrasts, self.target, self.slices, self.size = name, list(contrasts), target, slices, size
        self.sources = [index for index, contrast in enumerate(contrasts) if contrast != target]
        self.body = ARCHITECTURES[name](max(1, len(self.sources)), **size)

    def forward(self, image: Tensor) -> Tensor:
        sources, (height, width) = image[:, self.sources], image.shape[2:]
        padded = F.pad(sources, [0, -width % self.body.multiple, 0, -height % self.body.multiple])
        made = self.body(padded.contiguous(memory_format=torch.channels_last))[..., :height, :width]
        return (made.float() * (sources.amax(1, keepdim=True) > 0)).expand_as(image)


BUNDLE.parts["Rival"] = Rival  # This lets mrsynth open a rival's run.


class RivalTraining(Method):
    def __init__(self, network: Rival, device: torch.device, learning_rate: float) -> None:
        super().__init__()
        self.network, self.judge, self.rate = network, network.body.judge(), learning_rate
        place(self, device)

    def stages(self) -> list[Stage]:
        groups = filter(None, (list(part.parameters()) for part in (self.network, self.judge)))
        adams = [torch.optim.Adam(group, self.rate, self.network.body.betas, fused=True) for group in groups]
        return [Stage(self.network.name, 1, self.losses, adams)]

    def products(self) -> Mapping[str, nn.Module]:
        return {"model": self.network}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        image = batch["image"][:, :, batch["image"].shape[2] // 2].float()
        sources = image[:, self.network.sources].contiguous(memory_format=torch.channels_last)
        target = image[:, self.network.contrasts.index(self.network.target), None]
        return {"loss": self.network.body.loss(sources, target, self.judge)}
