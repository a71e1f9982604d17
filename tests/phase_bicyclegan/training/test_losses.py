import math

import pytest
import torch
from torch.distributions import Normal, kl_divergence

from mrsynth.imaging.physics import wrap
from phase_bicyclegan.scripts.representations import Angle, Grey
from phase_bicyclegan.scripts.training import losses
from phase_bicyclegan.scripts.training.losses import steepness

FIELD = (torch.linspace(0, 4, 24)[:, None] * torch.linspace(-3, 3, 20))[None, None]
ONES = torch.ones_like(FIELD)


def test_kl_agrees_with_torch_and_does_not_grow_with_the_batch():
    mean, log_variance = torch.randn(2, 3, 8)
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(1).mean()
    torch.testing.assert_close(losses.kl_divergence(mean.repeat(4, 1), log_variance.repeat(4, 1)), expected)


def test_least_squares_sums_the_scales():
    assert losses.least_squares([torch.tensor([-1.0, 1.0]), torch.tensor([0.5])], 1).item() == 2 + 0.25


def test_diversity_ignores_an_offset_and_is_a_quarter_turn_for_unrelated_phases():
    first, second = 2 * math.pi * torch.rand(2, 1, 1, 200, 200)
    assert losses.diversity(first, first + 2, torch.ones_like(first)).item() == pytest.approx(0, abs=1e-5)
    assert losses.diversity(first, second, torch.ones_like(first)).item() == pytest.approx(math.pi / 2, abs=0.03)


def test_an_angle_is_blind_to_offsets_wraps_and_background():
    weight, measured = ONES.clone(), wrap(FIELD + 1.3)
    weight[..., :5], measured[..., :5] = 0, -3.14
    assert Angle().distance(FIELD, measured, weight).item() == pytest.approx(0, abs=1e-5)
    torch.testing.assert_close(Angle().view(FIELD, ONES, weight), Angle().view(measured, ONES, weight))


def test_a_whole_turn_in_the_field_is_an_error():
    torn = FIELD.clone()
    torn[..., 10:] += 2 * math.pi
    assert Angle().distance(torn, wrap(FIELD), ONES) > 0.1


def test_grey_phase_is_l1_on_the_unit_range():
    assert Grey().distance(ONES * math.pi, -ONES * math.pi, ONES).item() == pytest.approx(2)


def test_steepness_is_the_decades_between_two_ramps():
    ramp, weight = torch.arange(32.0).expand(2, 1, 32, 32), torch.zeros(2, 1, 32, 32)
    weight[..., 4:-4, 4:-4] = 1
    assert steepness(0.2 * ramp, (2 * ramp) % (2 * torch.pi), weight).item() == pytest.approx(1, abs=0.01)
