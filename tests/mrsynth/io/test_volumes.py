import itertools

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import oblique_affine, provenance, save, voxels
from hypothesis import given
from hypothesis import strategies as st
from monai.data import MetaTensor

from mrsynth import MrsynthError
from mrsynth.io.volumes import is_synthetic, read_volume, synthetic_image, write_image

VALUES = np.random.default_rng(0).random((5, 6, 7), np.float32)
IMAGE = nib.Nifti1Image(VALUES, oblique_affine([1, 2, 3]))
orientations = st.builds(
    lambda axes, signs: np.column_stack([axes, signs]),
    st.permutations(range(3)),
    st.sampled_from(list(itertools.product([1, -1], repeat=3))),
)


@given(orientations)
def test_axis_order_and_flips_do_not_change_what_is_read(orientation):
    volume, expected = read_volume(IMAGE.as_reoriented(orientation)), nib.as_closest_canonical(IMAGE)
    np.testing.assert_array_equal(volume.voxels, voxels(expected))
    np.testing.assert_allclose(volume.grid.affine, expected.affine, atol=1e-9)


@given(orientations)
def test_writing_undoes_reading(orientation):
    stored = IMAGE.as_reoriented(orientation)
    written = synthetic_image(read_volume(stored), "t2", {})
    np.testing.assert_array_equal(voxels(written), voxels(stored))
    np.testing.assert_allclose(written.affine, stored.affine)


@pytest.mark.parametrize(("qform", "sform"), [(1, 0), (0, 4), (1, 2), (0, 0)])
def test_a_saved_output_has_its_inputs_affine_and_says_that_it_is_synthetic(tmp_path, qform, sform):
    image = nib.Nifti1Image(VALUES, None)
    image.set_qform(IMAGE.affine, qform)
    image.set_sform(IMAGE.affine, sform)
    nib.save(image, tmp_path / "in.nii")
    written = write_image(synthetic_image(read_volume(tmp_path / "in.nii"), "t2", {"seed": 3}), tmp_path / "out.nii")
    np.testing.assert_allclose(written.affine, nib.load(tmp_path / "in.nii").affine, atol=1e-5)
    assert provenance(written) == {"synthetic": True, "seed": 3}
    assert is_synthetic(tmp_path / "out.nii")
    assert not is_synthetic(tmp_path / "in.nii")


@pytest.mark.parametrize(
    "same",
    [
        nib.Nifti1Image(VALUES[..., None], IMAGE.affine),
        nib.Nifti2Image(VALUES.astype(np.float64), IMAGE.affine),
        nib.MGHImage(VALUES, IMAGE.affine),
        MetaTensor(torch.from_numpy(VALUES)[None], affine=IMAGE.affine),
    ],
)
def test_other_containers_read_alike(same):
    assert torch.equal(read_volume(same).voxels, read_volume(IMAGE).voxels)


def test_nan_is_background_and_the_callers_array_is_left_alone():
    values = np.array([[[np.nan, 2.0, np.inf]]], np.float32)
    assert read_volume(nib.Nifti1Image(values, np.eye(4))).voxels.flatten().tolist() == [0, 2, 0]
    assert np.isnan(values[0, 0, 0])


def test_bad_files_are_refused_by_name(tmp_path):
    whole = save(tmp_path / "whole.nii.gz", np.random.default_rng(0).random((30, 30, 30))).read_bytes()
    (tmp_path / "cut.nii.gz").write_bytes(whole[: len(whole) // 2])
    (tmp_path / "text.nii").write_text("not a scan")
    save(tmp_path / "series.nii", np.ones((4, 4, 4, 3)))
    nib.save(nib.Nifti1Image(VALUES.astype(np.complex64), np.eye(4)), tmp_path / "complex.nii")
    header = nib.Nifti1Header()
    header.set_data_shape((30000,) * 3)
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(64))
    causes = {
        "cut.nii.gz": "cannot be read",
        "text.nii": "cannot be read",
        "series.nii": "holds 3 volumes",
        "complex.nii": "holds complex",
        "huge.nii": "claims",
        "absent.nii": "does not exist",
    }
    for name, cause in causes.items():
        with pytest.raises(MrsynthError, match=f"{name} {cause}"):
            read_volume(tmp_path / name)


@pytest.mark.parametrize(("unit", "size"), [("meter", 0.002), ("micron", 2000), ("meter", 2)])
def test_other_units_become_millimetres_and_outputs_keep_them(unit, size):
    image = nib.Nifti1Image(np.ones((5, 6, 7), np.float32), np.diag([size, size, size, 1]))
    image.header.set_xyzt_units(unit)
    volume = read_volume(image)
    made = synthetic_image(volume, "", {})
    assert volume.grid.spacing == pytest.approx(2)
    assert (made.header.get_xyzt_units()[0], made.header.get_zooms()[0]) == (unit, pytest.approx(size))


def test_an_output_lies_on_an_input_without_forms_for_itk_too(tmp_path):
    header = nib.Nifti1Header()
    image = nib.Nifti1Image(np.random.default_rng(0).random((5, 6, 7), np.float32), None, header)
    image.header.set_zooms((1, 2, 3))
    nib.save(image, tmp_path / "in.nii")
    write_image(synthetic_image(read_volume(tmp_path / "in.nii"), "", {}), tmp_path / "out.nii")
    given, made = (sitk.ReadImage(tmp_path / name) for name in ("in.nii", "out.nii"))
    assert (made.GetDirection(), made.GetOrigin(), made.GetSpacing()) == (
        given.GetDirection(),
        given.GetOrigin(),
        (1, 2, 3),
    )
    assert np.array_equal(sitk.GetArrayFromImage(made), sitk.GetArrayFromImage(given))


def test_forms_that_disagree_are_named(tmp_path):
    image = nib.Nifti1Image(np.ones((5, 6, 7), np.float32), np.eye(4))
    image.set_qform(np.diag([3, 3, 3, 1]), 1, update_affine=False)
    nib.save(image, tmp_path / "t1.nii")
    with pytest.raises(MrsynthError, match=r"by its sform, and of .* by its qform"):
        read_volume(tmp_path / "t1.nii")


@pytest.mark.parametrize("size", [0.002, 20, 2000])
def test_voxels_of_no_body_are_refused(size):
    with pytest.raises(MrsynthError, match="no scan of a body"):
        read_volume(nib.Nifti1Image(np.ones((5, 6, 7), np.float32), np.diag([size, size, size, 1])))


def test_a_component_of_itks_vector_image_can_be_named(tmp_path):
    values = np.random.default_rng(0).random((5, 6, 7, 1, 2), np.float32)
    nib.save(nib.Nifti1Image(values, np.eye(4)), tmp_path / "both.nii")
    assert np.array_equal(read_volume(tmp_path / "both.nii/1").voxels, values[..., 0, 1])
