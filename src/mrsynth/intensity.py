"""What the intensities of a magnitude image mean."""

from pathlib import Path

import numpy as np

from .errors import MrsynthError
from .names import magnitude_names, stem
from .phase_units import wraps
from .volumes import Volume


def signal_values(volume: Volume) -> np.ndarray:
    """The positive voxels of an MR magnitude, after a check that it is one."""
    values = volume.voxels.numpy().ravel(order="K")
    positive = values[values > 0]
    if not positive.size or values.min() == values.max():
        raise MrsynthError(f"{volume.grid.name} is blank. Check how it was converted.")
    # Interpolation leaves a few small negative values at edges, which are harmless.
    if np.count_nonzero(values < -0.25 * positive.mean()) > 0.05 * positive.size:
        raise MrsynthError(
            f"{volume.grid.name} has many negative values, as CT, phase and z-scored images do. "
            "Give the MR magnitude as it was acquired."
        )
    if magnitude_names(stem(Path(volume.grid.name))) and wraps(volume.voxels, volume.voxels > 0):
        raise MrsynthError(f"{volume.grid.name} is named as phase, and wraps as phase does. Give its magnitude.")
    return positive
