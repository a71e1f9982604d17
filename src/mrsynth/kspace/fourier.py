"""The multi-coil signal model."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

IMAGE, COIL = (-2, -1), -3


def fft2c(image: Tensor) -> Tensor:
    """The centred, orthonormal Fourier transform of the last two axes."""
    return torch.fft.fftshift(torch.fft.fft2(torch.fft.ifftshift(image, IMAGE), norm="ortho"), IMAGE)


def ifft2c(kspace: Tensor) -> Tensor:
    return torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(kspace, IMAGE), norm="ortho"), IMAGE)


def centred(values: Tensor, shape: Sequence[int]) -> Tensor:
    """Crop or zero-pad the last two axes to `shape`, about the sample that the centred transform takes as zero."""
    if values.shape[-2:] == tuple(shape):
        return values
    margins = []
    for have, want in zip(values.shape[:-3:-1], shape[::-1], strict=True):
        before = want // 2 - have // 2
        margins += [before, want - have - before]
    return F.pad(values, margins)


def cropped_readout(kspace: Tensor, size: int, start: int | None = None) -> Tensor:
    """The k-space of `size` rows of the image, from `start` or about its middle. Empty lines stay empty."""
    if size == kspace.shape[-2]:
        return kspace
    rows = torch.fft.fftshift(torch.fft.ifft(torch.fft.ifftshift(kspace, -2), dim=-2, norm="ortho"), -2)
    rows = rows.narrow(-2, kspace.shape[-2] // 2 - size // 2 if start is None else start, size)
    return torch.fft.fftshift(torch.fft.fft(torch.fft.ifftshift(rows, -2), dim=-2, norm="ortho"), -2)


def rss(coils: Tensor) -> Tensor:
    """The root sum of squares of complex coil images or maps."""
    return (coils.real**2 + coils.imag**2).sum(COIL).sqrt()


def encode(image: Tensor, maps: Tensor) -> Tensor:
    """Each coil's k-space of a complex image."""
    return fft2c(maps * image.unsqueeze(COIL))


def combine(kspace: Tensor, maps: Tensor) -> Tensor:
    """The adjoint of `encode`, which is also its inverse for maps whose `rss` is one."""
    return (maps.conj() * ifft2c(kspace)).sum(COIL)
