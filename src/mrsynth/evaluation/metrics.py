"""How near a synthetic image is to the acquired one. Each function takes the acquired image first."""

import numpy as np
import torch
from skimage.metrics import peak_signal_noise_ratio, structural_similarity
from skimage.util import crop

from ..imaging.geometry import bounding_box

WINDOW = 7
BINS = 64
SLAB = 64


def fitted_gain(acquired: np.ndarray, synthetic: np.ndarray) -> float:
    """The one factor that brings the synthetic values nearest to the acquired ones, by least squares."""
    return float(np.linalg.lstsq(synthetic[:, None].astype(float), acquired.astype(float), rcond=None)[0][0])


def psnr(acquired: np.ndarray, synthetic: np.ndarray, value_range: float) -> float:
    """The result is in dB, and is infinite for equal images."""
    with np.errstate(divide="ignore"):
        return float(peak_signal_noise_ratio(acquired, synthetic, data_range=float(value_range)))


def ssim(acquired: np.ndarray, synthetic: np.ndarray, value_range: float) -> tuple[float, np.ndarray]:
    """The mean and the map, in a uniform window. A volume that is thinner than the window is taken slice by slice."""
    thinnest = int(np.argmin(acquired.shape))
    options = {"win_size": WINDOW, "data_range": value_range, "full": True}
    if acquired.shape[thinnest] < WINDOW:
        mean, local = structural_similarity(acquired, synthetic, channel_axis=thinnest, **options)
        return float(mean), local
    # Where both show only one and the same background, the map is 1.
    local, differs = np.ones_like(acquired), (acquired != acquired.flat[0]) | (synthetic != acquired.flat[0])
    if differs.any():
        box = bounding_box(torch.from_numpy(differs), WINDOW)
        first, second, inner = acquired[box].T, synthetic[box].T, local[box].T
        for start in range(0, len(inner), SLAB):  # scikit-image holds a dozen copies of what it is given.
            low = max(start - WINDOW, 0)
            _, part = structural_similarity(*(x[low : start + SLAB + WINDOW] for x in (first, second)), **options)
            inner[start : start + SLAB] = part[start - low :][:SLAB]
    return float(crop(local, WINDOW // 2).mean(dtype=float)), local


def histogram(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The share of the values in each bin. Those beyond the ends count in the outer bins."""
    return np.histogram(values.clip(low, high).ravel("K"), BINS, (low, high))[0] / values.size


def bhattacharyya(acquired: np.ndarray, synthetic: np.ndarray) -> float:
    """The overlap of two histograms: 1 if they are equal, 0 if they share no bin."""
    return float(np.sqrt(acquired * synthetic).sum())
