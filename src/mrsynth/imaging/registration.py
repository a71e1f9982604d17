"""Rigid registration: a quick check that two scans are aligned, and ITK's optimiser for those that are not."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from scipy.special import entr

from ..common.errors import MrsynthError
from ..io.volumes import Volume
from .geometry import bounding_box, same_grid

VOXEL = 2.0
"""Finer scans are averaged down to voxels of about so many mm."""
POINTS = 20_000
BINS = 24
NEGLIGIBLE = 0.5
"""A correction of fewer mm than this is not worth the blur of resampling."""
LEAST_GAIN, LEAST_GAIN_ON_ONE_GRID = 1.04, 1.1
"""The gain in information for which a correction within a voxel is made. Scans on one grid were mostly aligned before,
from finer data than is left."""
NUDGE, FINE_NUDGE = 3.0, 1.5
"""A nudge shifts a scan by so many mm, or turns it by so many degrees."""
LEAST_PEAK = 1.13
"""The information of a match, over its mean after each nudge. Only one person's sulci meet closely enough to lose that
much: two scans of one head reach 1.16 and more, and two people's seldom pass 1.1."""


class _Coarse:
    """A small copy of a volume, with its intensities from 0 to 1."""

    def __init__(self, volume: Volume) -> None:
        factors = np.minimum((VOXEL / volume.grid.spacing + 0.05).astype(int).clip(1), volume.grid.shape)
        pooled = F.avg_pool3d(volume.voxels.permute(2, 1, 0)[None], factors[::-1].tolist())[0].permute(2, 1, 0)
        pooled = pooled.clamp(min=0)
        scaled = (pooled / float(np.percentile(pooled[pooled > 0].numpy()[::7], 99.5))).clamp_(max=1)
        box = bounding_box(scaled > 0.1)  # Slices that are filled with zeros count as not covered.
        corner = factors * [part.start for part in box] + (factors - 1) / 2
        self.voxels = scaled[box]
        self.affine = volume.grid.affine @ nib.affines.from_matvec(np.diag(factors.astype(float)), corner)
        self.tissue = (self.voxels > 0.1).nonzero().numpy()
        self.centre = nib.affines.apply_affine(self.affine, self.tissue.mean(0))

    def at(self, points: np.ndarray, motion: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bin of the intensity at each moved point of the world, and whether the volume reaches there."""
        indices = nib.affines.apply_affine(np.linalg.solve(self.affine, motion), points)
        grid = torch.from_numpy((2 * indices + 1) / self.voxels.shape - 1).float().flip(1)
        values = F.grid_sample(self.voxels[None, None], grid[None, None, None], "bilinear", "border", False).flatten()
        return (values * (BINS - 0.001)).long().numpy(), (grid.abs().amax(1) <= 1).numpy()


class Reference:
    """The scan that others are aligned to."""

    def __init__(self, volume: Volume) -> None:
        self.grid, self.coarse = volume.grid, _Coarse(volume)
        random, tissue = np.random.default_rng(0), self.coarse.tissue
        # The jitter takes in the outline, and keeps every pose equally blurred by interpolation.
        indices = tissue[random.integers(len(tissue), size=POINTS)] + random.uniform(-1.5, 1.5, (POINTS, 3))
        indices = indices.clip(-0.49, np.subtract(self.coarse.voxels.shape, 0.51))
        self.points = nib.affines.apply_affine(self.coarse.affine, indices)
        self.bins, _ = self.coarse.at(self.points, np.eye(4))

    def aligned(self, volume: Volume) -> tuple[Volume, float]:
        """The volume with an affine that puts it on the reference, and how far that moved its tissue, in mm."""
        moving, still = _Coarse(volume), np.eye(4)
        given, *nudged = self._information(moving, still, self._nudges(FINE_NUDGE))
        if given > 0.995 * max(nudged) and self._is_match(moving, still):
            return volume, 0.0
        least_gain = LEAST_GAIN_ON_ONE_GRID if same_grid(volume.grid, self.grid) else LEAST_GAIN
        for start in (still, nib.affines.from_matvec(np.eye(3), moving.centre - self.coarse.centre)):
            motion = self._optimised(moving, start)
            if motion is not None and self._is_match(moving, motion):
                shifts = nib.affines.apply_affine(motion, self.points) - self.points
                distance = float(np.linalg.norm(shifts, axis=1).mean())
                grid = replace(volume.grid, affine=np.linalg.solve(motion, volume.grid.affine))
                gains = self._information(moving, motion, [])[0] > least_gain * given
                is_worth_it = distance > (NEGLIGIBLE if gains else VOXEL)
                return (Volume(volume.voxels, grid), distance) if is_worth_it else (volume, 0.0)
        raise MrsynthError(
            f"{volume.grid.name} could not be registered to {self.grid.name}. Check that both show the same head. "
            "Heavy noise or motion can also cause this; --no-register trusts their headers."
        )

    def _is_match(self, moving: _Coarse, motion: np.ndarray) -> bool:
        """Whether mutual information has a sharp peak at this motion. Across thick slices, a peak is flat."""
        best, *nudged = self._information(moving, motion, self._nudges(NUDGE))
        return best > 0.97 * max(nudged) and best > LEAST_PEAK * float(np.mean(nudged)) + 0.003

    def _information(self, moving: _Coarse, motion: np.ndarray, nudges: list[np.ndarray]) -> list[float]:
        """At the motion and after each nudge, in nats, over the points that both scans cover at the motion itself."""
        covered = moving.at(self.points, motion)[1]
        if covered.mean() < 0.05:
            return [0.0] * (1 + len(nudges))
        points, rows, found = self.points[covered], BINS * self.bins[covered], []
        for nudge in (np.eye(4), *nudges):
            joint = np.bincount(rows + moving.at(points, motion @ nudge)[0], minlength=BINS**2).reshape(BINS, BINS)
            shares = joint / joint.sum()
            found.append(entr(shares.sum(0)).sum() + entr(shares.sum(1)).sum() - entr(shares).sum())
        return found

    def _nudges(self, size: float) -> list[np.ndarray]:
        """Six shifts, then six turns about the centre."""
        steps, centre = size * np.vstack([np.eye(3), -np.eye(3)]), self.coarse.centre
        turns = Rotation.from_rotvec(steps, degrees=True).as_matrix()
        shifts = [nib.affines.from_matvec(np.eye(3), step) for step in steps]
        return shifts + [nib.affines.from_matvec(turn, centre - turn @ centre) for turn in turns]

    def _optimised(self, moving: _Coarse, start: np.ndarray) -> np.ndarray | None:
        """The motion from the reference's world to the other's, by Mattes mutual information; None if ITK gives up."""
        import SimpleITK as sitk

        from ..io.itk_files import to_itk

        images = [to_itk(coarse.voxels.numpy(), coarse.affine) for coarse in (self.coarse, moving)]
        transform = sitk.Euler3DTransform(self.coarse.centre.tolist(), 0, 0, 0, start[:3, 3].tolist())
        method = sitk.ImageRegistrationMethod()
        method.SetNumberOfWorkUnits(1)  # Sums in another order would give another result.
        method.SetMetricAsMattesMutualInformation(32)
        method.SetMetricSamplingStrategy(method.RANDOM)
        method.SetMetricSamplingPercentage(min(1, 2.5 * POINTS / self.coarse.voxels.numel()), seed=1)
        method.MetricUseFixedImageGradientFilterOff()
        method.MetricUseMovingImageGradientFilterOff()
        method.SetInterpolator(sitk.sitkLinear)
        method.SetOptimizerScales([55.0**2] * 3 + [1.0] * 3)  # A radian moves tissue by its distance from the centre.
        method.SetInitialTransform(transform, inPlace=True)
        try:
            for blur, step, least in ((3.0, 4.0, 0.2), (0.0, 1.0, 0.02)):
                method.SetOptimizerAsRegularStepGradientDescent(step, least, 100, 0.7, 1e-12)
                method.Execute(*(sitk.SmoothingRecursiveGaussian(image, blur) if blur else image for image in images))
        except RuntimeError:
            return None
        return nib.affines.from_matvec(np.reshape(transform.GetMatrix(), (3, 3)), transform.TransformPoint((0.0,) * 3))
