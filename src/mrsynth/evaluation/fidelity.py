"""Figures that describe one slice of full k-space (coil, readout, phase encoding). None depends on its scale."""

import numpy as np
import torch
from scipy.ndimage import binary_erosion, gaussian_filter
from torch import Tensor

from ..imaging.physics import TISSUE
from ..kspace.covariance import covariance_of, describe_covariance
from ..kspace.fourier import ifft2c, rss

BLUR = 3
"""The coil images are blurred by so many pixels to find their smooth phase."""


def fine_phase(coils: Tensor) -> Tensor:
    """The phase of coil images against their own blurred selves, which takes the coils' phase and the shim away."""
    blurred = torch.from_numpy(gaussian_filter(coils.numpy(), (0, BLUR, BLUR)))
    return (coils * blurred.conj()).sum(0).angle()


def singular_values(kspace: Tensor) -> Tensor:
    """The coils' singular values over the largest. They fall the faster, the more alike the coils see."""
    values = torch.linalg.eigvalsh(covariance_of(kspace.flatten(1))).flip(0).clamp(min=0).sqrt()
    return (values / values[0]).float()


def describe(kspace: Tensor) -> dict[str, float]:
    """The darkest tenth of the slice stands for air, so ghosts there count as noise."""
    coils = ifft2c(kspace / kspace.abs().max())
    image = rss(coils).numpy()
    tissue = binary_erosion(image > TISSUE * np.percentile(image, 99), iterations=2)
    if not tissue.any():
        return {}
    surroundings = gaussian_filter(image, BLUR)
    air = surroundings <= np.percentile(surroundings, 10)
    rows, columns = np.ix_(*(np.linspace(-1, 1, size, endpoint=False) for size in image.shape))
    energy = (kspace / kspace.abs().max()).abs().square().sum(0).numpy()
    noise = covariance_of(coils[:, torch.from_numpy(air)])
    figures = {
        "fine_phase": np.median(fine_phase(coils).abs().numpy()[tissue]),
        "outer_energy": energy[np.hypot(rows, columns) > 0.1].sum() / energy.sum(),
        "floor": image[air].mean() / image[tissue].mean(),
        "snr": float(image[tissue].mean()) / (noise.diagonal().real.mean() / 2).sqrt(),
    }
    return {name: float(value) for name, value in figures.items()} | describe_covariance(noise)
