"""Volumes to cut training slices from: brains, real heads, and label maps of heads."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage
from torch import Tensor

from mrsynth.imaging.brain.network import PIXEL
from mrsynth.imaging.geometry import bounding_box
from mrsynth.imaging.intensity import tissue_median
from mrsynth.io.volumes import Volume, read_volume

MARGIN = 12
"""In pixels. It leaves room for a scalp around a brain."""
FLUID_AROUND_BRAIN, FIRST_OUTER_LABEL = 24, 200


@dataclass(frozen=True)
class Outline:
    """`distance` is that outside the brain. It, and the brain's `centre` and `radii`, are in mm."""

    distance: Tensor
    centre: np.ndarray
    radii: np.ndarray

    @classmethod
    def of(cls, brain: Tensor) -> Self:
        inside = ndimage.binary_fill_holes(brain.numpy())
        distance = PIXEL * (ndimage.distance_transform_edt(~inside) - ndimage.distance_transform_edt(inside))
        ends = PIXEL * np.array([(part.start, part.stop) for part in bounding_box(torch.from_numpy(inside))])
        smooth = torch.from_numpy(ndimage.gaussian_filter(distance, 0.7)).float()
        return cls(smooth, ends.mean(1), np.ptp(ends, axis=1) / 2)


@dataclass(frozen=True)
class Anatomy:
    """Without a `contrast`, the image is a label map whose labels are numbered from 0, which is air."""

    image: Tensor
    outline: Outline
    contrast: str | None

    @classmethod
    def of_brains(cls, scans: dict[str, Volume]) -> list[Self]:
        """One subject's scans, without the skull and on one grid."""
        first = next(iter(scans.values()))
        brain = _coarse(Volume((first.voxels > 0).float(), first.grid)) > 0.5
        box = bounding_box(brain, MARGIN)
        outline = Outline.of(brain[box])
        return [cls(_coarse(scan)[box] / tissue_median(scan), outline, name) for name, scan in scans.items()]

    @classmethod
    def of_head(cls, head: Volume, brain: Tensor, contrast: str) -> Self:
        outline = Outline.of(_coarse(Volume(brain.float(), head.grid)) > 0.5)
        return cls(_coarse(head) / tissue_median(head), outline, contrast)

    @classmethod
    def of_labels(cls, path: Path) -> Self:
        """The brain takes in the fluid that lies near it, which leaves out the spinal canal."""
        step = round(PIXEL)
        labels = np.pad(read_volume(path).voxels.numpy()[::step, ::step, ::step], MARGIN)
        tissue = (labels > 0) & (labels < FIRST_OUTER_LABEL) & (labels != FLUID_AROUND_BRAIN)
        brain = tissue | ((labels == FLUID_AROUND_BRAIN) & (ndimage.distance_transform_edt(~tissue) < 4))
        numbered = np.unique(np.where((labels > 40) & (labels < 43), labels - 39, labels), return_inverse=True)[1]
        outline = Outline.of(torch.from_numpy(ndimage.gaussian_filter(brain.astype(float), 1) > 0.5))
        return cls(torch.from_numpy(numbered.reshape(labels.shape)).float(), outline, None)

    def at(self, points: Tensor) -> tuple[Tensor, Tensor]:
        """The image and the distance outside the brain, at (rows, columns, 3) positions in radii from its centre."""
        millimetres = points * torch.tensor(self.outline.radii).float() + torch.tensor(self.outline.centre).float()
        grid = (2 * millimetres / (PIXEL * torch.tensor(self.image.shape)) - 1).flip(-1)[None, None]
        image, distance = (
            F.grid_sample(volume[None, None], grid, mode, "border", False)[0, 0, 0]
            for volume, mode in (
                (self.image, "bilinear" if self.contrast else "nearest"),
                (self.outline.distance, "bilinear"),
            )
        )
        return image, distance


def _coarse(volume: Volume) -> Tensor:
    """At the finder's pixel size, with a margin. Finer voxels are averaged, and thicker slices interpolated."""
    shape = np.rint(volume.grid.spacing * volume.grid.shape / PIXEL).astype(int)
    pooled = F.adaptive_avg_pool3d(
        volume.voxels.permute(2, 1, 0)[None], np.minimum(shape, volume.grid.shape)[::-1].tolist()
    )
    return F.pad(F.interpolate(pooled.permute(0, 3, 2, 1)[None], shape.tolist(), mode="trilinear")[0, 0], [MARGIN] * 6)
