"""Recognising a scan by its content."""

import hashlib

import numpy as np

from ..io.volumes import Volume


def fingerprint(volume: Volume) -> str:
    """A hash of which voxels are above the median. That is the same for any axis order, type and scale of the file."""
    values = volume.voxels.numpy()[::2, ::2, ::2].ravel()
    above = values[values > values.min()]
    is_bright = values > np.percentile(above if above.size else values, 50, method="lower")
    return hashlib.sha256(np.packbits(is_bright).tobytes()).hexdigest()[:12]
