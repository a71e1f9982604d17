import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import oblique_affine, save

from mrsynth import MrsynthError
from mrsynth.imaging.geometry import same_grid
from mrsynth.io.volumes import read_volume

VALUES = np.random.default_rng(0).random((15, 16, 17, 2), np.float32)
SUFFIXES = [".mha", ".mhd", ".nrrd", ".nhdr"]


@pytest.fixture
def nifti(tmp_path):
    return save(tmp_path / "scan.nii", VALUES[..., 0], oblique_affine([1, 2, 3]))


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_itk_and_nibabel_agree_on_where_each_voxel_lies(nifti, suffix):
    sitk.WriteImage(sitk.ReadImage(nifti), nifti.with_suffix(suffix))
    volume, expected = read_volume(nifti.with_suffix(suffix)), read_volume(nifti)
    assert same_grid(volume.grid, expected.grid)
    assert torch.equal(volume.voxels, expected.voxels)


@pytest.mark.parametrize("suffix", [".mha", ".nrrd"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_truncated_file_is_refused(nifti, suffix, compressed):
    path = nifti.with_suffix(suffix)
    sitk.WriteImage(sitk.ReadImage(nifti), path, compressed)
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(MrsynthError, match=f"scan{suffix} cannot be read"):
        read_volume(path)


@pytest.mark.parametrize("is_vector", [False, True])
def test_one_volume_of_several_has_a_path(tmp_path, is_vector):
    stored = np.moveaxis(VALUES.T, 0, -1) if is_vector else VALUES.T
    sitk.WriteImage(sitk.GetImageFromArray(stored, is_vector), tmp_path / "two.nrrd")
    nib.save(nib.Nifti1Image(VALUES, np.diag([-1, -1, 1, 1])), tmp_path / "two.nii")
    for name in ("two.nrrd", "two.nii"):
        np.testing.assert_array_equal(read_volume(tmp_path / name / "1").voxels, VALUES[::-1, ::-1, :, 1])
        with pytest.raises(MrsynthError, match="has no number 2"):
            read_volume(tmp_path / name / "2")
