import numpy as np
import pytest
import torch
from monai.metrics import FIDMetric

from mrsynth.evaluation.fid import Inception, frechet_distance
from mrsynth.evaluation.pages import phase_colours


def test_the_distance_agrees_with_monai():
    first, second = torch.randn(200, 6), torch.randn(300, 6) @ torch.randn(6, 6) + 1
    assert frechet_distance(first, second) == pytest.approx(float(FIDMetric()(first, second)), rel=1e-5)


def test_with_fewer_samples_than_features_a_shift_costs_its_square():
    pool = torch.randn(10, 500)
    assert frechet_distance(pool, pool) == pytest.approx(0, abs=1e-8)
    assert frechet_distance(pool, pool + 0.1) == pytest.approx(5)


def test_inception_tells_smooth_phase_from_noise():
    pytest.importorskip("timm", reason="the fid extra is not installed")
    random, inception = np.random.default_rng(0), Inception(None, torch.device("cpu"))
    ramps = np.angle(np.exp(1j * random.uniform(0.1, 0.3, (12, 1, 1)) * np.add.outer(np.arange(64), np.arange(64))))
    smooth, noise = inception(phase_colours(ramps)), inception(phase_colours(random.uniform(-3, 3, (6, 64, 64))))
    assert smooth.shape == (12, 2048)
    assert frechet_distance(smooth[:6], smooth[6:]) < frechet_distance(smooth[:6], noise) / 2
