"""Each format, read back by its owner's code."""

import json
import shutil
import subprocess
import sys

import h5py
import ismrmrd
import nibabel as nib
import numpy as np
import pytest
import torch
from fastmri import ifft2c, rss_complex
from fastmri.data import SliceDataset
from fastmri.data.subsample import RandomMaskFunc
from fastmri.data.transforms import VarNetDataTransform
from fastmri.models import VarNet
from helpers import voxels

from mrsynth import simulate_kspace
from mrsynth.kspace.bart import read_cfl


@pytest.fixture(params=[(65, 77), (64, 76)], ids=["odd", "even"])
def scan(request, oblique):
    return nib.load(oblique["t2"]).slicer[: request.param[0], : request.param[1], :3]


@pytest.fixture
def expected(scan):
    return simulate_kspace(scan, 1, coils=3)[0]


def test_fastmri(scan, expected, tmp_path):
    simulate_kspace(scan, 2, coils=3, out=tmp_path)
    dataset = SliceDataset(tmp_path, "multicoil", transform=VarNetDataTransform(RandomMaskFunc([0.08], [4])))
    assert len(dataset) == 6
    sample = dataset[1]
    full = torch.view_as_real(expected.kspace[1])
    torch.testing.assert_close(sample.masked_kspace, full * sample.mask, atol=0.01, rtol=0)
    torch.testing.assert_close(sample.target, rss_complex(ifft2c(full)), atol=1e-3, rtol=1e-4)
    assert sample.crop_size == sample.target.shape
    assert sample.max_value == max(dataset[index].target.max() for index in range(3))
    made = VarNet(1, 2, 1, 2, 1)(sample.masked_kspace[None], sample.mask[None], sample.num_low_frequencies)
    assert made[0].shape == sample.target.shape
    assert made.isfinite().all()
    with h5py.File(tmp_path / sample.fname) as file:
        assert json.loads(file.attrs["mrsynth"]) == expected.record
        np.testing.assert_array_equal(file["maps"], expected.maps)


def test_ismrmrd(scan, expected, tmp_path):
    (path,) = simulate_kspace(scan, 1, coils=3, format="ismrmrd", out=tmp_path)
    with ismrmrd.Dataset(path, mode="r") as dataset:
        header = ismrmrd.xsd.CreateFromDocument(dataset.read_xml_header())
        lines = [dataset.read_acquisition(number) for number in range(dataset.number_of_acquisitions())]
        np.testing.assert_array_equal(dataset.read_array("csm", 2), expected.maps[2].mT)
    is_noise = [line.is_flag_set(ismrmrd.ACQ_IS_NOISE_MEASUREMENT) for line in lines]
    noise = np.concatenate([line.data for line in lines[: sum(is_noise)]], 1)
    np.testing.assert_allclose(np.cov(noise), expected.noise_covariance, atol=0.1 * expected.noise**2)
    lines = lines[sum(is_noise) :]
    assert header.sequenceParameters.sequence_type == expected.record["sequence"]
    space = header.encoding[0].encodedSpace
    kspace = np.zeros((3, 3, space.matrixSize.x, space.matrixSize.y), np.complex64)
    for line in lines:
        kspace[line.idx.slice, :, :, line.idx.kspace_encode_step_1] = line.data
    np.testing.assert_array_equal(kspace, expected.kspace)
    assert json.loads(header.userParameters.userParameterString[0].value) == expected.record
    assert sum(line.is_flag_set(ismrmrd.ACQ_LAST_IN_SLICE) for line in lines) == 3

    # The header's geometry puts each voxel where the input has it.
    line, view = lines[-1], space.fieldOfView_mm
    lps = np.add(line.position, 9 * view.x / space.matrixSize.x * np.array(line.read_dir))
    lps -= 7 * view.y / space.matrixSize.y * np.array(line.phase_dir)
    voxel = nib.affines.apply_affine(np.linalg.inv(scan.affine), lps * [-1, -1, 1])
    np.testing.assert_allclose(voxel, np.rint(voxel), atol=1e-3)
    true = abs(expected.image[2, space.matrixSize.x // 2 + 9, space.matrixSize.y // 2 - 7].item())
    assert voxels(scan)[*np.rint(voxel).astype(int)] == pytest.approx(true, rel=0.005)  # less its noise floor
    assert (true > 0, view.z) == (True, pytest.approx(4.0))


def test_loading_ismrmrd_leaves_the_users_warnings_alone():
    program = "import warnings; from mrsynth.kspace.ismrmrd_file import ismrmrd_package as load; "
    program += "before = warnings.filters[0]; load(); assert warnings.filters[0] == before"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.skipif(not shutil.which("bart"), reason="bart is not installed; Debian's package is bart")
def test_bart(scan, expected, tmp_path):
    (path,) = simulate_kspace(scan, 1, coils=3, format="bart", out=tmp_path)
    name = path.stem
    reconstruct = [f"fft -u -i 3 {name} coils", f"fmac -C -s 8 coils {name}_maps image"]
    for command in (*reconstruct, f"slice 13 1 {name} one", "ecalib -m1 -r16 one estimated"):
        subprocess.run(["bart", *command.split()], cwd=tmp_path, check=True, capture_output=True)
    error = read_cfl(tmp_path / "image")[:, 0] - expected.image.numpy()
    assert error.imag[expected.image == 0].std() == pytest.approx(expected.noise, rel=0.15)
    assert error.std() < 1.6 * expected.noise
    assert json.loads(path.with_suffix(".hdr").read_text().splitlines()[3]) == expected.record

    # BART's own estimate of the maps, given back to us, is the maps that we simulated.
    (again,) = simulate_kspace(scan, 1, maps=tmp_path / "estimated.cfl")
    agreement = (again.maps[1].conj() * expected.maps[1]).sum(0).abs()
    assert agreement[expected.image[1].abs() > 0].mean() > 0.98


def test_fastmri_reads_oversampling_and_partial_fourier(scan, tmp_path):
    simulate_kspace(scan, 1, coils=2, readout_oversampling=2, partial_fourier=0.75, out=tmp_path)
    (plain,) = simulate_kspace(scan, 1, coils=2)
    _, _, readout, lines = plain.shape
    kspace, _, target, attributes, _, _ = SliceDataset(tmp_path, "multicoil")[1]
    assert (attributes["encoding_size"], attributes["recon_size"]) == ((2 * readout, lines, 1), (readout, lines, 1))
    acquired = np.flatnonzero(kspace.any((0, 1)))
    assert (attributes["padding_left"], attributes["padding_right"]) == (acquired[0], acquired[-1] + 1)
    assert len(acquired) == np.ceil(0.75 * lines)
    inside = plain.image[1].abs() > 10 * plain.noise
    np.testing.assert_allclose(target[inside], plain.image[1].abs()[inside], atol=3 * plain.noise)
