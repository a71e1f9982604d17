"""How near a synthetic image is to the acquired one. Each function takes the acquired image first."""

import numpy as np
from skimage.metrics import peak_signal_noise_ratio, structural_similarity

WINDOW = 7
BINS = 64


def fitted_gain(acquired: np.ndarray, synthetic: np.ndarray) -> float:
    """The one factor that brings the synthetic values nearest to the acquired ones, by least squares."""
    return float(np.linalg.lstsq(synthetic[:, None].astype(float), acquired.astype(float), rcond=None)[0][0])


def psnr(acquired: np.ndarray, synthetic: np.ndarray, value_range: float) -> float:
    """In dB; infinite for equal images."""
    with np.errstate(divide="ignore"):
        return float(peak_signal_noise_ratio(acquired, synthetic, data_range=float(value_range)))


def ssim(acquired: np.ndarray, synthetic: np.ndarray, value_range: float) -> tuple[float, np.ndarray]:
    """The mean and the map, in a uniform window. A volume that is thinner than the window is taken slice by slice."""
    thinnest = int(np.argmin(acquired.shape))
    by_slice = thinnest if acquired.shape[thinnest] < WINDOW else None
    mean, local = structural_similarity(
        acquired, synthetic, win_size=WINDOW, data_range=value_range, channel_axis=by_slice, full=True
    )
    return float(mean), local


def histogram(values: np.ndarray, low: float, high: float) -> np.ndarray:
    """The share of the values in each bin. Those beyond the ends count in the outer bins."""
    return np.histogram(values.clip(low, high).ravel("K"), BINS, (low, high))[0] / values.size


def bhattacharyya(acquired: np.ndarray, synthetic: np.ndarray) -> float:
    """The overlap of two histograms: 1 if they are equal, 0 if they share no bin."""
    return float(np.sqrt(acquired * synthetic).sum())
