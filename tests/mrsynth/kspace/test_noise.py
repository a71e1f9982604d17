"""Noise is counted once. The phantom's true signal is known, so the result's noise can be measured against it."""

import nibabel as nib
import numpy as np
import pytest
import torch
from scipy.ndimage import binary_erosion, gaussian_filter

from mrsynth import MrsynthError, simulate_kspace
from mrsynth.kspace.covariance import describe_covariance, simulated_covariance
from mrsynth.kspace.fourier import centred, ifft2c, rss
from mrsynth.kspace.input_noise import InputNoise

RADIUS = np.hypot(*np.mgrid[-48:48, -48:48])
SIGNAL = np.broadcast_to(100.0 * (RADIUS < 32), (4, 96, 96))
TISSUE, AIR = binary_erosion(SIGNAL > 0, np.ones((1, 7, 7))), np.broadcast_to(RADIUS > 38, SIGNAL.shape)


def magnitude(noise, coils=1):
    """The root sum of squares of equal coils."""
    parts = noise * np.random.default_rng(0).standard_normal((2 * coils, *SIGNAL.shape))
    parts[0] += SIGNAL
    return np.linalg.norm(parts, axis=0).astype(np.float32)


def image(values):
    return nib.Nifti1Image(np.asarray(values, np.float32).T, np.diag([2, 2, 5, 1]))


def noise_in_tissue_and_air(made):
    coils = ifft2c(made.kspace)
    return (rss(coils).numpy() - SIGNAL)[TISSUE].std(), float(coils.transpose(0, 1)[:, AIR.copy()].real.std())


@pytest.mark.parametrize("coils", [1, 4, 32])
def test_the_level_and_the_floor_are_measured_for_any_number_of_coils(coils):
    values = torch.from_numpy(magnitude(2, coils) / 100)
    found = InputNoise.of(values)
    assert (found.level, found.floor) == pytest.approx((0.02, 0.02 * (2 * coils) ** 0.5), rel=0.06)
    signal = found.signal(values).numpy()
    assert signal[TISSUE].mean() == pytest.approx(1, abs=0.002)
    assert signal[AIR].mean() < 0.001


def test_padding_and_ghosts_are_not_taken_for_noise():
    values = magnitude(2, 4) / 100
    values[:, 40:56] += 0.02 * (np.arange(96) % 2) * (RADIUS[40:56] > 32)
    rounding = 1e-7 * np.random.default_rng(0).rayleigh(size=(4, 96, 14))
    found = InputNoise.of(torch.from_numpy(np.concatenate([rounding, values, rounding], 2)).float())
    assert found.is_shown
    assert found.level == pytest.approx(0.02, rel=0.08)


@pytest.mark.parametrize(("width", "snr"), [(0.5, None), (0.6, None), (0.6, 15), (0.8, None)])
def test_smooth_noise_counts_towards_the_snr_but_is_not_added_as_white(width, snr):
    parts = gaussian_filter(np.random.default_rng(0).standard_normal((8, *SIGNAL.shape)), width, axes=(2, 3))
    parts *= 4 / parts.std()
    parts[0] += SIGNAL
    (made,) = simulate_kspace(image(np.linalg.norm(parts, axis=0)), 1, snr=snr, noise_covariance="white")
    in_tissue, in_air = noise_in_tissue_and_air(made)
    assert in_tissue == pytest.approx(100 / made.record["snr"], rel=0.12)
    assert in_air == pytest.approx(made.record["noise_std"], rel=0.05, abs=0.2)
    assert in_air < in_tissue - 0.5


def test_dark_tissue_is_not_taken_for_air():
    values = np.where(SIGNAL > 0, 1, 0.25) + 0.01 * np.random.default_rng(0).standard_normal(SIGNAL.shape)
    values = torch.from_numpy(values).float()
    assert InputNoise.of(values).signal(values)[AIR.copy()].mean() == pytest.approx(0.25, abs=0.01)


@pytest.mark.parametrize(("given_coils", "coils", "snr"), [(1, 8, None), (8, 8, None), (8, 1, None), (4, 8, 18)])
def test_the_result_has_the_recorded_snr_in_tissue_and_in_air(given_coils, coils, snr):
    (made,) = simulate_kspace(image(magnitude(4, given_coils)), 1, coils=coils, snr=snr)
    assert made.record["snr"] == pytest.approx(snr or 25, rel=0.06)
    assert made.record["snr_from"] == ("setting" if snr else "input")
    assert noise_in_tissue_and_air(made) == pytest.approx([100 / made.record["snr"]] * 2, rel=0.07)


