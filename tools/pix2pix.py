"""pix2pix's generator (Isola 2017): the reference for speed, and a rival for quality."""

from itertools import pairwise

import torch
from torch import Tensor, nn


class Pix2Pix(nn.Module):
    """As published, a U-Net of eight halvings and 54 M weights, for slices of 256x256."""

    def __init__(self, sources: int, width: int = 64, levels: int = 8) -> None:
        super().__init__()
        widths = [width * min(2**level, 8) for level in range(levels)]
        self.downs = nn.ModuleList([nn.Conv2d(sources, widths[0], 4, 2, 1)])
        self.ups = nn.ModuleList([nn.Sequential(nn.ReLU(), nn.ConvTranspose2d(2 * widths[0], 1, 4, 2, 1), nn.Tanh())])
        for level, (outer, inner) in enumerate(pairwise(widths), start=1):
            innermost = level == len(widths) - 1
            down = nn.Conv2d(outer, inner, 4, 2, 1, bias=False)
            up = nn.ConvTranspose2d(inner if innermost else 2 * inner, outer, 4, 2, 1, bias=False)
            dropout = nn.Dropout(0.5) if 4 <= level < levels - 1 else nn.Identity()
            self.downs.append(
                nn.Sequential(nn.LeakyReLU(0.2), down, nn.Identity() if innermost else nn.BatchNorm2d(inner))
            )
            self.ups.insert(0, nn.Sequential(nn.ReLU(), up, nn.BatchNorm2d(outer), dropout))

    def forward(self, image: Tensor) -> Tensor:
        skips = []
        for down in self.downs:
            image = down(image)
            skips.append(image)
        image = self.ups[0](skips.pop())
        for up in self.ups[1:]:
            image = up(torch.cat([image, skips.pop()], 1))
        return image
