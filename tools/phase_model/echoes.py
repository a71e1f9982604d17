"""Complex spin and gradient echoes of a map of tissue."""

from dataclasses import dataclass

import numpy as np
import torch
from anatomy import Tissue, smooth_noise
from scipy import fft

from mrsynth.imaging.physics import FAT_SHIFT, radians_per_ppm
from mrsynth.io.parameters import GRADIENT_ECHO, ScanParameters
from mrsynth.kspace.fourier import centred, fft2c, ifft2c
from phase_bicyclegan.scripts.networks import shim_basis

MATRIX = 128
#                          air  white  grey nuclei fluid muscle fat  skin  bone marrow blood
SUSCEPTIBILITY = np.array([9.4, -0.03, 0.01, 0.08, 0.00, 0.00, 0.60, 0.00, -2.0, 0.30, 0.25], np.float32)
"""In ppm, against water."""
FAT_FRACTION = np.array([0.0, 0.00, 0.00, 0.00, 0.00, 0.04, 0.92, 0.15, 0.00, 0.75, 0.00], np.float32)
WEIGHTINGS = {
    "t1": [0.0, 0.65, 0.45, 0.52, 0.14, 0.38, 1.00, 0.45, 0.04, 0.70, 0.40],
    "t2": [0.0, 0.33, 0.46, 0.36, 1.00, 0.16, 0.65, 0.25, 0.02, 0.45, 0.10],
    "pd": [0.0, 0.65, 0.80, 0.72, 0.80, 0.55, 0.90, 0.55, 0.05, 0.70, 0.45],
    "flair": [0.0, 0.55, 0.72, 0.60, 0.08, 0.30, 0.85, 0.35, 0.03, 0.55, 0.12],
}
"""Each tissue's typical brightness, which every scan varies."""


def dipole_field(susceptibility: np.ndarray) -> np.ndarray:
    """The field along the last axis, in the susceptibility's units, of a volume that repeats without end."""
    *across, along = np.ix_(*map(fft.fftfreq, susceptibility.shape[:2]), fft.rfftfreq(susceptibility.shape[2]))
    kernel = 1 / 3 - along**2 / np.maximum(across[0] ** 2 + across[1] ** 2 + along**2, 1e-12)
    kernel[0, 0, 0] = 0
    return fft.irfftn(fft.rfftn(susceptibility) * kernel.astype(np.float32), susceptibility.shape)


def shimmed_field(tissues: np.ndarray) -> np.ndarray:
    """In ppm, after a second-order shim over the soft tissue. The body is taken to go on beyond the map's ends."""
    margin = 32
    extended = np.pad(np.pad(tissues, [(0, 0), (0, 0), (margin, margin)], "edge"), [(margin, margin)] * 2 + [(0, 0)])
    field = dipole_field(SUSCEPTIBILITY[extended])[(slice(margin, -margin),) * 3]
    x, y, z = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) for size in tissues.shape))
    terms = [x**0, x, y, z, x * y, x * z, y * z, x**2 - y**2, 2 * z**2 - x**2 - y**2]
    sparse = (slice(None, None, 4),) * 3
    has_brain = (tissues == Tissue.WHITE).any()
    inside = np.isin(tissues[sparse], [Tissue.WHITE, Tissue.GREY] if has_brain else [Tissue.MUSCLE, Tissue.MARROW])
    columns = np.stack([np.broadcast_to(term, tissues.shape)[sparse][inside] for term in terms], 1)
    return field - sum(
        c * term for c, term in zip(np.linalg.lstsq(columns, field[sparse][inside])[0], terms, strict=True)
    )


@dataclass(frozen=True)
class Body:
    tissues: np.ndarray
    field: np.ndarray

    def slice(self, parameters: ScanParameters, axis: int, random: np.random.Generator) -> np.ndarray:
        """One noisy slice across `axis`, as (MATRIX, MATRIX), with a random place, contrast, shim and coil phase."""
        area = (self.tissues[::4, ::4, ::4] > 0).sum(tuple({0, 1, 2} - {axis}))
        first = min(4 * random.choice(len(area), p=area**3.0 / (area**3.0).sum()), self.tissues.shape[axis] - 5)
        slab = slice(first, first + random.integers(1, 6))
        tissues, field = (np.moveaxis(volume, axis, 0)[slab] for volume in (self.tissues, self.field))
        signal = (_brightness(tissues, random) * np.exp(1j * _phase(tissues, field, parameters, random))).mean(0)
        middle = [int(np.median(indices)) for indices in np.nonzero(tissues.any(0))]
        signal = np.roll(signal, np.clip(len(signal) // 2 - np.array(middle), -16, 16), (0, 1))
        view = 2 * round(len(signal) / 2 * random.uniform(0.78, 1.0))
        image = ifft2c(centred(fft2c(centred(torch.from_numpy(signal), (view, view))), (MATRIX, MATRIX))).numpy()
        image /= np.percentile(np.abs(image), 99) + 1e-6
        noise = np.exp(random.uniform(np.log(0.004), np.log(0.03)))
        return image + noise * (random.standard_normal(image.shape) + 1j * random.standard_normal(image.shape))


def _brightness(tissues: np.ndarray, random: np.random.Generator) -> np.ndarray:
    levels = np.array(WEIGHTINGS[random.choice(list(WEIGHTINGS))]) * random.lognormal(0, 0.15, len(Tissue))
    if random.random() < 0.15:  # fat suppression
        levels *= 1 - 0.85 * FAT_FRACTION
    shape = tissues.shape[1:]
    texture = np.where(tissues > Tissue.FLUID, 0.15, 0.04) * smooth_noise(shape, 70, random)
    brightness = levels[tissues] * np.exp(0.15 * smooth_noise(shape, 4, random) + texture)
    if (tissues == Tissue.WHITE).any() and random.random() < 0.12:  # archives hold many stripped brains
        brightness *= tissues <= Tissue.FLUID
    return brightness


def _phase(
    tissues: np.ndarray, field: np.ndarray, parameters: ScanParameters, random: np.random.Generator
) -> np.ndarray:
    """Every echo has the coils' phase, a ramp and flow. A gradient echo adds the static field and fat's shift."""
    assert parameters.field_strength is not None
    shape = tissues.shape[1:]
    basis = shim_basis(torch.zeros(1, 1, *shape), 3).numpy() / 4
    ramp = np.tensordot(random.normal(0, 2.5, 2), basis[:2], 1)
    # Conducting tissue delays the radio wave towards its middle, in proportion to the frequency.
    dome = random.uniform(0.3, 0.9) * parameters.field_strength * (basis[2] + basis[4])
    coils = np.tensordot(random.normal(0, 1.2, 7), basis[2:], 1) + 0.2 * smooth_noise(shape, 6, random)
    flow = np.select([tissues == Tissue.BLOOD, tissues == Tissue.FLUID], [1.0, 0.08]) * smooth_noise(shape, 24, random)
    if parameters.sequence == GRADIENT_ECHO:
        assert parameters.echo_time is not None
        per_ppm = radians_per_ppm(parameters.echo_time, parameters.field_strength)
        static, fat = per_ppm * (field + np.tensordot(random.normal(0, 0.2, 5), basis[:5], 1)), per_ppm * FAT_SHIFT
    else:  # an echo that is sampled a little off its centre leaves fat a little out of phase
        static, fat = 0, random.normal(0, 0.15 * parameters.field_strength)
    return ramp + dome + coils + flow + static + np.angle(1 + FAT_FRACTION * (np.exp(1j * fat) - 1))[tissues]
