"""One synthetic volume against the acquired one. Each figure comes with its mask, its range and its gain."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch

from mrsynth.common.errors import MrsynthError
from mrsynth.evaluation import metrics
from mrsynth.evaluation.tables import Row
from mrsynth.imaging.geometry import bounding_box

from . import trust

HOUNSFIELD = (-1024.0, 3071.0)
"""CT is clipped to this range, since scanners pad it with lower values."""
ENHANCED, PLAIN = 1.3, 1.15
"""A voxel is enhanced above the first and plain below the second, in medians of the acquired healthy brain."""


@dataclass(frozen=True)
class Region:
    description: str
    voxels: np.ndarray


@dataclass(frozen=True)
class Comparison:
    """Both volumes lie on one grid, with CT in HU. `regions` holds "brain", and `labels` mark lesions, if any.

    `spacing` is in mm, and `sd` is the standard deviation of `unscaled`, if it has one.
    """

    acquired: np.ndarray
    unscaled: np.ndarray
    regions: dict[str, Region]
    labels: np.ndarray | None
    is_ct: bool
    spacing: np.ndarray
    sd: np.ndarray | None = None

    @property
    def millilitres(self) -> float:
        """The volume of a voxel."""
        return float(self.spacing.prod()) / 1000

    @property
    def brain(self) -> np.ndarray:
        return self.regions["brain"].voxels

    @cached_property
    def gain(self) -> float:
        """MR has no unit, so it gets one factor, fitted in the brain. CT gets none."""
        if not self.brain.any():
            raise MrsynthError("The brain's mask is empty where the prediction lies. Check both grids.")
        return 1.0 if self.is_ct else metrics.fitted_gain(self.acquired[self.brain], self.unscaled[self.brain])

    @cached_property
    def synthetic(self) -> np.ndarray:
        return self.unscaled * np.float32(self.gain)

    @cached_property
    def peak(self) -> float:
        """The range of every region but the whole volume."""
        return np.ptp(HOUNSFIELD) if self.is_ct else float(np.percentile(self.acquired[self.brain], 99.5))

    def histograms(self, inside: Any, value_range: float) -> list[np.ndarray]:
        ends = HOUNSFIELD if self.is_ct else (0, 1.25 * value_range)
        return [metrics.histogram(image[inside], *ends) for image in (self.acquired, self.synthetic)]

    def rows(self) -> list[Row]:
        """One for the whole volume, and one for each region."""
        synthetic, top = self.synthetic, self.peak if self.is_ct else float(self.acquired.max())
        rows = [self._row("volume", "every voxel", ..., top, metrics.ssim(self.acquired, synthetic, top)[0])]
        covered = torch.from_numpy(np.any([region.voxels for region in self.regions.values()], 0))
        box = bounding_box(covered, metrics.WINDOW)
        _, similarity = metrics.ssim(self.acquired[box], synthetic[box], self.peak)
        for name, region in self.regions.items():
            if region.voxels.any():
                rows.append(
                    self._row(
                        name, region.description, region.voxels, self.peak, float(similarity[region.voxels[box]].mean())
                    )
                )
        return rows

    def trust(self) -> Row:
        """Sharpness, lesions and the uncertainty, as far as each applies. A thin slab has no deep part to judge."""
        box = bounding_box(torch.from_numpy(self.brain), 4)
        acquired, synthetic, brain = self.acquired[box], self.synthetic[box], self.brain[box]
        deep, row = trust.deep_part(brain, self.spacing), Row()
        if deep.any():
            row["sharpness"] = trust.sharpness(acquired, synthetic, deep, self.spacing)
        if not self.is_ct:
            median, healthy = float(np.median(acquired[brain])), deep
            if self.labels is not None:
                lesions = self.labels[box] > 0
                row |= trust.lesion_fates(acquired, synthetic, lesions, median, self.spacing)
                healthy = deep & ~trust.grown(lesions, trust.LESION_MARGIN, self.spacing)
            if deep.any():
                row["invented_ml"] = self.millilitres * trust.invented(acquired, synthetic, healthy, median)
        if self.sd is not None:
            error, sd = synthetic - acquired, self.gain * self.sd[box]
            row["coverage"] = trust.coverage(error[brain], sd[brain])
            if deep.any():
                row["ranking"] = trust.ranking(error[deep], sd[deep])
        return row

    def enhancement(self) -> Row:
        """What a synthetic T1ce missed and invented, in ml. Without labels, nothing can be called missed."""
        labels = np.zeros(self.brain.shape) if self.labels is None else self.labels
        healthy = self.acquired[self.brain & (labels == 0)]
        median = np.median(healthy if healthy.size else self.acquired[self.brain])
        enhancing = labels == (3 if (labels == 3).any() else 4)  # It was 4 until 2021, and 4 is the cavity in 2024.
        shown = self.synthetic > ENHANCED * median
        invented = shown & self.brain & ~enhancing & (self.acquired < PLAIN * median)
        found: Row = {"invented_enhancement_ml": self.millilitres * int(invented.sum())}
        if self.labels is None:
            return found
        visible = enhancing & (self.acquired > ENHANCED * median)
        seen, missed = int(visible.sum()), int((visible & ~shown).sum())
        share = missed / seen if seen else None
        return {
            "enhancing_ml": self.millilitres * seen,
            "missed_ml": self.millilitres * missed,
            "missed": share,
        } | found

    def _row(self, name: str, mask: str, inside: Any, value_range: float, ssim: float) -> Row:
        acquired, synthetic = self.acquired[inside], self.synthetic[inside]
        unit = 1 if self.is_ct else 100 / value_range
        rule = "maximum of the acquired" if name == "volume" else "99.5th percentile of the acquired brain"
        return {
            "region": name,
            "mae": unit * float(np.abs(synthetic - acquired).mean(dtype=float)),
            "psnr": metrics.psnr(acquired, synthetic, value_range),
            "ssim": ssim,
            "bhattacharyya": metrics.bhattacharyya(*self.histograms(inside, value_range)),
            "bias": unit * float(synthetic.mean(dtype=float) - acquired.mean(dtype=float)),
            "unit": "HU" if self.is_ct else "% of range",
            "mask": mask,
            "voxels": acquired.size,
            "range": float(value_range),
            "range_rule": "from -1024 to 3071 HU" if self.is_ct else rule,
            "gain": None if self.is_ct else self.gain,
        }
