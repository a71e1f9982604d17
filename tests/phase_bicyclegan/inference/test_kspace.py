import h5py
import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import command_line, config, monai_run, save, snapshot, voxels, wrap

from mrsynth import MrsynthError, sample_phase, simulate_kspace
from mrsynth.api.demo.head import simulate_head
from mrsynth.kspace.fourier import combine, fft2c, ifft2c, rss


def test_noiseless_kspace_holds_the_magnitude_and_the_same_seeds_phase(oblique):
    made = simulate_kspace(oblique["t1"], 2, seed=5, snr=float("inf"))[1]
    magnitude, phase = (
        voxels(nib.as_closest_canonical(image)).T
        for image in (nib.load(oblique["t1"]), sample_phase(oblique["t1"], 2, seed=5)[1])
    )
    np.testing.assert_allclose(rss(ifft2c(made.kspace)), magnitude, atol=1e-4 * magnitude.max())
    assert np.abs(wrap(combine(made.kspace, made.maps).angle().numpy() - phase))[magnitude > 5].max() < 1e-3
    assert made.record["field_of_view_mm"] == pytest.approx([65 * 1.1, 77 * 1.4, 4])
    assert (made.record["noise_std"], made.record["snr"]) == (0, None)


def test_phase_encoding_is_the_last_axis(head):
    across, along = (simulate_kspace(head["t1"], 1, phase_encode=direction)[0] for direction in ("lr", "ap"))
    assert torch.equal(across.image, along.image.mT)
    assert across.shape[3] == head["t1"].shape[0]
    with pytest.raises(MrsynthError, match="axial slices, which si runs across"):
        simulate_kspace(head["t1"], 1, phase_encode="si")


def test_twins_share_nothing_and_a_new_subject_changes_no_other(head, tmp_path):
    def read(path):
        with h5py.File(path) as file:
            kspace, maps = (torch.from_numpy(file[name][:]) for name in ("kspace", "maps"))
        return maps, combine(kspace, maps).angle(), ifft2c(kspace)[..., :3, :3]  # the corner holds noise alone

    save(tmp_path / "data/b/t1.nii", voxels(head["t1"]))
    simulate_kspace(tmp_path / "data", 2, coils=2, out=tmp_path / "alone")
    save(tmp_path / "data/a/t1.nii", voxels(head["t1"]))
    paths = simulate_kspace(tmp_path / "data", 2, coils=2, out=tmp_path / "both")
    assert sorted((tmp_path / "both").iterdir()) == paths
    assert [path.name for path in paths[1:3]] == ["a_t1_kspace-1.h5", "b_t1_kspace-0.h5"]
    torch.testing.assert_close(read(tmp_path / "alone" / paths[2].name), read(paths[2]), rtol=0, atol=0)
    for other in (paths[1], paths[2]):
        for ours, theirs in zip(read(paths[0]), read(other), strict=True):
            assert (ours - theirs).abs().mean() > 0.3 * ours.abs().mean()
    before = snapshot(tmp_path)
    assert simulate_kspace(tmp_path / "data", 2, coils=2, out=tmp_path / "both") == []
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("zero_filled", [True, False])
def test_each_file_says_whether_its_input_looked_masked_or_zero_filled(masked, zero_filled):
    head = torch.from_numpy(voxels(simulate_head(voxel=2, skull=True)["t2"])[:, :, 40:44].T.copy())
    if zero_filled:
        head = ifft2c(torch.nn.functional.pad(fft2c(head), [49, 49, 58, 58])).abs()
    if masked:
        head *= head > 0.05 * head.max()
    record = simulate_kspace(nib.Nifti1Image(head.numpy().T, np.diag([1, 1, 3, 1])), 1)[0].record
    assert (record["looked_masked"], record["looked_zero_filled"]) == (masked, zero_filled)


@pytest.mark.parametrize("empty", [slice(0, 25), np.r_[:12, 86:99]], ids=["one side", "both sides"])
def test_a_quarter_of_empty_lines_looks_zero_filled(whole_head, empty):
    kspace = fft2c(torch.from_numpy(voxels(whole_head["t2"])[:, :, 40:44].T.copy()))
    kspace[..., empty] = 0
    image = nib.Nifti1Image(ifft2c(kspace).abs().numpy().T, np.diag([2, 2, 3, 1]))
    assert simulate_kspace(image, 1)[0].record["looked_zero_filled"]


def test_every_interface_gives_the_same_kspace(oblique, tmp_path):
    files = str([str(config("phase", name)) for name in ("inference", "kspace")])
    results = [
        monai_run("inference", files, {"magnitude": oblique["t1"], "samples": 1, "coils": 3}, tmp_path),
        command_line("kspace", oblique["t1"], "--samples=1", "--coils=3", "--out=cli", cwd=tmp_path),
    ]
    assert [result.returncode for result in results] == [0, 0], [result.stderr for result in results]
    expected = simulate_kspace(oblique["t1"], 1, coils=3)[0].kspace
    for folder in ("synthetic", "cli"):
        with h5py.File(tmp_path / folder / "t1_kspace-0.h5") as file:
            np.testing.assert_allclose(file["kspace"], expected, atol=1e-4 * float(expected.abs().max()))


@pytest.mark.parametrize(
    "setting",
    [
        {"snr": [9, 3]},
        {"matrix": 3},
        {"partial_fourier": 0.3},
        {"sequence": "epi"},
        {"snr": 0},
        {"snr": float("nan")},
        {"coils": 0},
        {"format": "dicom"},
        {"coil": 4},
    ],
)
def test_a_wrong_setting_is_refused(head, tmp_path, setting):
    with pytest.raises(MrsynthError, match=next(iter(setting))):
        simulate_kspace(head["t1"], out=tmp_path, **setting)
    assert not list(tmp_path.iterdir())
