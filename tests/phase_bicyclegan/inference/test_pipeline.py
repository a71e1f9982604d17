from functools import partial

import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import provenance, save, smooth_phase, voxels, wrap
from numpy.polynomial.legendre import legval2d
from scipy.ndimage import binary_erosion, gaussian_filter

import mrsynth
from mrsynth import MrsynthError
from mrsynth.api.demo.head import simulate_head
from phase_bicyclegan.scripts.networks import shim_basis

sample_phase = partial(mrsynth.sample_phase, precision="float32")


@pytest.fixture(scope="module")
def slab():
    return simulate_head()["t1"].slicer[:, :, 85:105]


def tissue(image):
    return binary_erosion(voxels(image) > 0.3 * voxels(image).max(), np.ones((3, 3, 1)))


def spread(first, second, where):
    """The mean angle between two phases, without their offset."""
    difference = np.exp(1j * (first - second))[where]
    return np.abs(np.angle(difference / difference.mean())).mean()


def test_the_shim_is_made_of_legendre_polynomials():
    rows, columns = np.meshgrid((2 * np.arange(5) - 4) / 8, (2 * np.arange(8) - 7) / 8, indexing="ij")
    orders = [(n, total - n) for total in (1, 2, 3) for n in range(total + 1)]
    for term, (n, m) in zip(shim_basis(torch.zeros(1, 1, 5, 8), 3), orders, strict=True):
        expected = legval2d(rows, columns, np.outer(np.eye(4)[n], np.eye(4)[m]))
        np.testing.assert_allclose(term, expected * 4 / (n + m), atol=1e-6)


def test_a_sample_follows_from_its_seed_its_number_and_the_scan(head):
    many = [voxels(image) for image in sample_phase(head["t1"], 18, seed=3)]
    inside = tissue(head["t1"])
    assert spread(voxels(sample_phase(head["t1"], np.int64(2), seed=np.int64(3))[1]), many[1], inside) < 1e-4
    others = [many[1], many[16], *(voxels(sample_phase(head[c], 1, seed=s)[0]) for c, s in [("t1", 4), ("t2", 3)])]
    assert min(spread(many[0], other, inside) for other in others) > 0.3


def test_scale_type_and_axis_order_do_not_matter(head):
    orientation = np.array([[2, -1], [0, 1], [1, -1]])
    integers = nib.Nifti1Image(np.rint(300 * voxels(head["t1"])).astype(np.uint16), head["t1"].affine)
    made = nib.as_closest_canonical(sample_phase(integers.as_reoriented(orientation), 1)[0])
    assert np.abs(wrap(voxels(made) - voxels(sample_phase(head["t1"], 1)[0])))[tissue(head["t1"])].mean() < 0.01


@pytest.mark.parametrize("shape", [(33, 47, 3), (301, 64, 2), (9, 5, 4), (50, 51, 1), (50, 51), (2, 2, 2)])
def test_any_matrix_works(shape):
    (phase,) = sample_phase(nib.Nifti1Image(np.random.default_rng(0).random(shape, np.float32), np.eye(4)), 1)
    assert phase.shape == shape
    assert phase.get_data_dtype() == np.float32
    assert 0 < np.abs(voxels(phase)).max() <= np.float32(np.pi)


def test_slices_fit_together_wraps_are_whole_turns_and_air_is_noise(slab):
    inside = tissue(slab)
    for image in sample_phase(slab, 3):
        phase = voxels(image)
        down, right, across = (wrap(np.roll(phase, -1, axis) - phase) for axis in range(3))
        assert np.median(np.abs(across[..., :-1][inside[..., :-1]])) < 1.5 * np.median(np.abs(down[inside]))
        loops = down + np.roll(right, -1, 0) - np.roll(down, -1, 1) - right
        assert np.mean(np.abs(loops[inside]) > np.pi) < 1e-3
        assert np.abs(down[voxels(slab) == 0]).mean() == pytest.approx(np.pi / 2, abs=0.03)


def test_there_is_no_checkerboard():
    """At the model's own matrix and without noise, steps from even and from odd pixels are alike."""
    blobs = gaussian_filter(np.random.default_rng(0).standard_normal((128, 128, 4)), (6, 6, 0))
    phase = voxels(sample_phase(nib.Nifti1Image(1 + 0.4 * np.tanh(40 * blobs), np.diag([3, 3, 6, 1])), 1)[0])
    for axis in (0, 1):
        steps = np.moveaxis(wrap(np.diff(phase, axis=axis)), axis, 0)[9:-9]
        assert abs(steps[:-1:2].mean() - steps[1::2].mean()) < 0.1 * np.abs(steps).mean()


def test_the_encoded_sample_is_nearer_to_its_phase_than_random_ones_in_any_unit(slab):
    (truth,) = sample_phase(slab, 1, seed=9)
    encoded, *others = sample_phase(slab, 4, like=truth)
    errors = [spread(voxels(image), voxels(truth), tissue(slab)) for image in (encoded, *others)]
    assert provenance(encoded)["sample"] == "encoded"
    assert errors[0] < min(errors[1:])
    (again,) = sample_phase(slab, like=nib.Nifti1Image(voxels(truth) * 4096 / np.pi, truth.affine))
    assert np.abs(wrap(voxels(again) - voxels(encoded)))[tissue(slab)].max() < 0.01


def test_phase_on_another_grid_is_refused(head):
    with pytest.raises(MrsynthError, match="not on the grid"):
        sample_phase(head["t1"], like=nib.Nifti1Image(smooth_phase(head["t1"].shape), np.eye(4)))


def test_the_field_is_linear_in_echo_time_where_fat_is_in_phase(head):
    period = 1000 / (3.4 * 42.577 * 3)
    early, middle, late = (voxels(sample_phase(head["t1"], 1, echo_time=n * period)[0]) for n in (1, 2, 3))
    assert np.abs(wrap(early + late - 2 * middle)).max() < 1e-3
    assert spread(early, late, tissue(head["t1"])) > 0.3
    with pytest.raises(MrsynthError, match="in ms"):
        sample_phase(head["t1"], echo_time=0.004)


def test_a_folder_gets_samples_of_its_magnitudes_alone(head, tmp_path):
    for name in ("a/x_part-mag_GRE", "a/x_part-phase_GRE", "b/t1", "b/t1_seg"):
        save(tmp_path / f"{name}.nii", voxels(head["t1"]))
    sample_phase(tmp_path, 1, out=tmp_path)
    assert sample_phase(tmp_path, 1, out=tmp_path) == []
    made = {str(path.relative_to(tmp_path)) for path in tmp_path.rglob("*.nii.gz")}
    assert made == {"a/x_part-mag_GRE_phase-0.nii.gz", "b/t1_phase-0.nii.gz"}


def test_unsigned_phase_is_not_taken_for_a_magnitude(head, tmp_path):
    with pytest.raises(MrsynthError, match="looks like phase"):
        sample_phase(save(tmp_path / "scan_ph.nii", 2048 + smooth_phase((40, 40, 3)) * 2047 / np.pi))
    assert len(sample_phase(save(tmp_path / "arterial_phase.nii", voxels(head["t1"])), 1)) == 1
