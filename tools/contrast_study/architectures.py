"""Each rival as its paper describes it. `width` is that of its first layer.

All map sources (batch, sources, height, width) to the target (batch, 1, height, width), in units of the tissue median.
"""

from itertools import combinations_with_replacement, pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.training.stage import frozen
from pix2pix import Pix2Pix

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


class ConditionalGan(Architecture):
    """pix2pix (Isola 2017). Patches smaller than 256 pixels allow fewer `levels`."""

    def __init__(self, sources: int, width: int, levels: int) -> None:
        super().__init__()
        self.generator = Pix2Pix(sources, width, levels)
        self.sources, self.width, self.multiple = sources, width, 2**levels

    def forward(self, sources: Tensor) -> Tensor:
        return _unsigned(self.generator(_signed(sources)))

    def judge(self) -> nn.Module:
        return _discriminator(self.sources + 1, self.width, kernel=4, strides=(2, 2, 2, 1))

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        made = self.generator(_signed(sources))
        real, fake = _signed(torch.cat([sources, target], 1)), torch.cat([_signed(sources), made], 1)
        with frozen(judge):
            fooling = F.softplus(-judge(fake)).mean()
        judging = (F.softplus(-judge(real)).mean() + F.softplus(judge(fake.detach())).mean()) / 2
        return 100 * F.l1_loss(made, _signed(target)) + fooling + judging


class Fusion(nn.Module):
    """Hi-Net's mixed fusion: the streams' sum, product and maximum, joined with the map that was fused before."""

    def __init__(self, channels: int, before: int, width: int) -> None:
        super().__init__()
        self.mix, self.join = _convolutions(3 * channels, channels), _convolutions(channels + before, width)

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
            nn.ModuleList(_convolutions(i, o, o) for i, o in pairwise([1, a, b, c])) for _ in range(sources)
        )
        self.rebuilders = nn.ModuleList(
            nn.Sequential(
                *(layer for i, o in pairwise([c, b, a, a]) for layer in (_convolutions(i, o), nn.Upsample(None, 2))),
                nn.Conv2d(a, 1, 3, padding=1),
                nn.Tanh(),
            )
            for _ in range(sources)
        )
        self.downs = nn.ModuleList([Fusion(a, 0, b), Fusion(b, b, c), Fusion(c, c, c)])
        self.trunk = _convolutions(c, d, d, c)
        self.ups = nn.ModuleList([Fusion(c, c, b), Fusion(b, b, a), Fusion(a, a, a)])
        self.head = nn.Sequential(_convolutions(a, a), nn.Conv2d(a, 1, 3, padding=1), nn.Tanh())

    def forward(self, sources: Tensor) -> Tensor:
        return _unsigned(self._run(_signed(sources))[0])

    def judge(self) -> nn.Module:
        return _discriminator(1, self.width, kernel=3, strides=(2, 2, 2, 2))

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        sources, target = _signed(sources), _signed(target)
        made, codes = self._run(sources)
        rebuilt = torch.cat([rebuild(code) for rebuild, code in zip(self.rebuilders, codes, strict=True)], 1)
        with frozen(judge):
            fooling = ((judge(made) - 1) ** 2).mean()
        judging = (((judge(target) - 1) ** 2).mean() + (judge(made.detach()) ** 2).mean()) / 2
        return 100 * F.l1_loss(made, target) + 20 * len(codes) * F.l1_loss(rebuilt, sources) + fooling + judging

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


class LatentUNet(nn.Module):
    """MM-Syns's encoder: from one source to a latent of 16 channels, at full size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        a, b, c = width, 2 * width, 4 * width
        self.downs = nn.ModuleList([_convolutions(1, a, a, norm=False), _convolutions(a, b, b, norm=False)])
        self.bottom = _convolutions(b, c, b, norm=False)
        self.ups = nn.ModuleList([_convolutions(2 * b, b, a, norm=False), _convolutions(2 * a, a, 16, norm=False)])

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
        self.pairs = nn.ModuleList(_convolutions(16 + skip, width, width, norm=False) for skip in (0, width))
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


class Cubic(Architecture):
    """The floor: a cubic in each voxel's own sources, solved by least squares over all patches so far."""

    def __init__(self, sources: int) -> None:
        super().__init__()
        self.terms = list(combinations_with_replacement(range(sources + 1), 3))
        self.coefficients = nn.Parameter(torch.zeros(len(self.terms)))
        self.register_buffer("moments", torch.zeros(len(self.terms), len(self.terms) + 1, dtype=torch.float64))

    def forward(self, sources: Tensor) -> Tensor:
        return (self._monomials(sources) @ self.coefficients)[:, None]

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        if self.training:
            rows = torch.cat([self._monomials(sources), target.movedim(1, -1)], -1)[target[:, 0] > 0].double()
            self.moments += rows[:, :-1].T @ rows
            self.coefficients.data = (self.moments[:, :-1].pinverse() @ self.moments[:, -1]).float()
        return F.mse_loss(self(sources), target)

    def _monomials(self, sources: Tensor) -> Tensor:
        factors = F.pad(sources.clamp(max=CEILING).movedim(1, -1), [0, 1], value=1)
        return factors[..., torch.tensor(self.terms)].prod(-1)


ARCHITECTURES = {"pix2pix": ConditionalGan, "MM-Syns": MmSyns, "Hi-Net": HiNet, "cubic": Cubic}


def _signed(image: Tensor) -> Tensor:
    return image.clamp(max=CEILING) * (2 / CEILING) - 1


def _unsigned(image: Tensor) -> Tensor:
    return (image + 1) * (CEILING / 2)


def _convolutions(*widths: int, norm: bool = True) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels, width in pairwise(widths):
        layers += [nn.Conv2d(channels, width, 3, padding=1), *[nn.BatchNorm2d(width)] * norm, nn.LeakyReLU(0.2, True)]
    return nn.Sequential(*layers)


def _discriminator(channels: int, width: int, kernel: int, strides: tuple[int, ...]) -> nn.Sequential:
    layers: list[nn.Module] = []
    for level, stride in enumerate(strides):
        wider = width * 2**level
        layers += [nn.Conv2d(channels, wider, kernel, stride, 1), *[nn.BatchNorm2d(wider)] * (level > 0)]
        layers.append(nn.LeakyReLU(0.2, True))
        channels = wider
    return nn.Sequential(*layers, nn.Conv2d(channels, 1, kernel, 1, 1))
