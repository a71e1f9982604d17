"""The multi-coil signal model."""

import torch
from torch import Tensor

IMAGE, COIL = (-2, -1), -3


def fft2c(image: Tensor) -> Tensor:
    """The centred, orthonormal Fourier transform of the last two axes."""
    return torch.fft.fftshift(torch.fft.fft2(torch.fft.ifftshift(image, IMAGE), norm="ortho"), IMAGE)


def ifft2c(kspace: Tensor) -> Tensor:
    return torch.fft.fftshift(torch.fft.ifft2(torch.fft.ifftshift(kspace, IMAGE), norm="ortho"), IMAGE)


def rss(coils: Tensor) -> Tensor:
    """The root sum of squares of complex coil images or maps."""
    return (coils.real**2 + coils.imag**2).sum(COIL).sqrt()


def encode(image: Tensor, maps: Tensor) -> Tensor:
    """Each coil's k-space of a complex image."""
    return fft2c(maps * image.unsqueeze(COIL))


def combine(kspace: Tensor, maps: Tensor) -> Tensor:
    """The adjoint of `encode`, which is also its inverse for maps whose `rss` is one."""
    return (maps.conj() * ifft2c(kspace)).sum(COIL)


def with_noise(kspace: Tensor, level: float, generator: torch.Generator) -> Tensor:
    """Add white noise whose real and imaginary parts each have the standard deviation `level`."""
    if not level:
        return kspace
    return kspace + torch.view_as_complex(torch.randn(*kspace.shape, 2, generator=generator).mul_(level))
