import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import PSNRMetric
from scipy import stats

from mrsynth.evaluation import metrics
from mrsynth.evaluation.statistics import mean_interval, paired_tests

RANDOM = np.random.default_rng(0)


def test_the_interval_covers_the_true_mean_19_times_in_20():
    intervals = (mean_interval(sample) for sample in RANDOM.normal(3, 2, (1000, 5)))
    assert np.mean([low < 3 < high for _, low, high in intervals]) == pytest.approx(0.95, abs=0.02)


def test_the_tests_follow_their_definitions():
    differences = np.array([0.3, -0.1, 0.4, 0.8, 0.2, 0.5])
    z, found = differences.mean() / differences.std(ddof=1) * math.sqrt(6), paired_tests(differences)
    assert (found["z"], found["z_p"]) == pytest.approx((z, math.erfc(z / math.sqrt(2))))
    assert found["ks"] == pytest.approx(stats.kstest(stats.zscore(differences, ddof=1), "norm").statistic)
    assert found["t_p"] > found["z_p"]
    assert found["ks_p"] > 0.05 > paired_tests([0, 0.1, 0, 0.1, 0.05, 9])["ks_p"]


def test_what_cannot_be_tested_is_left_empty():
    assert mean_interval([1.0]) == (1, None, None)
    assert mean_interval([math.inf, 1]) == (math.inf, None, None)
    assert set(paired_tests([1.0]).values()) == set(paired_tests([0.0] * 5).values()) == {None}


@given(st.floats(0, 3))
def test_the_overlap_of_two_normals_is_bhattacharyyas(distance):
    sample = stats.norm.ppf(np.linspace(0, 1, 20_002)[1:-1])
    histograms = (metrics.histogram(values, -4, 7) for values in (sample, sample + distance))
    assert metrics.bhattacharyya(*histograms) == pytest.approx(math.exp(-(distance**2) / 8), abs=0.01)


def test_psnr_agrees_with_monais():
    first, second = torch.rand(2, 1, 1, 9, 9, 9)
    assert metrics.psnr(first.numpy(), second.numpy(), 2) == pytest.approx(PSNRMetric(2)(first, second).item())


@pytest.mark.parametrize("slices", [1, 3, 9])
def test_ssim_is_one_for_equal_volumes_of_any_thickness(slices):
    volume = RANDOM.random((12, 13, slices))
    assert metrics.ssim(volume, volume, 1)[0] == pytest.approx(1)
    assert metrics.ssim(volume, volume[::-1], 1)[0] < 0.5
