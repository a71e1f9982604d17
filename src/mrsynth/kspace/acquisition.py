"""One simulated multi-coil scan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..common.seeds import random_stream
from ..nn.batching import made_ahead
from .coils import Coils
from .encoding import Encoding
from .fourier import centred, rss
from .frame import Frame
from .noise import CoilNoise


class Slice(NamedTuple):
    """`kspace` and `maps` are (coil, readout, phase encoding).

    `target` is the root sum of squares of all lines, even those that partial Fourier leaves out, without oversampling.
    """

    kspace: Tensor
    maps: Tensor
    target: Tensor


@dataclass(frozen=True)
class Acquisition:
    """K-space that is computed slice by slice, so that only a few slices of it need be in memory.

    Attributes:
        image: The true complex image (slice, readout, phase encoding), in the input's units and on k-space's matrix.
        encoding: The image's grid, without oversampling.
        record: How it was made, as its file records it.
    """

    image: Tensor = field(repr=False)
    encoding: Encoding
    frame: Frame
    coils: Coils
    coil_noise: CoilNoise
    seed: int
    record: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """Its shape is (slice, coil, readout, phase encoding)."""
        slices, readout, lines = self.image.shape
        return slices, len(self.coils), readout, lines

    @property
    def kspace(self) -> Tensor:
        return torch.stack([made.kspace for made in self.slices()])

    @property
    def maps(self) -> Tensor:
        return torch.stack([self.frame.extended(self.coils.maps(index)) for index in range(len(self.image))])

    @property
    def noise(self) -> float:
        """The standard deviation of the real and of the imaginary part of a sample, as a mean over coils."""
        return self.coil_noise.level

    @property
    def noise_covariance(self) -> Tensor:
        """The covariance (coil, coil) of a complex sample's noise."""
        relative = self.coil_noise.covariance
        return 2 * self.noise**2 * (torch.eye(len(self.coils), dtype=torch.cfloat) if relative is None else relative)

    def noise_scan(self, shape: tuple[int, ...]) -> Tensor:
        """Samples (coil, *shape) that hold noise and no signal."""
        return self.coil_noise.draw((len(self.coils), *shape), random_stream(self.seed, "noise scan"))

    def slices(self) -> Iterator[Slice]:
        return made_ahead(self._slice, len(self.image), self.shape[1:])

    def _slice(self, index: int) -> Slice:
        generator = random_stream(self.seed, index)
        made = acquire(self.image[index], self.coils.maps(index), self.frame, self.coil_noise, generator)
        made.kspace[..., self.frame.acquired_lines(self.image.shape[2]) :] = 0
        return made


def acquire(image: Tensor, maps: Tensor, frame: Frame, noise: CoilNoise, generator: torch.Generator) -> Slice:
    """All lines of an image that is on the frame's encoded matrix, with maps that have no oversampling."""
    extended = frame.extended(maps)
    kspace, coil_images = noise.added(image, extended, generator)
    return Slice(kspace, extended, rss(centred(coil_images, maps.shape[1:])))
