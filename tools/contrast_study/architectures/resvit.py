"""ResViT, whose residual bottleneck gets its context from a vision transformer."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .common import Architecture, discriminator, least_squares_game, signed, unsigned

BLOCKS, WITH_TRANSFORMER = 9, (0, 5)


def _layer(channels: int, width: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(channels, width, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(True))


def _doubling(channels: int, width: int) -> nn.Sequential:
    convolution = nn.ConvTranspose2d(channels, width, 3, 2, 1, 1, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(width), nn.ReLU(True))


class Transformer(nn.Module):
    """Each pixel of a feature map is a token. The position embedding is stretched to the map's size."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.positions = nn.Parameter(torch.zeros(1, width, 16, 16))
        layer = nn.TransformerEncoderLayer(width, 4, 4 * width, 0.0, "gelu", batch_first=True, norm_first=True)
        self.encoder = nn.TransformerEncoder(layer, layers, nn.LayerNorm(width), enable_nested_tensor=False)

    def forward(self, features: Tensor) -> Tensor:
        tokens = features + F.interpolate(self.positions, features.shape[2:], mode="bilinear")
        return self.encoder(tokens.flatten(2).mT).mT.reshape(features.shape)


class Context(nn.Module):
    """An ART block's first half: the transformer's view at a quarter of the size, compressed into the features."""

    def __init__(self, width: int, tokens: int) -> None:
        super().__init__()
        self.down = nn.Sequential(_layer(width, width, stride=2), _layer(width, tokens, stride=2))
        self.up = nn.Sequential(_doubling(tokens, width), _doubling(width, width))
        self.short, self.long = (
            _layer(2 * width, width, 1),
            nn.Sequential(_layer(2 * width, width), _layer(width, width)),
        )

    def forward(self, features: Tensor, transformer: Transformer) -> Tensor:
        both = torch.cat([features, self.up(transformer(self.down(features)))], 1)
        return self.short(both) + self.long(both)


class ResVit(Architecture):
    """Dalmaz (2022), for one task. Two of nine blocks share one transformer, which here starts from random weights."""

    multiple = 16

    def __init__(self, sources: int, width: int, layers: int = 2) -> None:
        super().__init__()
        a, b, c = width, 2 * width, 4 * width
        self.sources, self.width, self.transformer = sources, width, Transformer(2 * c, layers)
        self.encoder = nn.Sequential(_layer(sources, a, 7), _layer(a, b, stride=2), _layer(b, c, stride=2))
        self.contexts = nn.ModuleDict({str(block): Context(c, 2 * c) for block in WITH_TRANSFORMER})
        self.residuals = nn.ModuleList(nn.Sequential(_layer(c, c), _layer(c, c)[:-1]) for _ in range(BLOCKS))
        self.decoder = nn.Sequential(_doubling(c, b), _doubling(b, a), nn.Conv2d(a, 1, 7, padding=3), nn.Tanh())

    def forward(self, sources: Tensor) -> Tensor:
        features = self.encoder(signed(sources))
        for block, residual in enumerate(self.residuals):
            if block in WITH_TRANSFORMER:
                features = self.contexts[str(block)](features, self.transformer)
            features = features + residual(features)
        return unsigned(self.decoder(features))

    def judge(self) -> nn.Module:
        return discriminator(self.sources + 1, self.width, kernel=4, strides=(2, 2, 2, 1))

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        real, fake = (signed(torch.cat([sources, image], 1)) for image in (target, self(sources)))
        return 100 * F.l1_loss(fake[:, -1], real[:, -1]) + least_squares_game(judge, real, fake)
