"""What the intensities of a scan mean, and when they are plainly not what the scan is called."""

from pathlib import Path

import numpy as np

from ..common.errors import MrsynthError
from ..io.names import magnitude_names, stem
from ..io.volumes import Volume
from .phase_units import stored_range, wraps

AIR = -1000.0
"""Air has this value in Hounsfield units."""
FORCE = "--force uses it all the same."


def is_blank(volume: Volume) -> bool:
    values = volume.voxels.numpy().ravel(order="K")
    return bool(values.max() <= max(values.min(), 0))


def is_mask(volume: Volume) -> bool:
    values = volume.voxels.numpy().ravel(order="K")
    return len(np.unique(volume.sample(2**18))) <= 2 and bool(np.isin(values, [values.min(), values.max()]).all())


def signal_values(volume: Volume, force: bool = False) -> np.ndarray:
    """The positive voxels of an MR magnitude, after a check that it is one."""
    values = volume.voxels.numpy().ravel(order="K")
    positive = values[values > 0]
    if not positive.size or (not force and is_blank(volume)):
        raise MrsynthError(f"{volume.grid.name} is blank. Check how it was converted.")
    if not force and (looks := _impostor(volume, volume.sample(2**20))):
        raise MrsynthError(f"{volume.grid.name} looks like {looks}. Give the MR magnitude as acquired; {FORCE}")
    return positive


def tissue_median(volume: Volume, force: bool = False) -> float:
    """The unit of MR intensity: the median of the voxels above a tenth of the 99th percentile."""
    return median_of_tissue(signal_values(volume, force))


def median_of_tissue(positive: np.ndarray) -> float:
    """`tissue_median` of some positive values, which it reorders."""
    least = 0.1 * np.percentile(positive, 99, overwrite_input=True)
    return float(np.median(positive[positive > least], overwrite_input=True))


def check_hounsfield(volume: Volume) -> None:
    if volume.voxels.min() > AIR / 2:
        raise MrsynthError(f"{volume.grid.name} has no air near -1000, so it looks like MR. Give CT in HU; {FORCE}")


def _impostor(volume: Volume, values: np.ndarray) -> str:
    """What a volume is instead of a magnitude, from a sample of its values; or nothing."""
    low, high, bright = float(values.min()), float(values.max()), values[values > 0]
    if not bright.size:
        return ""
    # Interpolation leaves a few small negative values at edges, which are harmless.
    negative = np.count_nonzero(values < -0.25 * bright.mean()) > 0.05 * bright.size
    if negative or stored_range(low, high) or magnitude_names(stem(Path(volume.grid.name))):
        unclipped = (volume.voxels > low) & (volume.voxels < high) & (volume.voxels != 0)
        if wraps(volume.voxels, unclipped, least=8 if negative else max(8, volume.voxels.numel() // 2000)):
            return "phase: it wraps"
    body = values[values > AIR / 2]
    is_hounsfield = low < 0.9 * AIR and body.size and np.mean(np.abs(body) < 130) > 0.5
    # Some converters drop the intercept, which leaves air at zero, brain near 1045 and bone far above.
    body = values[values > 500]
    if is_hounsfield or (high > 1800 and np.mean(np.abs(body - 1045) < 35) > 0.4 and np.mean(body > 1400) > 0.03):
        return "CT: most of it is near water, in air"
    return "CT, phase or z-scores: it has many negative values" if negative else ""
