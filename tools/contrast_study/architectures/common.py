"""What the rivals' networks share."""

from itertools import pairwise

from torch import Tensor, nn

from mrsynth.training.stage import frozen

CEILING = 4.0
"""The intensity that a network with a tanh maps to 1. Few voxels are brighter."""


class Architecture(nn.Module):
    multiple = 1
    """Images are padded to a multiple of this."""
    betas = (0.5, 0.999)

    def judge(self) -> nn.Module:
        """A new discriminator. Those without one return a network without weights."""
        return nn.Identity()

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        """The generator's and the discriminator's losses in one sum, each reaching its own weights alone."""
        raise NotImplementedError


def signed(image: Tensor) -> Tensor:
    return image.clamp(max=CEILING) * (2 / CEILING) - 1


def unsigned(image: Tensor) -> Tensor:
    return (image + 1) * (CEILING / 2)


def convolutions(*widths: int, norm: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels, width in pairwise(widths):
        layers += [nn.Conv2d(channels, width, 3, padding=1), *[nn.BatchNorm2d(width)] * norm, nn.LeakyReLU(0.2, True)]
    return nn.Sequential(*layers)


def discriminator(channels: int, width: int, kernel: int, strides: tuple[int, ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for level, stride in enumerate(strides):
        wider = width * 2**level
        layers += [nn.Conv2d(channels, wider, kernel, stride, 1), *[nn.BatchNorm2d(wider)] * (level > 0)]
        layers.append(nn.LeakyReLU(0.2, True))
        channels = wider
    return nn.Sequential(*layers, nn.Conv2d(channels, 1, kernel, 1, 1))


def least_squares_game(judge: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """The generator's and the discriminator's losses of a least-squares GAN, in one sum."""
    with frozen(judge):
        fooling = ((judge(fake) - 1) ** 2).mean()
    return fooling + (((judge(real) - 1) ** 2).mean() + (judge(fake.detach()) ** 2).mean()) / 2
