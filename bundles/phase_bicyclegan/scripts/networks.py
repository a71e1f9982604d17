"""The default generator, encoder and discriminator."""

from collections.abc import Sequence
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.errors import require_number
from mrsynth.unet import HalfResolutionUNet


class Generator(nn.Module):
    """What every generator offers: one phase for export, and several at once for sampling and training."""

    def __init__(self, latent: int) -> None:
        super().__init__()
        require_number("latent", latent, 1, 4096, whole=True)
        self.latent = latent

    def forward(self, magnitude: Tensor, z: Tensor | None = None) -> Tensor:
        """Map (batch, 1, height, width) and (batch, latent) to radians, before noise. Without z, z is zero."""
        if z is None:
            z = magnitude.new_zeros(magnitude.shape[0], self.latent)
        return self.draw(magnitude, z[:, None])

    def draw(self, magnitude: Tensor, codes: Tensor) -> Tensor:
        """Map (batch, 1, height, width) and (batch, samples, latent) to (batch, samples, height, width)."""
        raise NotImplementedError


class FieldGenerator(Generator):
    """Draws an unwrapped field: a few maps read from the anatomy and a polynomial shim, mixed by z.

    Phase is echo time times field and fat maps, so only the mixing differs between two scans of one slice.
    Further samples therefore cost one matrix product each.
    """

    def __init__(self, latent: int, widths: Sequence[int], maps: int = 8, degree: int = 5, detail: int = 16) -> None:
        super().__init__(latent)
        self.degree, self.split = degree, [maps, detail]
        self.unet = HalfResolutionUNet(1, widths)
        self.coarse = nn.Conv2d(widths[0], maps + detail, 1)
        self.edges = nn.Conv2d(1, detail, 3, padding=1)
        self.fine = nn.Conv2d(detail, maps, 3, padding=1, bias=False, padding_mode="replicate")
        self.mixing = nn.Sequential(nn.Linear(latent, 64), nn.SiLU(), nn.Linear(64, maps))
        self.shim = nn.Linear(latent, (degree + 1) * (degree + 2) // 2 - 1)

    def draw(self, magnitude: Tensor, codes: Tensor) -> Tensor:
        image = 2 * magnitude.sqrt()
        features, _ = self.unet(image, image.new_zeros(image.shape[0], 0))
        # bfloat16 would round a field of several turns into visible terraces.
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            doubled = F.interpolate(self.coarse(features.float()), scale_factor=2.0, mode="bilinear")
            smooth, detail = doubled[:, :, : image.shape[2], : image.shape[3]].split(self.split, 1)
            maps = smooth + self.fine(F.relu(detail + self.edges(image)))
            anatomy = torch.einsum("bsk,bkhw->bshw", 1 + self.mixing(codes), maps)
            shim = torch.einsum("bsk,khw->bshw", self.shim(codes), shim_basis(image, self.degree))
        return anatomy + shim


def shim_basis(image: Tensor, degree: int) -> Tensor:
    """Products of Legendre polynomials up to `degree`, without the constant: (terms, height, width).

    The image's longer side spans -1..1. A term's amplitude is 4 radians over its degree.
    """
    offsets = [2 * torch.arange(size, device=image.device) + 1 - size for size in [image.shape[2], image.shape[3]]]
    longest = torch.cat(offsets).max() + 1  # a tensor, so that a traced export stays free in size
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

    def __init__(self, latent: int, channels: int, widths: Sequence[int] = (16, 32, 32)) -> None:
        super().__init__()
        self.local = nn.Sequential(nn.AvgPool2d(2), *_halvings([channels, *widths]))
        self.moments = nn.Linear(8 * 8 * (widths[-1] + channels), 2 * latent)

    def forward(self, view: Tensor) -> tuple[Tensor, Tensor]:
        pooled = torch.cat([F.adaptive_avg_pool2d(features, 8) for features in (self.local(view), view)], 1)
        mean, log_variance = self.moments(pooled.flatten(1)).float().chunk(2, 1)
        return mean, log_variance - 3  # z starts nearly free of noise, so that the generator learns to use it


class Discriminator(nn.Module):
    """Judges each patch of a view of phase."""

    def __init__(self, channels: int, widths: Sequence[int] = (16, 32, 48)) -> None:
        super().__init__()
        self.layers = nn.Sequential(*_halvings([channels, *widths]), nn.Conv2d(widths[-1], 1, 3, padding=1))

    def forward(self, view: Tensor) -> list[Tensor]:
        """The verdicts at each scale, of which this discriminator has one."""
        return [self.layers(view)]


def _halvings(widths: Sequence[int]) -> list[nn.Module]:
    return [layer for a, b in pairwise(widths) for layer in (nn.Conv2d(a, b, 4, 2, 1), nn.LeakyReLU(0.2))]
