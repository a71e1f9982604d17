import json
import pickle

import h5py
import numpy as np
import pytest
import torch
from sigpy.mri import birdcage_maps

from mrsynth import MrsynthError, simulate_kspace
from mrsynth.kspace.fourier import centred, fft2c, ifft2c, rss
from mrsynth.kspace.given_maps import MapsFile, espirit
from mrsynth.kspace.opening import open_raw

KSPACE = np.ones((4, 1, 1), np.complex64) / (1 + np.hypot(*np.mgrid[-20:20, -20:20]) ** 2)


@pytest.fixture(scope="module")
def simulated(head):
    return simulate_kspace(head["t1"], 1, coils=5)[0]


def test_maps_are_read_alike_from_each_kind_of_file(head, simulated, tmp_path):
    np.save(tmp_path / "maps.npy", 3 * simulated.maps.numpy())
    with h5py.File(tmp_path / "MTR_001.h5", "w") as file:
        file["maps"] = simulated.maps.permute(0, 2, 3, 1)[..., None].numpy()
    simulate_kspace(head["t1"], 1, coils=5, format="bart", out=tmp_path)
    (mrd,) = simulate_kspace(head["t1"], 1, coils=5, format="ismrmrd", out=tmp_path)
    np.save(tmp_path / "sigpy.npy", simulated.maps.transpose(0, 1).numpy())
    (fastmri,) = simulate_kspace(head["t1"], 1, coils=5, out=tmp_path)
    for name in ("maps.npy", "MTR_001.h5", "image_kspace-0_maps.cfl", "image_kspace-0_maps", "sigpy.npy", fastmri, mrd):
        (made,) = simulate_kspace(head["t1"], 1, maps=tmp_path / name)
        torch.testing.assert_close(pickle.loads(pickle.dumps(made)).maps, simulated.maps)


def test_cropped_maps_of_another_matrix_lose_no_signal(head, simulated, tmp_path):
    maps = simulated.maps[:, :, ::2, ::3].numpy()
    maps[:2], maps[:, :, :20] = 0, 0
    np.save(tmp_path / "maps.npy", maps)
    (made,) = simulate_kspace(head["t1"], 1, maps=tmp_path / "maps.npy", snr=float("inf"))
    torch.testing.assert_close(rss(ifft2c(made.kspace)), made.image.abs(), atol=1e-3, rtol=1e-4)


def test_espirit_finds_the_maps_of_simulated_kspace(head, simulated, tmp_path):
    np.save(tmp_path / "kspace.npy", simulated.kspace[6].numpy())
    (made,) = simulate_kspace(head["t1"], 1, maps_from=tmp_path / "kspace.npy")
    agreement = (made.maps[6].conj() * simulated.maps[6]).sum(0).abs()
    assert agreement[simulated.image[6].abs() > 0].mean() > 0.99
    assert made.record["maps"] == "ESPIRiT"


def test_a_slice_of_noise_takes_its_neighbours_maps_and_all_noise_is_refused(simulated, tmp_path):
    kspace = simulated.kspace[4:7]
    noise = torch.randn(kspace.shape, dtype=torch.cfloat, generator=torch.Generator().manual_seed(0))
    np.save(tmp_path / "ends.npy", torch.stack([noise[0], kspace[1], noise[2]]).numpy())
    np.save(tmp_path / "noise.npy", noise.numpy())
    file = MapsFile(tmp_path / "ends.npy", estimate=True, coils=5)
    assert torch.equal(file.slice(0), file.slice(1))
    assert torch.equal(file.slice(2), file.slice(1))
    with pytest.raises(MrsynthError, match="mostly noise"):
        MapsFile(tmp_path / "noise.npy", estimate=True, coils=5).slice(0)


@pytest.mark.realdata
def test_espirit_explains_measured_coil_images(real_data, head):
    path = real_data / "formats/kspace/brain_8coil_undersampled.npy"
    (made,) = simulate_kspace(head["t1"], 1, maps_from=path)
    assert made.shape[1] == 8
    centre = torch.from_numpy(np.load(path))[:, 115 - 48 : 115 + 48, 90 - 48 : 90 + 48]
    window = torch.nn.functional.pad(torch.hann_window(20), [38, 38])
    coils, maps = ifft2c(centre * window * window[:, None]), torch.from_numpy(espirit(np.load(path), path))
    assert (maps.conj() * coils).sum(0).norm() > 0.98 * coils.norm()


