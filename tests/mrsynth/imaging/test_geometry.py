import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import oblique_affine
from scipy.ndimage import affine_transform

from mrsynth.imaging.geometry import PLANES, Slicing, bounding_box, resample
from mrsynth.io.volumes import read_volume
from mrsynth.nn.batching import PIXELS_PER_BATCH


def ramp(shape, affine):
    """A volume whose values are linear in world position, which linear interpolation keeps exactly."""
    world = nib.affines.apply_affine(affine, np.moveaxis(np.indices(shape), 0, -1))
    return read_volume(nib.Nifti1Image((500 + world @ [1, 2, 3]).astype(np.float32), affine))


@pytest.mark.parametrize(
    ("spacing", "shape", "plane"),
    [
        ((1, 1, 1), (4, 4, 4), "axial"),
        ((1.01, 1, 1), (4, 4, 4), "axial"),
        ((5, 1, 1), (4, 4, 4), "sagittal"),
        ((1, 3, 1), (4, 4, 4), "coronal"),
        ((1, 1, 1), (4, 1, 4), "coronal"),
    ],
)
def test_slices_lie_across_the_thickest_axis_or_are_axial(spacing, shape, plane):
    assert PLANES[Slicing.of(ramp(shape, np.diag([*spacing, 1])).grid).axis] == plane


@pytest.mark.parametrize("plane", PLANES)
def test_unstacking_undoes_stacking(plane):
    volume = ramp((3, 4, 5), oblique_affine([1, 2, 3]))
    slicing = Slicing.of(volume.grid, plane)
    assert slicing.stack(volume.voxels).shape == tuple(slicing.shape)
    assert torch.equal(slicing.unstack(slicing.stack(volume.voxels)).voxels, volume.voxels)


def test_resampling_keeps_each_value_at_its_place_in_the_world():
    large = ramp((60, 61, 62), nib.affines.from_matvec(np.diag([2, 2, 2]), [-50, -80, -30]))
    small = ramp((7, 8, 9), oblique_affine([1, 1.5, 3]))
    np.testing.assert_allclose(resample(large, small.grid), small.voxels, atol=1e-2)


@pytest.mark.parametrize(("mode", "order"), [("bilinear", 1), ("nearest", 0)])
def test_resampling_agrees_with_scipy_in_slabs_of_any_size(monkeypatch, mode, order):
    monkeypatch.setitem(PIXELS_PER_BATCH, "cpu", 70)
    noise = np.random.default_rng(0).random((30, 31, 32), np.float32)
    large = read_volume(nib.Nifti1Image(noise, nib.affines.from_matvec(2 * np.eye(3), [-20.3, -50.1, 9.7])))
    grid = ramp((7, 8, 9), oblique_affine([1, 1.5, 3])).grid
    expected = affine_transform(noise, np.linalg.solve(large.grid.affine, grid.affine), 0, grid.shape, order=order)
    np.testing.assert_allclose(resample(large, grid, mode), expected, atol=1e-4)


def test_resampling_leaves_zeros_where_a_volume_does_not_reach():
    short, long = ramp((5, 5, 4), np.eye(4)), ramp((5, 5, 9), np.eye(4))
    resampled = resample(short, long.grid)
    np.testing.assert_allclose(resampled[..., :4], short.voxels, rtol=1e-5)
    assert not resampled[..., 4:].any()


def test_the_bounding_box_is_tight():
    mask = torch.zeros(5, 6, 7, dtype=torch.bool)
    mask[1, 5, 2] = mask[3, 4, 2] = True
    assert bounding_box(mask) == np.s_[1:4, 4:6, 2:3]
