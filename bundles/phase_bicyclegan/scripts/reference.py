"""The networks of BicycleGAN (Zhu 2017), which `paper.json` chooses."""

import math
from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.nn.blueprints import recorded

from .networks import Generator, Latent


class ReferenceGenerator(Generator):
    """pix2pix's U-Net with instance norm, and with z tiled in before every down convolution."""

    @recorded
    def __init__(self, latent: Latent, width: int = 64) -> None:
        super().__init__(latent)
        widths = [width * factor for factor in (1, 2, 4, 8, 8, 8, 8, 8)]
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        for level, (outer, inner) in enumerate(pairwise([1, *widths])):
            first, last = level == 0, level == len(widths) - 1
            down = [
                nn.Conv2d(outer + latent, inner, 4, 2, 1),
                nn.Identity() if first or last else nn.InstanceNorm2d(inner),
            ]
            up = [nn.ReLU(), nn.ConvTranspose2d(inner if last else 2 * inner, outer, 4, 2, 1)]
            self.downs.append(nn.Sequential(*down))
            self.ups.insert(0, nn.Sequential(*up, nn.Tanh() if first else nn.InstanceNorm2d(outer)))

    def draw(self, magnitude: Tensor, codes: Tensor, conditions: Tensor) -> Tensor:
        return torch.cat([self._one(magnitude, z) for z in codes.unbind(1)], 1)

    def _one(self, magnitude: Tensor, z: Tensor) -> Tensor:
        height, width = magnitude.shape[2], magnitude.shape[3]
        features = 2 * F.pad(magnitude, [0, -width % 256, 0, -height % 256]).clamp(max=1) - 1
        skips: list[Tensor] = []
        for level, down in enumerate(self.downs):
            tiled = z[:, :, None, None].expand(-1, -1, features.shape[2], features.shape[3])
            features = down(torch.cat([F.leaky_relu(features, 0.2) if level else features, tiled], 1))
            skips.append(features)
        for level, up in enumerate(self.ups):
            skip = skips.pop()
            features = up(torch.cat([features, skip], 1) if level else skip)
        return math.pi * features[:, :, :height, :width].float()


class ReferenceEncoder(nn.Module):
    """Four residual blocks on the phase alone."""

    @recorded
    def __init__(self, latent: Latent, channels: int, width: int = 64) -> None:
        super().__init__()
        widths = [width * factor for factor in (1, 2, 3, 4, 4)]
        self.layers = nn.Sequential(
            nn.Conv2d(channels, width, 4, 2, 1),
            *(_HalvingBlock(a, b) for a, b in pairwise(widths)),
            nn.LeakyReLU(0.2),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(widths[-1], 2 * latent),
        )

    def forward(self, view: Tensor, conditions: Tensor) -> tuple[Tensor, Tensor]:
        mean, log_variance = self.layers(view).float().chunk(2, 1)
        return mean, log_variance


class _HalvingBlock(nn.Module):
    def __init__(self, channels: int, width: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for outputs in (channels, width):
            layers += [nn.InstanceNorm2d(channels), nn.LeakyReLU(0.2), nn.Conv2d(channels, outputs, 3, padding=1)]
        self.residual = nn.Sequential(*layers, nn.AvgPool2d(2))
        self.shortcut = nn.Sequential(nn.AvgPool2d(2), nn.Conv2d(channels, width, 1))

    def forward(self, features: Tensor) -> Tensor:
        return self.residual(features) + self.shortcut(features)


class ReferenceDiscriminator(nn.Module):
    """Two PatchGANs, of which the second sees the phase at half its size."""

    @recorded
    def __init__(self, channels: int, width: int = 64) -> None:
        from monai.networks.nets import PatchDiscriminator  # Only training may wait for MONAI's import.

        super().__init__()
        self.scales = nn.ModuleList(PatchDiscriminator(2, width // k, channels, norm="INSTANCE") for k in (1, 2))

    def forward(self, view: Tensor, conditions: Tensor) -> list[Tensor]:
        views = view, F.avg_pool2d(view, 3, stride=2, padding=1, count_include_pad=False)
        return [judge(image)[-1] for judge, image in zip(self.scales, views, strict=True)]
