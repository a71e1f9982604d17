"""On simulated files in SKM-TEA's and fastMRI's layouts. No real one was at hand."""

import json
import tracemalloc

import h5py
import ismrmrd
import numpy as np
import pytest
import torch
from helpers import QUICK, voxels, wrap

import mrsynth
from mrsynth.kspace.fourier import encode, fft2c, ifft2c
from mrsynth.kspace.opening import open_raw
from mrsynth.kspace.raw import RawPart
from phase_bicyclegan.scripts.pairs import find_pairs


@pytest.fixture(scope="module")
def truth(head):
    return mrsynth.simulate_kspace(head["t1"], 1, coils=4, snr="inf")[0]


def write_skm_tea(path, echoes, maps, *, target):
    """`echoes` is (echo, x, y, z) and `maps` (x, coil, y, z). Only y and z are transformed."""
    with h5py.File(path, "w") as file:
        file["kspace"] = encode(echoes, maps).permute(1, 3, 4, 0, 2).numpy()
        file["maps"] = maps.permute(0, 2, 3, 1)[..., None].numpy()
        if target:
            file["target"] = echoes.permute(1, 2, 3, 0)[..., None].numpy()


def write_oversampled_fastmri(path, truth, **datasets):
    _, _, readout, lines = truth.shape
    size = f"<matrixSize><x>{readout}</x><y>{lines}</y></matrixSize>"
    size += f"<fieldOfView_mm><x>{2 * readout}</x><y>{3 * lines}</y></fieldOfView_mm>"
    coils = torch.nn.functional.pad(ifft2c(truth.kspace), [0, 0, 30, 30])
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        file["ismrmrd_header"] = f'<h xmlns="http://www.ismrm.org/ISMRMRD"><reconSpace>{size}</reconSpace></h>'.encode()
        file.update(kspace=fft2c(coils).numpy(), **datasets)


def as_complex(part):
    magnitude, phase = part.read()
    return (voxels(magnitude) * np.exp(1j * voxels(phase))).T


@pytest.mark.parametrize("target", [True, False])
def test_skm_tea_gives_both_echoes_from_its_hybrid_axes(truth, tmp_path, target):
    echoes = torch.stack([truth.image, 0.5j * truth.image.conj()])
    write_skm_tea(tmp_path / "MTR_001.h5", echoes, truth.maps, target=target)
    parts = RawPart.all_of(tmp_path / "MTR_001.h5")
    np.testing.assert_allclose([as_complex(part) for part in parts], echoes, atol=1e-3)


def test_fastmri_is_cropped_and_keeps_the_objects_phase(truth, tmp_path):
    write_oversampled_fastmri(tmp_path / "file1.h5", truth)
    (part,) = RawPart.all_of(tmp_path / "file1.h5")
    assert part.pixel == (2, 3)
    made, true = as_complex(part), truth.image.numpy()
    inside = np.abs(true) > 0.4 * np.abs(true).max()
    assert np.abs(np.abs(made) / np.abs(true).clip(min=1e-9) - 1)[inside].mean() < 0.02
    # What is left is a coil's smooth phase: its steps are small beside the object's.
    both = inside[:, 1:] & inside[:, :-1]
    left, own = (np.abs(wrap(np.diff(np.angle(image), axis=1)))[both] for image in (made * true.conj(), true))
    assert np.median(left) < 0.4 * np.median(own)


def test_a_long_scan_is_never_loaded_whole(tmp_path):
    with h5py.File(tmp_path / "MTR_001.h5", "w") as file:
        file.create_dataset("kspace", (512, 32, 32, 2, 8), np.complex64)
        file.create_dataset("maps", (512, 32, 32, 8, 1), np.complex64)
    parts = RawPart.all_of(tmp_path / "MTR_001.h5")
    assert sorted((part.echo, index) for part in parts for index in part.slices) == list(np.ndindex(2, 512))
    tracemalloc.start()
    parts[0].read()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 512 * 32 * 32 * 2 * 8 * 8 / 20


