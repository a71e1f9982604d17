"""The U-Net that both generators are built on."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

Widths = Annotated[list[Annotated[int, Field(ge=1, le=4096)]], Field(min_length=1, max_length=8)]
"""The channels at each level, from the finest."""


class Residual(nn.Module):
    """Two convolutions around a skip, which start as the identity and so need no normalisation."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.first = nn.Conv2d(width, width, 3, padding=1)
        self.second = nn.Conv2d(width, width, 3, padding=1, bias=False)
        nn.init.zeros_(self.second.weight)

    def forward(self, features: Tensor) -> Tensor:
        return self.second(F.relu_(self.first(features))).add_(features)


class Down(nn.Module):
    """Halve the resolution, then scale and shift each channel by the condition."""

    def __init__(self, channels: int, width: int, conditions: int, kernel: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(channels, width, kernel, stride=2, padding=kernel // 2 - 1)
        self.modulation = nn.Parameter(torch.zeros(2, conditions, width))
        self.block = Residual(width)

    def forward(self, features: Tensor, condition: Tensor) -> Tensor:
        # One broadcast product would make an exported network refuse a batch of one.
        scale, shift = condition @ self.modulation[0], condition @ self.modulation[1]
        return self.block((self.reduce(features) * (1 + scale[..., None, None])).add_(shift[..., None, None]))


class Up(nn.Module):
    """Double the resolution and add the encoder's features."""

    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        self.narrow = nn.Conv2d(channels, width, 1)
        self.block = Residual(width)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.block(F.interpolate(self.narrow(features), scale_factor=2.0, mode="bilinear").add_(skip))


class HalfResolutionUNet(nn.Module):
    """A U-Net whose finest level has half the image's resolution, which saves three quarters of the work.

    It has no normalisation layers, so a slice's result depends neither on its batch nor on training mode.
    """

    def __init__(self, channels: int, widths: Sequence[int], conditions: int = 0) -> None:
        super().__init__()
        self.multiple = 2 ** len(widths)
        stem = Down(channels, widths[0], conditions, kernel=4)
        self.downs = nn.ModuleList([stem, *(Down(a, b, conditions, kernel=2) for a, b in pairwise(widths))])
        self.ups = nn.ModuleList(Up(a, b) for a, b in pairwise(widths[::-1]))

    def forward(self, image: Tensor, condition: Tensor) -> tuple[Tensor, Tensor]:
        """Take (batch, channels, height, width) of any size and a (batch, conditions) vector.

        Returns the finest and the coarsest features of the image, padded at its far edges to a `multiple`.
        """
        features = F.pad(image, [0, -image.shape[3] % self.multiple, 0, -image.shape[2] % self.multiple])
        features = features.contiguous(memory_format=torch.channels_last)
        skips: list[Tensor] = []
        for down in self.downs:
            features = down(features, condition)
            skips.append(features)
        bottleneck = skips.pop()
        for up in self.ups:
            features = up(features, skips.pop())
        return features, bottleneck
