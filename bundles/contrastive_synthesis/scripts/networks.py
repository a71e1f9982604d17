"""The synthesis network f, and the two networks that only its training needs."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mrsynth.nn.arithmetic import root
from mrsynth.nn.blueprints import recorded
from mrsynth.nn.unet import HalfResolutionUNet, Widths


def gradient_magnitude(image: Tensor, floor: float = 0.0) -> Tensor:
    """The length of the central differences of (batch, channels, height, width), with zeros beyond the edges.

    A `floor` under its square keeps its own gradient finite where the image is flat.
    """
    padded = F.pad(image, [1, 1, 1, 1])
    down = padded[:, :, 2:, 1:-1] - padded[:, :, :-2, 1:-1]
    right = padded[:, :, 1:-1, 2:] - padded[:, :, 1:-1, :-2]
    return root(down * down + right * right + floor)


class SynthesisNetwork(nn.Module):
    """Makes every contrast of a slice from whichever contrasts are given."""

    @recorded
    def __init__(
        self, contrasts: Sequence[str], slices: Literal[1, 3, 5, 7, 9], widths: Widths, uncertainty: bool = False
    ) -> None:
        super().__init__()
        self.contrasts, self.slices, self.widths = list(contrasts), slices, widths
        self.unet = HalfResolutionUNet(len(contrasts) * (slices + 1), widths, conditions=len(contrasts))
        self.head = nn.Conv2d(widths[0], 4 * len(contrasts), 3, padding=1)
        nn.init.zeros_(self.head.weight)
        self.uncertainty = UncertaintyHead(widths[0], widths[-1], len(contrasts)) if uncertainty else None

    def inherit(self, other: "SynthesisNetwork") -> None:
        """Take the weights of a network for other contrasts. One that it never saw starts as the mean of its own."""
        weights, count = other.state_dict(), len(other.contrasts)
        mixing = torch.tensor([[float(mine == theirs) for theirs in other.contrasts] for mine in self.contrasts])
        mixing[mixing.sum(1) == 0] = 1 / count

        def mixed(weight: Tensor, axis: int) -> Tensor:
            blocks = weight.movedim(axis, 0).unflatten(0, (count, -1))
            return torch.tensordot(mixing, blocks, 1).flatten(0, 1).movedim(0, axis)

        axes = {"head.weight": 0, "head.bias": 0} | {name: 1 for name in weights if name.endswith("modulation")}
        axes |= {name: 0 for name in weights if name.startswith("uncertainty.last")}
        stem = "unet.downs.0.reduce.weight"
        weights[stem] = torch.cat([mixed(part, 1) for part in weights[stem].split([count * self.slices, count], 1)], 1)
        weights |= {name: mixed(weights[name], axis) for name, axis in axes.items()}
        self.load_state_dict(self.state_dict() | weights)

    def forward(self, image: Tensor) -> Tensor:
        """Map (batch, contrasts * slices, height, width) to (batch, contrasts, height, width).

        Channels hold each contrast's neighbouring slices in turn. A missing contrast and the background are zero.
        """
        return self.synthesize(image, with_sd=False)[0]

    def synthesize(self, image: Tensor, with_sd: bool = True) -> tuple[Tensor, Tensor | None, Tensor]:
        """The result of `forward`, its standard deviation if the network has learnt one, and the coarsest features."""
        middle = image[:, self.slices // 2 :: self.slices]
        present = (middle.amax((2, 3)) > 0).to(image.dtype)
        features, bottleneck = self.unet(torch.cat([image, gradient_magnitude(middle)], 1), present)
        made = F.pixel_shuffle(self.head(features), 2)[:, :, : image.shape[2], : image.shape[3]]
        inside = middle.amax(1, keepdim=True) > 0
        sd: Tensor | None = None
        if with_sd and self.uncertainty is not None:
            sd = self.uncertainty(features, bottleneck)[:, :, : image.shape[2], : image.shape[3]] * inside
        return (1 + made.float()) * inside, sd, bottleneck


class UncertaintyHead(nn.Module):
    """Reads how wrong each contrast may be from the finest features, and from the coarsest how unusual the scan is."""

    def __init__(self, finest: int, coarsest: int, contrasts: int, width: int = 16) -> None:
        super().__init__()
        self.local, self.context = nn.Conv2d(finest, width, 3, padding=1), nn.Conv2d(coarsest, width, 1)
        self.last = nn.Conv2d(width, contrasts, 1)
        nn.init.zeros_(self.last.weight)
        self.last.bias = nn.Parameter(torch.full([contrasts], -2.0))  # 0.14 medians of tissue, which is a usual error

    def forward(self, features: Tensor, bottleneck: Tensor) -> Tensor:
        context = F.interpolate(self.context(bottleneck), features.shape[2:], mode="bilinear")
        sd = self.last(F.relu_(self.local(features).add_(context))).float().clamp(-7, 2).exp()
        return F.interpolate(sd, scale_factor=2.0, mode="bilinear")


class TargetEncoder(nn.Module):
    """The encoder g: embeds an image's intensity and its gradient magnitude, with the same weights."""

    def __init__(self, embedding: int, grid: int = 1, widths: Sequence[int] = (16, 32, 64)) -> None:
        super().__init__()
        layers: list[nn.Module] = [nn.Conv2d(1, widths[0], 4, stride=4)]
        for channels, width in pairwise(widths):
            layers += [nn.GroupNorm(1, channels), nn.ReLU(), nn.Conv2d(channels, width, 3, stride=2, padding=1)]
        self.layers = nn.Sequential(*layers, nn.ReLU(), *_pooled_projection(widths[-1], embedding, grid))

    def forward(self, image: Tensor) -> Tensor:
        """Map (batch, 1, height, width) to unit vectors (batch, positions, 2, embedding)."""
        views = torch.cat([image, gradient_magnitude(image)], 1).flatten(0, 1)[:, None]
        return F.normalize(self.layers(views).float(), dim=-1).unflatten(0, (-1, 2)).transpose(1, 2)


class MatchingHead(nn.Module):
    """Projects the synthesis network's coarsest features into g's space, once for each possible target."""

    def __init__(self, width: int, contrasts: int, embedding: int, grid: int = 1) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *_pooled_projection(width, contrasts * 2 * embedding, grid), nn.Unflatten(2, (contrasts, 2, embedding))
        )

    def forward(self, bottleneck: Tensor) -> Tensor:
        """Map (batch, width, rows, columns) to unit vectors (batch, positions, contrasts, 2, embedding)."""
        return F.normalize(self.layers(bottleneck).float(), dim=-1)


class Cells(nn.Module):
    """From (batch, width, rows, columns) to (batch, positions, 4 * width), with 2x2 pixels at each position."""

    def forward(self, features: Tensor) -> Tensor:
        return F.pixel_unshuffle(features, 2).flatten(2).mT


def _pooled_projection(width: int, outputs: int, grid: int) -> list[nn.Module]:
    """Embeds each of `grid` by `grid` positions. Pooling each to 2x2 keeps the layout that tells them apart."""
    return [nn.AdaptiveAvgPool2d(2 * grid), Cells(), nn.Linear(4 * width, outputs)]
