import json

import numpy as np
import pytest
import torch
from helpers import provenance, save, save_dicom, voxels, wrap
from scipy.ndimage import binary_erosion, laplace

from mrsynth import MrsynthError, sample_phase, simulate_kspace
from mrsynth.io.parameters import sequence_in
from mrsynth.kspace.fourier import fft2c
from phase_bicyclegan.scripts.sampling import ramp

SPIN, GRADIENT = "spin-echo", "gradient-echo"


def drawn_for(scan, samples=2, **settings):
    keys = "sequence", "sequence_from", "echo_time_ms", "field_strength_t"
    return {tuple(map(provenance(image).get, keys)) for image in sample_phase(scan, samples, **settings)}


@pytest.mark.parametrize(
    ("text", "sequence"),
    [
        *((text, SPIN) for text in ("SE", "SE\\IR", "SE_IR", "*tse2d1_15", "*spcir_278ns", "TurboSpinEcho", "3D FSE")),
        *((text, GRADIENT) for text in ("GR", "GR_IR", "*tfl3d1_16ns", "*epfid2d1_64", "Flash", "GRADIENT", "MEGRE")),
        *((text, None) for text in ("RM", "EP", "SE\\GR", "series", "T1w", None)),
    ],
)
def test_what_scanners_call_their_sequences(text, sequence):
    assert sequence_in(text) == sequence


def test_where_nothing_tells_the_samples_cover_both(head):
    assert {drawn[:2] for drawn in drawn_for(head["t1"])} == {(SPIN, "drawn"), (GRADIENT, "drawn")}
    assert {min(drawn_for(head["t1"], 1, seed=seed))[0] for seed in range(6)} == {SPIN, GRADIENT}


def test_dicom_tells_and_settings_come_first(head, tmp_path):
    scan = save_dicom(tmp_path, head["t2"], ScanningSequence="SE", EchoTime=40, MagneticFieldStrength=1.5)
    assert drawn_for(scan) == {(SPIN, "header", 40, 1.5)}
    assert drawn_for(scan, sequence=GRADIENT, echo_time=9) == {(GRADIENT, "setting", 9, 1.5)}
    assert min(drawn_for(scan, sequence=GRADIENT))[2] < 10


def test_sidecars_tell_with_bids_inheritance(head, tmp_path):
    scan = save(tmp_path / "sub-1/anat/sub-1_run-2_T1w.nii", voxels(head["t1"]), head["t1"].affine)
    sidecars = {
        "dataset_description": {},
        "T1w": {"ScanningSequence": "GR\\IR", "MagneticFieldStrength": 7, "EchoTime": 0.009},
        "run-1_T1w": {"MagneticFieldStrength": 1.5},
        "sub-1/anat/sub-1_run-2_T1w": {"EchoTime": 0.003},
    }
    for name, content in sidecars.items():
        (tmp_path / f"{name}.json").write_text(json.dumps(content))
    assert drawn_for(scan) == {(GRADIENT, "header", 3, 7)}
    (tmp_path / "T1w.json").write_text("[")
    with pytest.raises(MrsynthError, match=r"T1w\.json is not a BIDS sidecar"):
        drawn_for(scan)


def test_an_echo_off_its_centre_moves_kspace_by_so_many_samples():
    image = torch.rand(15, 20, generator=torch.Generator().manual_seed(0))
    moved = fft2c(torch.polar(image, ramp(image.shape, torch.tensor([2.0, -3.0]))))
    torch.testing.assert_close(moved.abs(), fft2c(image).abs().roll((2, -3), (0, 1)), atol=1e-4, rtol=0)


def test_a_spin_echo_is_smoother_than_a_gradient_echo_whatever_its_echo_time(whole_head):
    scan = whole_head["t2"].slicer[:, :, 30:36]

    def curvature(**settings):
        """K-space's true image has the phase without its noise."""
        images = np.stack([made.image.numpy() for made in simulate_kspace(scan, 4, coils=1, **settings)])
        inside = binary_erosion(np.abs(images[0]) > 0.15 * np.abs(images[0]).max(), np.ones((1, 5, 5)))
        return np.abs(laplace(wrap(np.diff(np.angle(images), axis=2, append=0)), axes=[2]))[:, inside].mean()

    assert curvature(sequence=SPIN, echo_time=10) == curvature(sequence=SPIN, echo_time=100)
    assert curvature(sequence=SPIN) < 0.5 * curvature(sequence=GRADIENT, echo_time=15)
