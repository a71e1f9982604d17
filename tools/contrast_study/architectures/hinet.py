"""Hi-Net, the hybrid fusion network."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .common import Architecture, convolutions, discriminator, least_squares_game, signed, unsigned


class Fusion(nn.Module):
    """Hi-Net's mixed fusion: the streams' sum, product and maximum, joined with the map that was fused before."""

    def __init__(self, channels: int, before: int, width: int) -> None:
        super().__init__()
        self.mix, self.join = convolutions(3 * channels, channels), convolutions(channels + before, width)

    def forward(self, streams: Tensor, *before: Tensor) -> Tensor:
        mixed = self.mix(torch.cat([streams.sum(0), streams.prod(0), streams.amax(0)], 1))
        return self.join(torch.cat([mixed, *before], 1))


class HiNet(Architecture):
    """Zhou (2020): an autoencoder for each source, whose levels are fused on the way down and on the way up."""

    multiple = 8

    def __init__(self, sources: int, width: int) -> None:
        super().__init__()
        a, b, c, d = (width * 2**level for level in range(4))
        self.width = width
        self.encoders = nn.ModuleList(
            nn.ModuleList(convolutions(i, o, o) for i, o in pairwise([1, a, b, c])) for _ in range(sources)
        )
        self.rebuilders = nn.ModuleList(
            nn.Sequential(
                *(layer for i, o in pairwise([c, b, a, a]) for layer in (convolutions(i, o), nn.Upsample(None, 2))),
                nn.Conv2d(a, 1, 3, padding=1),
                nn.Tanh(),
            )
            for _ in range(sources)
        )
        self.downs = nn.ModuleList([Fusion(a, 0, b), Fusion(b, b, c), Fusion(c, c, c)])
        self.trunk = convolutions(c, d, d, c)
        self.ups = nn.ModuleList([Fusion(c, c, b), Fusion(b, b, a), Fusion(a, a, a)])
        self.head = nn.Sequential(convolutions(a, a), nn.Conv2d(a, 1, 3, padding=1), nn.Tanh())

    def forward(self, sources: Tensor) -> Tensor:
        return unsigned(self._run(signed(sources))[0])

    def judge(self) -> nn.Module:
        return discriminator(1, self.width, kernel=3, strides=(2, 2, 2, 2))

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        sources, target = signed(sources), signed(target)
        made, codes = self._run(sources)
        rebuilt = torch.cat([rebuild(code) for rebuild, code in zip(self.rebuilders, codes, strict=True)], 1)
        errors = 100 * F.l1_loss(made, target) + 20 * len(codes) * F.l1_loss(rebuilt, sources)
        return errors + least_squares_game(judge, target, made)

    def _run(self, sources: Tensor) -> tuple[Tensor, list[Tensor]]:
        codes, levels, fused = list(sources.split(1, 1)), [], []
        for level, down in enumerate(self.downs):
            streams = [encoder[level](code) for encoder, code in zip(self.encoders, codes, strict=True)]
            levels.append(torch.stack(streams))
            codes = [F.max_pool2d(stream, 2) for stream in streams]
            fused = [down(torch.stack(codes), *(F.max_pool2d(earlier, 2) for earlier in fused))]
        features = self.trunk(fused[0])
        for up in self.ups:
            features = up(levels.pop(), F.interpolate(features, scale_factor=2))
        return self.head(features), codes
