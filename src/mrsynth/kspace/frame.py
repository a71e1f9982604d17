"""The matrix that a scan is acquired on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from .encoding import Encoding
from .fourier import centred, fft2c, ifft2c


@dataclass(frozen=True)
class Frame:
    """A target `matrix` (readout, phase encoding), readout oversampling and partial Fourier.

    A larger image shrinks to the matrix by losing its outer k-space. A smaller one is padded with air and never
    interpolated, which would leave the outer k-space empty.
    """

    matrix: tuple[int, int] | None = None
    readout_oversampling: float = 1
    partial_fourier: float = 1

    def shrunk(self, shape: Sequence[int]) -> tuple[int, ...]:
        """The size that an image (readout, phase encoding) has within the matrix."""
        factor = min(1, *np.divide(self.matrix or shape, shape))
        return tuple(max(1, round(factor * size)) for size in shape)

    def noise_gain(self, shape: Sequence[int]) -> float:
        """What shrinking leaves of an image's white noise, at the same brightness."""
        return math.sqrt(math.prod(self.shrunk(shape)) / math.prod(shape))

    def encoding(self, scan: Encoding) -> Encoding:
        """A scan's grid on the matrix, without oversampling."""
        if self.matrix is None:
            return scan
        shape = np.array(scan.shape[1:])
        zoom = shape / self.shrunk(scan.shape[1:])
        motion = nib.affines.from_matvec(np.diag([1, *zoom]), [0, *(shape // 2 - zoom * (np.array(self.matrix) // 2))])
        return Encoding((scan.shape[0], *self.matrix), scan.affine @ motion, scan.axes)

    def encoded(self, shape: Sequence[int]) -> tuple[int, int]:
        """The size of an image's k-space."""
        readout, lines = self.matrix or shape
        return round(self.readout_oversampling * readout), lines

    def acquired_lines(self, lines: int) -> int:
        """Partial Fourier leaves out the last lines."""
        return math.ceil(self.partial_fourier * lines)

    def placed(self, image: Tensor) -> Tensor:
        """Complex (..., readout, phase encoding) on the encoded matrix."""
        shape = image.shape[-2:]
        if (shrunk := self.shrunk(shape)) != shape:
            image = ifft2c(centred(fft2c(image), shrunk)) * self.noise_gain(shape)
        return centred(image, self.encoded(shape))

    def extended(self, maps: Tensor) -> Tensor:
        """Maps over the oversampled readout, into which their first and last rows go on."""
        have, want = maps.shape[-2], self.encoded(maps.shape[-2:])[0]
        return maps if have == want else maps[:, (torch.arange(want) - want // 2 + have // 2).clamp(0, have - 1)]
