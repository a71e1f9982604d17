"""MM-Syns, which synthesizes through a latent that all sources share."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .common import Architecture, convolutions


class LatentUNet(nn.Module):
    """MM-Syns's encoder: from one source to a latent of 16 channels, at full size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        a, b, c = width, 2 * width, 4 * width
        self.downs = nn.ModuleList([convolutions(1, a, a, norm=False), convolutions(a, b, b, norm=False)])
        self.bottom = convolutions(b, c, b, norm=False)
        self.ups = nn.ModuleList([convolutions(2 * b, b, a, norm=False), convolutions(2 * a, a, 16, norm=False)])

    def forward(self, features: Tensor) -> Tensor:
        skips = []
        for down in self.downs:
            skips.append(down(features))
            features = F.max_pool2d(skips[-1], 2)
        features = self.bottom(features)
        for up in self.ups:
            features = up(torch.cat([F.interpolate(features, scale_factor=2), skips.pop()], 1))
        return features


class MmSyns(Architecture):
    """Chartsias (2017): each source becomes a latent, and one decoder takes any of them or their maximum."""

    multiple, betas = 4, (0.9, 0.999)

    def __init__(self, sources: int, width: int) -> None:
        super().__init__()
        self.encoders = nn.ModuleList(LatentUNet(width) for _ in range(sources))
        self.pairs = nn.ModuleList(convolutions(16 + skip, width, width, norm=False) for skip in (0, width))
        self.head = nn.Conv2d(16 + 2 * width, 1, 1)

    def forward(self, sources: Tensor) -> Tensor:
        return self._decode(self._latents(sources).amax(0))

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        latents = self._latents(sources)
        errors = sum(F.l1_loss(self._decode(latent), target) for latent in (*latents, latents.amax(0)))
        return errors + ((latents - latents.mean(0)) ** 2).mean()

    def _latents(self, sources: Tensor) -> Tensor:
        return torch.stack([encode(one) for encode, one in zip(self.encoders, sources.split(1, 1), strict=True)])

    def _decode(self, features: Tensor) -> Tensor:
        for pair in self.pairs:
            features = torch.cat([features, pair(features)], 1)
        return self.head(features)
