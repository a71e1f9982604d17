import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mrsynth.imaging.physics import mean_angle, noise_level, phase_noise, steps, wrap


@given(st.floats(-200, 200))
def test_wrapping_takes_off_whole_turns(angle):
    wrapped = wrap(torch.tensor(angle, dtype=torch.float64)).item()
    assert abs(wrapped) <= math.pi + 1e-12
    assert np.exp(1j * wrapped) == pytest.approx(np.exp(1j * angle))


def test_steps_sum_back_to_the_image():
    image = torch.randn(2, 1, 5, 6)
    down, right = steps(image).split(1, 1)
    torch.testing.assert_close(image[:, :, :1] + down.cumsum(2)[:, :, :-1], image[:, :, 1:])
    torch.testing.assert_close(image[..., :1] + right.cumsum(3)[..., :-1], image[..., 1:])


def test_the_mean_angle_crosses_the_wrap():
    assert abs(mean_angle(torch.tensor([3.0, -3.0]), torch.ones(2), (0,)).item()) == pytest.approx(math.pi)


def test_noise_is_measured_without_air():
    image = torch.linspace(0.5, 1, 200) + 0.03 * torch.randn(200, 200)
    assert noise_level(image, image > 0.15) == pytest.approx(0.03, rel=0.05)


def test_phase_noise_grows_as_signal_falls_and_is_uniform_in_air():
    strong, weak, air = phase_noise(torch.tensor([1.0, 0.25, 0.0])[:, None].expand(3, 50_000), 0.01).std(1).tolist()
    assert (strong, weak, air) == pytest.approx((0.01, 0.04, math.pi / 3**0.5), rel=0.03)


@pytest.mark.parametrize("snr", [4.5, 6, 20])
def test_phase_noise_from_a_noisy_magnitude_is_that_of_the_complex_signal(snr):
    signal = snr + torch.view_as_complex(torch.randn(50_000, 2))
    torch.testing.assert_close(
        phase_noise(signal.abs(), 1.0).abs().median(), signal.angle().abs().median(), rtol=0.06, atol=0
    )
