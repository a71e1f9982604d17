"""Maps of tissue at 1 mm, with the main field along the last axis: heads from label maps, and drawn knees."""

from enum import IntEnum
from pathlib import Path

import nibabel as nib
import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage


class Tissue(IntEnum):
    AIR = 0
    WHITE = 1
    GREY = 2
    NUCLEI = 3
    FLUID = 4
    MUSCLE = 5
    FAT = 6
    SKIN = 7
    BONE = 8
    MARROW = 9
    BLOOD = 10


LABELS = {
    Tissue.WHITE: (2, 41, 7, 46, 16, 28, 60, 85, 512),
    Tissue.NUCLEI: (11, 12, 13, 50, 51, 52),
    Tissue.FLUID: (4, 5, 14, 15, 24, 43, 44, 72, 506),
    Tissue.MUSCLE: (507, 508, 509, 530),
    Tissue.SKIN: (511,),
    Tissue.BONE: (515,),
    Tissue.MARROW: (516,),
    Tissue.BLOOD: (502, 514),
    Tissue.AIR: (0,),
}
"""Of SynthSeg's whole-head maps. Every other label is grey matter."""


def smooth_noise(shape: tuple[int, ...], knots: int, random: np.random.Generator) -> np.ndarray:
    """About standard normal, and varying over `knots` points along each axis."""
    coarse = torch.from_numpy(random.standard_normal((1, 1, *[knots] * len(shape)), np.float32))
    return F.interpolate(coarse, shape, mode="bicubic" if len(shape) == 2 else "trilinear")[0, 0].numpy()


def head(path: Path, random: np.random.Generator) -> np.ndarray:
    """The label maps do not tell fat from muscle, so fat is put under the skin and in patches between muscles."""
    labels = np.asarray(nib.as_closest_canonical(nib.load(path)).dataobj).astype(int)
    table = np.full(max(labels.max() + 1, 600), Tissue.GREY, np.uint8)
    for tissue, numbers in LABELS.items():
        table[list(numbers)] = tissue
    tissues = table[labels]
    under_skin = ndimage.maximum_filter(tissues == Tissue.SKIN, 7)
    tissues[(labels == 507) & (under_skin | (smooth_noise(labels.shape, 40, random) > 0.35))] = Tissue.FAT
    return tissues


def knee(random: np.random.Generator, size: int = 192) -> np.ndarray:
    """A warped limb: skin, fat, muscles with fat between them, vessels, and two bones that widen into a joint."""
    shape = (size,) * 3
    axes = np.ix_(*[np.arange(size, dtype=np.float32) - size / 2] * 3)
    x, y, z = (axis + 5 * smooth_noise(shape, 5, random) + smooth_noise(shape, 16, random) for axis in axes)
    depth = random.uniform(52, 68) + 0.06 * z - np.hypot(x * random.uniform(0.9, 1.1), y)
    width = 14 + 22 * np.exp(-((z / 38) ** 2))
    in_bone = np.minimum(width - np.hypot(x, 1.25 * (y - 12)), np.abs(z + 6 * np.cos(x / 7) * np.cos(y / 25)) - 3)
    layers = {
        Tissue.SKIN: depth > 0,
        Tissue.FAT: depth > 1.5,
        Tissue.MUSCLE: (depth > random.uniform(5, 16)) & (np.abs(smooth_noise(shape, 9, random)) > 0.12) & (y < 25),
        Tissue.BLOOD: np.hypot(np.abs(x) - 5, y + 30) < 3,
        Tissue.FLUID: (in_bone > -3.5) & (np.abs(z) < 20),
        Tissue.GREY: (in_bone > -2.3) & (np.abs(z) < 20),  # cartilage, which has about its signal
        Tissue.BONE: in_bone > 0,
        Tissue.MARROW: in_bone > 1 + np.abs(z) / 30,
    }
    return np.select(list(layers.values())[::-1], list(layers)[::-1]).astype(np.uint8)