def test_training_and_evaluation_read_both_layouts(truth, tmp_path):
    for split in ("train", "val"):
        write_oversampled_fastmri(tmp_path / f"multicoil_{split}/file.h5", truth)
    write_skm_tea(tmp_path / "multicoil_train/MTR_001.h5", torch.stack([truth.image] * 2), truth.maps, target=False)
    assert [pair.split for pair in find_pairs(tmp_path)] == ["train", "train", "train", "val"]
    run = mrsynth.train("phase", tmp_path, tmp_path / "run", **QUICK["phase"])
    assert json.loads((run / "configs/metadata.json").read_text())["training"]["subjects"] == 2
    scores = mrsynth.evaluate_phase(tmp_path, tmp_path / "report", split="val", fid=False)
    assert scores["encoded_error"] < scores["random_error"]


def test_undersampled_kspace_is_refused(truth, tmp_path):
    write_oversampled_fastmri(tmp_path / "file1.h5", truth, mask=np.arange(truth.shape[3]) % 4 == 0)
    with pytest.raises(mrsynth.MrsynthError, match=r"file1\.h5 is undersampled"):
        mrsynth.train("phase", tmp_path, tmp_path / "run")


@pytest.mark.parametrize("format", ["fastmri", "ismrmrd", "bart"])
def test_whatever_is_written_is_read(head, tmp_path, format):
    settings = {"coils": 3, "snr": "inf", "echo_time": 7, "field_strength": 1.5, "readout_oversampling": 2}
    (truth,) = mrsynth.simulate_kspace(head["t1"], 1, **settings | {"readout_oversampling": 1})
    mrsynth.simulate_kspace(head["t1"], 1, format=format, out=tmp_path, **settings)
    (pair,) = find_pairs(tmp_path, force=True)
    np.testing.assert_allclose(as_complex(pair.raw), truth.image, atol=0.01)
    assert pair.raw.pixel == pytest.approx((3, 3))
    assert vars(pair.parameters()) == {"sequence": "gradient-echo", "echo_time": 7, "field_strength": 1.5}
    assert "made by mrsynth" in pair.label
    with pytest.raises(mrsynth.MrsynthError, match="mrsynth made all the k-space"):
        find_pairs(tmp_path)
    np.save(tmp_path / "measured.npy", truth.kspace.numpy())
    assert [str(pair.name) for pair in find_pairs(tmp_path)] == ["measured.npy"]


def test_training_and_evaluation_read_arrays_and_skip_other_ones(truth, tmp_path):
    for name, array in {"kspace": truth.kspace, "kspace_maps": truth.maps, "labels": truth.image.abs()}.items():
        np.save(tmp_path / f"{name}.npy", array.numpy())
    assert [str(pair.name) for pair in find_pairs(tmp_path)] == ["kspace.npy"]
    run = mrsynth.train("phase", tmp_path, tmp_path / "run", **QUICK["phase"] | {"epochs": 1})
    assert mrsynth.evaluate_phase(tmp_path / "kspace.npy", tmp_path, model=run, fid=False)["step_measured"] > 0
    np.save(tmp_path / "kspace.npy", truth.kspace.numpy() * (np.arange(truth.shape[3]) % 2 == 0))
    with pytest.raises(mrsynth.MrsynthError, match="is undersampled"):
        RawPart.all_of(tmp_path / "kspace.npy")[0].read()


def test_ismrmrd_averages_are_averaged_and_other_readouts_left_out(tmp_path):
    kspace = torch.randn(2, 12, 8, dtype=torch.cfloat).numpy()
    sizes = "<matrixSize><x>12</x><y>8</y><z>1</z></matrixSize>"
    limits = "<kspace_encoding_step_1><center>2</center></kspace_encoding_step_1>"
    with ismrmrd.Dataset(tmp_path / "scan.h5") as dataset:
        dataset.write_xml_header(f"<h><encodedSpace>{sizes}</encodedSpace>{limits}</h>")
        for gain, flag in [(0.5, None), (1.5, None), (9, ismrmrd.ACQ_IS_NAVIGATION_DATA)]:
            for line in range(2, 8):  # partial Fourier, and an asymmetric echo
                acquisition = ismrmrd.Acquisition.from_array(gain * kspace[:, 3:, line], center_sample=3)
                acquisition.idx.kspace_encode_step_1 = line - 2
                if flag:
                    acquisition.set_flag(flag)
                dataset.append_acquisition(acquisition)
    kspace[:, :3], kspace[..., :2] = 0, 0
    np.testing.assert_allclose(open_raw(tmp_path / "scan.h5").full_kspace(0), kspace, atol=1e-6)
