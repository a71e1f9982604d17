import nibabel as nib
import numpy as np
import pytest
from helpers import moved, voxels
from nibabel.processing import resample_to_output

from mrsynth import MrsynthError
from mrsynth.cohorts.examination import Examination
from mrsynth.imaging.registration import Reference


def error(reference, name, image, true_affine, brain):
    """The mean distance over the brain between where registration puts the image and where it belongs."""
    found = Examination.read({"t1": reference, name: image}, ["ct"]).scans[name].volume.grid.affine
    points = nib.affines.apply_affine(brain["t1"].affine, np.argwhere(voxels(brain["t1"]) > 0)[::100])
    return np.linalg.norm(nib.affines.apply_affine(found @ np.linalg.inv(true_affine), points) - points, axis=1).mean()


@pytest.mark.parametrize(
    ("name", "millimetres", "degrees"), [("t2", 10, 10), ("flair", 3, 0), ("ct", 10, 10), ("t2", 400, 15)]
)
def test_a_known_motion_is_undone(whole_head, brain, name, millimetres, degrees):
    image, _ = moved(whole_head[name], 1, millimetres, degrees)
    assert error(whole_head["t1"], name, image, whole_head[name].affine, brain) < 0.7


def test_thick_slices_on_another_grid(whole_head, brain):
    thick = resample_to_output(whole_head["t2"], (1.7, 5, 1.7), order=1)
    assert error(whole_head["t1"], "t2", moved(thick)[0], thick.affine, brain) < 1


def test_scans_of_different_resolution_meet_at_their_voxel_centres(brain):
    fine = nib.Nifti1Image(
        np.kron(voxels(brain["t1"]), np.ones((2, 2, 2), np.float32)),
        brain["t1"].affine @ nib.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3),
    )
    assert error(fine, "t2", moved(brain["t2"])[0], brain["t2"].affine, brain) < 0.3


def test_a_head_that_moved_within_one_grid(brain):
    shifted = nib.Nifti1Image(np.roll(voxels(brain["t2"]), 3, 1), brain["t2"].affine)
    assert (
        error(brain["t1"], "t2", shifted, shifted.affine @ nib.affines.from_matvec(np.eye(3), [0, -3, 0]), brain) < 0.7
    )


def test_aligned_scans_never_reach_the_optimiser(brain, whole_head, monkeypatch):
    monkeypatch.delattr(Reference, "_optimised")
    for scans in (whole_head, {name: brain[name] for name in ("t1ce", "t2", "flair")}):
        assert Examination.read(scans, ["ct"]).moved == {}


def test_slices_that_are_filled_with_zeros_are_no_misalignment(brain):
    half = nib.Nifti1Image(voxels(brain["flair"]) * (np.arange(95) > 48), brain["t1"].affine)
    assert Examination.read({"t1": brain["t1"], "flair": half}, []).moved == {}
    assert Examination.read({"flair": half, "t1": brain["t1"]}, []).moved == {}


def test_a_failed_registration_is_an_error(brain):
    noise = nib.Nifti1Image(np.random.default_rng(0).random(brain["t1"].shape, np.float32), brain["t1"].affine)
    with pytest.raises(MrsynthError, match="could not be registered"):
        Examination.read({"t1": brain["t1"], "pd": noise}, [])
    assert Examination.read({"t1": brain["t1"], "pd": noise}, [], register=False).moved == {}
