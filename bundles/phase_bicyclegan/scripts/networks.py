"""The default generator, encoder and discriminator."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Annotated

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from mrsynth.io.parameters import ScanParameters
from mrsynth.nn.arithmetic import root
from mrsynth.nn.blueprints import recorded
from mrsynth.nn.unet import HalfResolutionUNet, Widths

from .conditions import CONDITIONS, condition

Latent = Annotated[int, Field(ge=1, le=4096)]
"""The size of z."""


class Generator(nn.Module):
    """What every generator offers: one phase for export, and several at once for sampling and training.

    One that `is_conditioned` heeds the sequence, the echo time and the field strength. The others ignore them.
    """

    is_conditioned = False
    default_condition: Tensor

    def __init__(self, latent: int) -> None:
        super().__init__()
        self.latent = latent
        self.register_buffer("default_condition", condition(ScanParameters()), persistent=False)

    def forward(self, magnitude: Tensor, z: Tensor | None = None) -> Tensor:
        """Map (batch, 1, height, width) and (batch, latent) to radians, before noise. Without z, z is zero."""
        if z is None:
            z = magnitude.new_zeros(magnitude.shape[0], self.latent)
        return self.draw(magnitude, z[:, None], self.default_condition.repeat(z.shape[0], 1, 1))

    def draw(self, magnitude: Tensor, codes: Tensor, conditions: Tensor) -> Tensor:
        """Map (batch, 1, height, width) to (batch, samples, height, width).

        `codes` are (batch, samples, latent), and `conditions` (batch, samples, CONDITIONS).
        """
        raise NotImplementedError


class FieldGenerator(Generator):
    """Draws an unwrapped field: a few maps read from the anatomy and a polynomial shim, mixed by z.

    Phase is echo time times field and fat maps, so only the mixing differs between two scans of one slice.
    Further samples therefore cost one matrix product each.
    """

    @recorded
    def __init__(self, latent: Latent, widths: Widths, maps: int = 8, degree: int = 5, detail: int = 16) -> None:
        super().__init__(latent)
        self.degree, self.split = degree, [maps, detail]
        self.unet = HalfResolutionUNet(1, widths)
        self.coarse = nn.Conv2d(widths[0], maps + detail, 1)
        self.edges = nn.Conv2d(1, detail, 3, padding=1)
        self.fine = nn.Conv2d(detail, maps, 3, padding=1, bias=False, padding_mode="replicate")
        self.mixing = _perceptron(latent, maps)
        self.shim = nn.Linear(latent, (degree + 1) * (degree + 2) // 2 - 1)

    def draw(self, magnitude: Tensor, codes: Tensor, conditions: Tensor) -> Tensor:
        image = 2 * root(magnitude)
        features, _ = self.unet(image, image.new_zeros(image.shape[0], 0))
        # bfloat16 would round a field of several turns into visible terraces.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            doubled = F.interpolate(self.coarse(features.float()), scale_factor=2.0, mode="bilinear")
            smooth, detail = doubled[:, :, : image.shape[2], : image.shape[3]].split(self.split, 1)
            maps = smooth + self.fine(F.relu(detail + self.edges(image)))
            of_maps, of_shim = self.amplitudes(codes, conditions)
            anatomy = torch.einsum("bsk,bkhw->bshw", of_maps, maps)
            shim = torch.einsum("bsk,khw->bshw", of_shim, shim_basis(image, self.degree))
        return anatomy + shim

    def amplitudes(self, codes: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """How much each sample takes of each map, and of each term of the shim."""
        return 1 + self.mixing(codes), self.shim(codes)


class EchoGenerator(FieldGenerator):
    """A field generator whose mixing also follows the sequence, the echo time and the field strength.

    Each amplitude has a part that every echo has, and a part that grows with a gradient echo's dephasing.
    The maps depend on the magnitude alone, so one pass serves spin and gradient echoes alike.
    """

    is_conditioned = True
    is_static: Tensor

    @recorded
    def __init__(self, latent: Latent, widths: Widths, maps: int = 12, degree: int = 5, detail: int = 16) -> None:
        super().__init__(latent, widths, maps, degree, detail)
        self.mixing = _perceptron(latent + CONDITIONS - 1, 2 * maps)
        self.shim_gains = _perceptron(CONDITIONS - 1, 2 * self.shim.out_features)
        # Half of the maps start as the static field's, and the others as what an echo has besides.
        self.register_buffer("is_static", (torch.arange(maps) < maps // 2).float(), persistent=False)

    def amplitudes(self, codes: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        # A linear layer on a view of the conditions would make an exported network refuse a batch of one.
        dephasing, others = conditions[..., :1], conditions[..., 1:].clone(memory_format=torch.contiguous_format)
        constant, growing = self.mixing(torch.cat([codes, others], -1)).chunk(2, -1)
        of_maps = constant + (1 - self.is_static) * others[..., :1] + dephasing * (growing + self.is_static)
        constant, growing = (2 * self.shim_gains(others)).exp().chunk(2, -1)
        return of_maps, self.shim(codes) * (0.5 * constant + 0.3 * dephasing * growing)


def shim_basis(image: Tensor, degree: int) -> Tensor:
    """Products of Legendre polynomials up to `degree`, without the constant: (terms, height, width).

    The image's longer side spans -1..1. A term's amplitude is 4 radians over its degree.
    """
    offsets = [2 * torch.arange(size, device=image.device) + 1 - size for size in [image.shape[2], image.shape[3]]]
    longest = torch.cat(offsets).max() + 1  # As a tensor, it leaves a traced export free in size.
    tables: list[list[Tensor]] = []
    for offset in offsets:
        position = offset / longest
        table = [torch.ones_like(position), position]
        for n in range(1, degree):
            table.append(((2 * n + 1) * position * table[n] - n * table[n - 1]) / (n + 1))
        tables.append(table)
    terms: list[Tensor] = []
    for total in range(1, degree + 1):
        for n in range(total + 1):
            terms.append(tables[0][n][:, None] * tables[1][total - n] * (4 / total))
    return torch.stack(terms)


class Encoder(nn.Module):
    """Reads z's mean and log variance from a view of phase. It keeps the layout, since a shim is a matter of place."""

    @recorded
    def __init__(
        self, latent: Latent, channels: int, widths: Sequence[int] = (16, 32, 32), conditioned: bool = False
    ) -> None:
        super().__init__()
        self.local = nn.Sequential(nn.AvgPool2d(2), *_halvings([channels, *widths]))
        self.moments = nn.Linear(8 * 8 * (widths[-1] + channels), 2 * latent)
        self.modulation = _perceptron(CONDITIONS, 3 * latent) if conditioned else None

    def forward(self, view: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        pooled = torch.cat([F.adaptive_avg_pool2d(features, 8) for features in (self.local(view), view)], 1)
        mean, log_variance = self.moments(pooled.flatten(1)).float().chunk(2, 1)
        if self.modulation is not None:
            gain, shift, certainty = self.modulation(_bounded(conditions)).float().chunk(3, 1)
            mean, log_variance = mean * gain.exp() + shift, log_variance - certainty
        return mean, log_variance - 3  # z starts nearly free of noise, so that the generator learns to use it.


class Discriminator(nn.Module):
    """Judges each patch of a view of phase."""

    @recorded
    def __init__(self, channels: int, widths: Sequence[int] = (16, 32, 48), conditioned: bool = False) -> None:
        super().__init__()
        self.layers = nn.Sequential(*_halvings([channels, *widths]), nn.Conv2d(widths[-1], 1, 3, padding=1))
        self.projection = _perceptron(CONDITIONS, widths[-1]) if conditioned else None

    def forward(self, view: Tensor, conditions: Tensor) -> list[Tensor]:
        """The verdicts at each scale, of which this discriminator has one."""
        features = self.layers[:-1](view)
        verdict = self.layers[-1](features)
        if self.projection is not None:
            verdict = verdict + (features * self.projection(_bounded(conditions))[..., None, None]).sum(1, keepdim=True)
        return [verdict]


def _bounded(conditions: Tensor) -> Tensor:
    """Dephasing has no upper limit, and a late echo must not drive a perceptron far beyond what it has seen."""
    return conditions.asinh()


def _perceptron(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, 64), nn.SiLU(), nn.Linear(64, outputs))


def _halvings(widths: Sequence[int]) -> list[nn.Module]:
    return [layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2))]
