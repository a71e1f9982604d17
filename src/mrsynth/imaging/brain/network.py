"""The brain finder's network."""

import torch.nn.functional as F
from torch import Tensor, nn

from ...nn.arithmetic import root
from ...nn.unet import HalfResolutionUNet

PIXEL = 2.0
"""The finder's pixels are so many mm wide."""
CLASSES = ("outside", "t1", "t1ce", "t2", "flair", "other")
"""A pixel lies outside the brain, or in brain that looks like one of these contrasts."""


class BrainFinder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.unet = HalfResolutionUNet(1, [16, 24, 32, 48, 48])
        self.head = nn.Conv2d(16, len(CLASSES), 1)

    def forward(self, slices: Tensor) -> Tensor:
        """Map (batch, height, width), in any plane and in units of the tissue median, to logits of the classes."""
        features, _ = self.unet(2 * root(slices[:, None].clamp(max=6)) - 1, slices.new_zeros(len(slices), 0))
        logits = F.interpolate(self.head(features), scale_factor=2.0, mode="bilinear")
        return logits[:, :, : slices.shape[1], : slices.shape[2]]
