"""The noise of a receive array: unequal, correlated between coils, and white across k-space."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ..nn.arithmetic import root
from .fourier import encode, fft2c, ifft2c


@dataclass(frozen=True)
class CoilNoise:
    """`level` is the root mean square, over coils, of the real part's standard deviation.

    `covariance` (coil, coil) has a mean variance of one. Without it, coils are equal and independent.
    `own` is the part of `level` that an image's magnitude has already, wherever it has signal.
    """

    level: float
    covariance: Tensor | None = None
    own: float = 0.0

    def draw(self, shape: tuple[int, ...], generator: torch.Generator) -> Tensor:
        """Complex noise (coil, ...)."""
        white = torch.view_as_complex(torch.randn(*shape, 2, generator=generator).mul_(self.level))
        if self.covariance is None:
            return white
        variances, modes = torch.linalg.eigh(self.covariance.to(torch.cdouble))
        mixing = (modes * variances.clamp(min=0).sqrt()) @ modes.mH
        return (mixing.cfloat() @ white.flatten(1)).view(shape)

    def added(self, image: Tensor, maps: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """An image's noisy k-space and coil images, both (coil, readout, phase encoding).

        A magnitude keeps only the one component of the coils' noise that is parallel to the signal. So that
        component of the new noise is reduced by what the image brings, and all the others are added in full.
        """
        if not self.own:
            kspace = encode(image, maps)
            kspace = kspace + self.draw(maps.shape, generator) if self.level else kspace
            return kspace, ifft2c(kspace)
        noise, direction = self.draw(maps.shape, generator), image.sgn()
        brought = image.abs().clamp_(max=self.own) / self.level
        surplus = 1 - root(1 - brought.square_())
        parallel = ((maps.conj() * noise).sum(0) * direction.conj()).real
        coil_images = noise.addcmul_(maps, image - direction * (surplus * parallel))
        return fft2c(coil_images), coil_images
