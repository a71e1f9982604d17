import shutil

import nibabel as nib
import numpy as np
import pytest
from helpers import command_line, provenance, save, smooth_phase, voxels

import mrsynth
from mrsynth import MrsynthError
from mrsynth.cohorts.examination import Examination


@pytest.fixture(scope="module")
def impostors(brain, whole_head):
    phase = smooth_phase(brain["t1"].shape) + np.random.default_rng(0).uniform(-4, 4, brain["t1"].shape) * (
        voxels(brain["t1"]) == 0
    )
    phase = np.angle(np.exp(1j * phase))
    values = {
        "t2": voxels(brain["t2"]),
        "t2 with its skull": voxels(whole_head["t2"]),
        "t1": voxels(brain["t1"]),
        "ct": voxels(whole_head["ct"]),
        "unsigned ct": (voxels(whole_head["ct"]) + 1024).clip(0),
        "phase": phase,
        "unsigned phase": np.rint((phase / np.pi + 1) * 2047.5),
        "blank": np.zeros(phase.shape),
    }
    return {name: nib.Nifti1Image(array.astype(np.float32), brain["t1"].affine) for name, array in values.items()}


@pytest.mark.parametrize(
    ("scan", "called", "message"),
    [
        ("t2", "t1ce", "given as t1ce, but looks like t2"),
        ("t2 with its skull", "flair", "given as flair, but looks like t2"),
        ("t1", "t2", "given as t2, but looks like t1"),
        ("ct", "t1", "looks like CT: "),
        ("unsigned ct", "t1", "looks like CT: "),
        ("t1", "ct", "looks like MR"),
        ("phase", "t1", "looks like phase"),
        ("unsigned phase", "t1", "looks like phase"),
    ],
)
def test_what_is_plainly_something_else_is_refused_unless_forced(impostors, scan, called, message):
    with pytest.raises(MrsynthError, match=f"{message}.*--force"):
        Examination.read({called: impostors[scan]}, ["ct"])
    assert list(Examination.read({called: impostors[scan]}, ["ct"], force=True).scans) == [called]


def test_force_reaches_both_models(impostors):
    assert mrsynth.synthesize_contrast({"t1ce": impostors["t2"]}, "flair", force=True).get_fdata().any()
    assert mrsynth.sample_phase(impostors["ct"], 1, force=True)[0].get_fdata().any()


def test_a_blank_source_that_is_forced_counts_as_missing(impostors):
    scans = {"flair": impostors["blank"], "t1": impostors["t1"]}
    with pytest.raises(MrsynthError, match="is blank"):
        mrsynth.synthesize_contrast(scans, "t2")
    assert provenance(mrsynth.synthesize_contrast(scans, "t2", force=True))["sources"] == ["t1"]


def test_one_image_cannot_be_two_contrasts(brain):
    brighter = nib.Nifti1Image(3 * voxels(brain["t1"]), brain["t1"].affine)
    with pytest.raises(MrsynthError, match="is the same image as the t1"):
        Examination.read({"t1": brain["t1"], "t1ce": brighter}, [])


def test_a_phantom_is_neither_refused_nor_stripped():
    radius = np.linalg.norm((np.indices((80, 96, 40)).T - [40, 48, 20]) / [34, 42, 18], axis=-1).T
    for rings in ([1, 2, 3], [3, 1, 2], [2, 3, 1]):
        values = np.select([radius < 0.3, radius < 0.7, radius < 1], rings).astype(np.float32)
        for name in ("t1", "t2", "flair"):
            assert not Examination.read({name: nib.Nifti1Image(values, np.diag([2, 2, 3, 1]))}, []).has_skull


def test_check_lists_subjects_grids_and_every_problem(data, head, tmp_path):
    folder = shutil.copytree(data["contrast"], tmp_path / "data")
    shutil.copytree(data["phase"] / "val", folder / "val/phase")
    assert not [problem for finding in mrsynth.check(folder) for problem in finding.problems]

    (folder / "train/sub-a/sub-a_t1.nii.gz").write_text("not a scan")
    save(folder / "train/sub-a/sub-a_flair.nii.gz", np.zeros((9, 9, 9)))
    save(folder / "val/phase/sub-c/sub-c_part-phase_GRE.nii.gz", smooth_phase((9, 9, 9)))
    for copy in ("test/x/t2.nii.gz", "test/sub-b/t2.nii.gz"):
        (folder / copy).parent.mkdir(parents=True)
        shutil.copy(folder / "train/sub-b/sub-b_t2.nii.gz", folder / copy)
    result = command_line("check", "data", cwd=tmp_path)
    assert result.returncode == 1
    for expected in (
        "train/sub-b (train)\n  flair: 66x78x12 at 3x3x6 mm, data/train/sub-b/sub-b_flair.nii.gz",
        "sub-a_t1.nii.gz cannot be read",
        "sub-a_flair.nii.gz is blank",
        "is not on the grid of",
        "test/sub-b in test is the same person as train/sub-b",
        "It shares a scan with test/",
    ):
        assert expected in result.stdout


def test_check_objects_to_a_folder_whose_names_it_cannot_read(head, tmp_path):
    for number, name in enumerate(["t1", "flair"]):
        save(tmp_path / f"a/series{number}_image.nii", voxels(head[name]))
    assert "No file's name ends in a known contrast" in mrsynth.check(tmp_path)[-1].problems[0]


@pytest.mark.parametrize(("noise", "offset"), [(0.1, 0), (0.2, 0), (0, 0.2)])
def test_a_bright_background_is_not_taken_for_tissue(brain, noise, offset):
    values = voxels(brain["t1"]) / np.median(voxels(brain["t1"])[voxels(brain["t1"]) > 0])
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, *values.shape))
    scan = nib.Nifti1Image(np.hypot(values + real, imaginary).astype(np.float32) + offset, brain["t1"].affine)
    made, inside = voxels(mrsynth.synthesize_contrast({"t1": scan}, "t2")), values > 0
    assert (made[inside] > 0).mean() > 0.95
    assert (made[~inside] > 0).mean() < 0.03
    assert np.median(made[inside]) == pytest.approx(1, abs=0.25)


def test_an_added_constant_is_taken_off_even_if_the_scan_was_padded_with_zeros(brain):
    shifted = voxels(brain["t1"]) + 100
    shifted[:3] = 0
    found = Examination.read({"t1": nib.Nifti1Image(shifted, brain["t1"].affine)}, []).scans["t1"].volume.voxels
    np.testing.assert_allclose(found, voxels(brain["t1"]), atol=1e-3)