@pytest.mark.parametrize(
    ("array", "settings", "message"),
    [
        (np.ones((40, 40, 4), np.complex64), {"maps": None}, "Expected complex"),
        (np.zeros((4, 40, 40), np.complex64), {"maps": None}, "empty"),
        (np.ones((4, 40, 40), np.complex64), {"maps": None, "coils": 8}, "has 4 coils, not 8"),
        (KSPACE * (np.arange(40) % 2 == 0), {"maps_from": None}, "no fully sampled centre"),
        (KSPACE, {"maps": None}, "k-space, not maps. Did you mean --maps-from"),
        (np.ones((4, 40, 40), np.complex64), {"maps_from": None}, "no centred k-space. Did you mean --maps"),
        (np.array([{}]), {"maps": None}, "cannot be read"),
    ],
)
def test_unusable_maps_are_refused(head, tmp_path, array, settings, message):
    np.save(tmp_path / "given.npy", array)
    with pytest.raises(MrsynthError, match=rf"given\.npy .*{message}"):
        simulate_kspace(head["t1"], 1, **{key: value or tmp_path / "given.npy" for key, value in settings.items()})


@pytest.mark.parametrize("setting", [{"maps": "image_kspace-0_maps.cfl"}, {"maps_from": "image_kspace-0.hdr"}])
def test_the_file_of_maps_is_never_replaced(head, tmp_path, setting):
    simulate_kspace(head["t1"], 1, format="bart", out=tmp_path)
    given = {key: tmp_path / name for key, name in setting.items()}
    with pytest.raises(MrsynthError, match="is an input"):
        simulate_kspace(head["t1"], 1, format="bart", out=tmp_path, overwrite=True, **given)


def agreement(made, simulated, index=6):
    return (made.maps[index].conj() * simulated.maps[index]).sum(0).abs()[simulated.image[index].abs() > 0].mean()


def save_cfl(path, array):
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    np.asarray(array, np.complex64).ravel("F").tofile(path)
    return path


@pytest.mark.parametrize("format", ["fastmri", "ismrmrd", "bart"])
def test_maps_from_an_oversampled_readout_cover_the_image(head, simulated, tmp_path, format):
    (path,) = simulate_kspace(head["t1"], 1, coils=5, readout_oversampling=2, format=format, out=tmp_path)
    assert agreement(simulate_kspace(head["t1"], 1, maps_from=path)[0], simulated) > 0.99


def test_three_dimensional_kspace_is_transformed_into_slices(simulated, tmp_path):
    partitions = fft2c(simulated.kspace.permute(1, 2, 3, 0)[..., None])[..., 0].numpy()
    np.save(tmp_path / "sigpy.npy", partitions.transpose(0, 3, 1, 2))
    for path in (save_cfl(tmp_path / "bart.cfl", partitions.transpose(1, 2, 3, 0)), tmp_path / "sigpy.npy"):
        torch.testing.assert_close(open_raw(path).kspace(4), simulated.kspace[4], atol=0.02, rtol=1e-3)
    stacked = save_cfl(tmp_path / "stacked.cfl", simulated.kspace.permute(2, 3, 0, 1).numpy())
    assert torch.equal(open_raw(stacked).kspace(4), simulated.kspace[4])


def test_the_coils_axis_is_found_or_its_ambiguity_named(tmp_path):
    np.save(tmp_path / "birdcage.npy", birdcage_maps((8, 32, 64, 56)))
    assert MapsFile(tmp_path / "birdcage.npy", estimate=False).coils == 8
    assert MapsFile(save_cfl(tmp_path / "many.cfl", np.ones((64, 48, 1, 128))), estimate=True).coils == 128
    np.save(tmp_path / "rough.npy", torch.randn(4, 6, 20, 20, dtype=torch.cfloat).numpy())
    with pytest.raises(MrsynthError, match=r"could mean 4 or 6 coils\. Say which with --coils"):
        MapsFile(tmp_path / "rough.npy", estimate=False)
    assert [MapsFile(tmp_path / "rough.npy", False, coils).slices for coils in (4, 6)] == [6, 4]


def test_samples_draw_among_the_files_of_a_folder(head, simulated, tmp_path):
    for coils in (3, 5):
        np.save(tmp_path / f"scan{coils}.npy", centred(simulated.kspace[6, :coils], (32, 32)).numpy())
    assert {made.shape[1] for made in simulate_kspace(head["t1"], 8, maps_from=tmp_path)} == {3, 5}
    assert {made.shape[1] for made in simulate_kspace(head["t1"], 8, maps_from=tmp_path, coils=[4, 8])} == {5}


def test_maps_of_an_ismrmrd_file_of_an_earlier_release_keep_their_axes(head, simulated, tmp_path):
    (path,) = simulate_kspace(head["t1"], 1, coils=5, format="ismrmrd", out=tmp_path)
    with h5py.File(path, "r+") as file:
        key = json.dumps("sequence").replace('"', "&#34;").encode()
        file["dataset/xml"][0] = file["dataset/xml"][0].replace(key, key.upper())
        file["dataset/csm"] = file["dataset"].pop("csm")[:].swapaxes(2, 3)
    torch.testing.assert_close(open_raw(path).maps(3), simulated.maps[3])
