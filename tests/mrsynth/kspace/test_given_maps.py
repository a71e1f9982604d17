import pickle

import h5py
import numpy as np
import pytest
import torch

from mrsynth import MrsynthError, simulate_kspace
from mrsynth.kspace.fourier import ifft2c, rss
from mrsynth.kspace.given_maps import espirit

KSPACE = np.ones((4, 1, 1), np.complex64) / (1 + np.hypot(*np.mgrid[-20:20, -20:20]) ** 2)


@pytest.fixture(scope="module")
def simulated(head):
    return simulate_kspace(head["t1"], 1, coils=5)[0]


def test_maps_are_read_alike_from_each_kind_of_file(head, simulated, tmp_path):
    np.save(tmp_path / "maps.npy", 3 * simulated.maps.numpy())
    with h5py.File(tmp_path / "MTR_001.h5", "w") as file:
        file["maps"] = simulated.maps.permute(0, 2, 3, 1)[..., None].numpy()
    simulate_kspace(head["t1"], 1, coils=5, format="bart", out=tmp_path)
    (fastmri,) = simulate_kspace(head["t1"], 1, coils=5, out=tmp_path)
    for name in ("maps.npy", "MTR_001.h5", "image_kspace-0_maps.cfl", "image_kspace-0_maps", fastmri):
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
        (np.zeros((4, 40, 40), np.complex64), {"maps": None}, "zero"),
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
