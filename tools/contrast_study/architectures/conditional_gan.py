"""pix2pix with its discriminator and its losses."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.training.stage import frozen
from pix2pix import Pix2Pix

from .common import Architecture, discriminator, signed, unsigned


class ConditionalGan(Architecture):
    """pix2pix (Isola 2017). Patches smaller than 256 pixels allow fewer `levels`."""

    def __init__(self, sources: int, width: int, levels: int) -> None:
        super().__init__()
        self.generator = Pix2Pix(sources, width, levels)
        self.sources, self.width, self.multiple = sources, width, 2**levels

    def forward(self, sources: Tensor) -> Tensor:
        return unsigned(self.generator(signed(sources)))

    def judge(self) -> nn.Module:
        return discriminator(self.sources + 1, self.width, kernel=4, strides=(2, 2, 2, 1))

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        made = self.generator(signed(sources))
        real, fake = signed(torch.cat([sources, target], 1)), torch.cat([signed(sources), made], 1)
        with frozen(judge):
            fooling = F.softplus(-judge(fake)).mean()
        judging = (F.softplus(-judge(real)).mean() + F.softplus(judge(fake.detach())).mean()) / 2
        return 100 * F.l1_loss(made, signed(target)) + fooling + judging