def test_a_masked_input_shows_its_noise_in_tissue_and_a_clean_one_none():
    (masked,), (clean,) = (simulate_kspace(image(values), 1) for values in (magnitude(2) * (SIGNAL > 0), SIGNAL))
    assert noise_in_tissue_and_air(masked) == pytest.approx([2, 2], rel=0.07)
    assert (clean.record["snr"], clean.record["snr_from"]) == (40, "default")
    assert noise_in_tissue_and_air(clean) == pytest.approx([2.5, 2.5], rel=0.1)


def test_an_snr_above_the_inputs_is_refused_and_a_range_is_cut():
    noisy = image(magnitude(4))
    with pytest.raises(MrsynthError, match=r"has an SNR of 2\d.*cannot have 40"):
        simulate_kspace(noisy, 1, snr=40)
    drawn = [made.record["snr"] for made in simulate_kspace(noisy, 12, snr=[10, 80])]
    assert 10 <= min(drawn) < 14 < 18 < max(drawn) < 27


def test_ignored_input_noise_adds_to_the_new():
    (made,) = simulate_kspace(image(magnitude(4)), 1, snr=25, input_noise="ignored", noise_covariance="white")
    assert noise_in_tissue_and_air(made)[0] == pytest.approx(4 * 2**0.5, rel=0.05)


def test_shrinking_to_a_matrix_lowers_the_inputs_noise():
    one_phase = {"sequence": "spin-echo", "spread": 0, "echo_shift": 0}  # The edge's ringing depends on the phase.
    (made,) = simulate_kspace(image(magnitude(4)), 1, matrix=48, **one_phase)
    assert made.noise == pytest.approx(2, rel=0.06)
    (clean,) = simulate_kspace(image(SIGNAL), 1, matrix=48, snr="inf", **one_phase)
    assert centred(rss(ifft2c(made.kspace)) - clean.image.abs(), (18, 18)).std() == pytest.approx(2, rel=0.1)


def test_simulated_coils_are_correlated_and_unequal_as_measured_ones_are():
    figures = np.mean([list(describe_covariance(simulated_covariance(16, seed)).values()) for seed in range(20)], 0)
    assert figures == pytest.approx([0.19, 0.55, 1.6], rel=0.1)


@pytest.mark.parametrize("form", ["simulated", "covariance", "noise scan", "ismrmrd"])
def test_air_has_the_covariance_that_was_asked_for(form, tmp_path):
    mixing = np.array([[1, 0, 0], [0.8j, 1, 0], [-0.5, 0.3, 2]])
    wanted, path = mixing @ mixing.conj().T, tmp_path / "noise.npy"
    np.save(path, (mixing @ torch.randn(3, 20_000, dtype=torch.cdouble).numpy()).T if form == "noise scan" else wanted)
    if form == "ismrmrd":
        (path,) = simulate_kspace(image(SIGNAL), 1, noise_covariance=path, format="ismrmrd", out=tmp_path)
    (made,) = simulate_kspace(image(magnitude(4)), 1, noise_covariance=form if form == "simulated" else path)
    found = np.cov(ifft2c(made.kspace).transpose(0, 1)[:, AIR.copy()])
    np.testing.assert_allclose(found, made.noise_covariance, atol=0.12 * made.noise**2)
    if form != "simulated":
        np.testing.assert_allclose(found / np.trace(found), wanted / np.trace(wanted), atol=0.02)


@pytest.mark.parametrize(
    ("values", "coils", "message"),
    [([[1, 2], [2, 1]], None, "not Hermitian and positive"), (np.eye(3), 8, "has 3 coils"), ([1], None, "Give a cov")],
)
def test_an_unusable_covariance_is_refused(values, coils, message, tmp_path):
    np.save(tmp_path / "noise.npy", values)
    with pytest.raises(MrsynthError, match=message):
        simulate_kspace(image(SIGNAL), 1, noise_covariance=tmp_path / "noise.npy", coils=coils)


@pytest.mark.parametrize(("noise", "coils"), [(15, 1), (20, 1), (10, 8), (8, 16)])
def test_noisy_air_does_not_count_as_tissue(noise, coils):
    values = torch.from_numpy(magnitude(noise, coils) / 130)
    assert 130 * InputNoise.of(values).tissue_mean(values) == pytest.approx(100, rel=0.04)


def test_each_slice_has_noise_of_its_own_which_is_the_same_every_time():
    (made,) = simulate_kspace(image(SIGNAL), 1, coils=2, snr=10)
    assert torch.equal(made.kspace, made.kspace)
    in_air = ifft2c(made.kspace)[:, 0, AIR[0].copy()].real
    assert np.abs(np.corrcoef(in_air) - np.eye(len(in_air))).max() < 0.1
