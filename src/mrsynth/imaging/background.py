"""Air that is not zero: filled with a constant by a pipeline, or with full-range noise as in MP2RAGE."""

import numpy as np
import torch
from scipy import ndimage

from ..io.volumes import Volume
from .brain.finder import judge_appearance
from .intensity import is_blank, tissue_median

CORNER = 4
"""Air is sampled in each corner of the volume, in a cube of so many voxels a side."""
LEAST_SHARE = 0.1
"""A constant that fills less of a volume is not its background."""
LOUD = 0.15
"""Air whose neighbouring voxels differ by more than this share of the maximum is noise that a division has blown up."""
PLAINLY_T1 = 0.7
"""The brain finder must give T1 this probability before noisy air is taken for MP2RAGE's."""


def with_zero_air(volume: Volume, may_be_divided: bool) -> Volume:
    """It may change the voxels in place. MP2RAGE's uniform image is a T1 that was made by division."""
    voxels = volume.voxels.numpy()
    corners = voxels[np.ix_(*(np.r_[: min(CORNER, size), max(size - CORNER, 0) : size] for size in voxels.shape))]
    values, counts = np.unique(corners, return_counts=True)
    usual = values[counts.argmax()]
    if usual > 0 and counts.max() > corners.size / 2 and np.mean(is_air := voxels == usual) > LEAST_SHARE:
        if not np.any((voxels < usual) & (voxels != 0)):  # The constant was added, and zeros are later padding.
            np.subtract(voxels, usual, out=voxels, where=voxels != 0)
        else:
            voxels[is_air] = 0
    elif may_be_divided and corners.min() >= 0 and np.median(np.abs(np.diff(corners, axis=0))) > LOUD * voxels.max():
        head = Volume(volume.voxels * torch.from_numpy(ndimage.binary_fill_holes(_smooth_part(voxels))), volume.grid)
        # Phase has such air too, and is left as it is, to be refused.
        if (
            not is_blank(head)
            and judge_appearance(head, tissue_median(head, force=True)).contrasts.get("t1", 0) > PLAINLY_T1
        ):
            return head
    return volume


def _smooth_part(voxels: np.ndarray) -> np.ndarray:
    """The largest region whose neighbouring voxels are alike."""
    steps = sum(np.abs(np.diff(voxels, axis=axis, append=np.take(voxels, [-1], axis))) for axis in range(3)) / 3
    pieces, _ = ndimage.label(ndimage.uniform_filter(steps, 5) < LOUD * voxels.max())
    return pieces == 1 + np.bincount(pieces[pieces > 0], minlength=2)[1:].argmax()
