"""One simulated multi-coil scan."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ..errors import MrsynthError
from ..seeds import random_stream
from .coils import Coils
from .encoding import Encoding
from .fourier import encode, with_noise


def checked_snr(snr: object) -> float:
    """The signal-to-noise setting as a number. Configs spell infinity as "inf"."""
    if snr == "inf" or (isinstance(snr, int | float) and snr > 0):
        return float(snr)
    raise MrsynthError(f"snr must be a positive number, or inf for no noise, not {snr!r}.")


@dataclass(frozen=True)
class Acquisition:
    """K-space that is computed slice by slice, so that no more than a slice of it need be in memory.

    Attributes:
        image: The true complex image (slice, readout, phase encoding), in the input's units.
        noise: The standard deviation of the real and of the imaginary part of each sample.
        record: How it was made, as its file records it.
    """

    image: Tensor = field(repr=False)
    encoding: Encoding
    coils: Coils
    noise: float
    seed: int
    record: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int, int, int]:
        """(slice, coil, readout, phase encoding)"""
        slices, readout, lines = self.encoding.shape
        return slices, len(self.coils), readout, lines

    @property
    def kspace(self) -> Tensor:
        return torch.stack([kspace for kspace, _ in self.slices()])

    @property
    def maps(self) -> Tensor:
        return torch.stack([self.coils.maps(index) for index in range(len(self.image))])

    def slices(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Each slice's k-space and maps."""
        generator = random_stream(self.seed)
        for index, image in enumerate(self.image):
            maps = self.coils.maps(index)
            yield with_noise(encode(image, maps), self.noise, generator), maps
