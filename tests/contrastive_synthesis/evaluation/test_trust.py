import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from contrastive_synthesis.scripts.evaluation import trust

MILLIMETRE = np.ones(3)


@given(st.integers(0, 1000), st.integers(1, 4))
def test_growing_by_millimetres_is_scipys_dilation(seed, steps):
    mask = np.random.default_rng(seed).random((9, 8, 7)) > 0.98
    assert np.array_equal(trust.grown(mask, steps, MILLIMETRE), ndimage.binary_dilation(mask, iterations=steps))


def test_a_thick_axis_grows_by_fewer_voxels():
    mask = np.zeros((15, 15, 15), bool)
    mask[7, 7, 7] = True
    grown = trust.grown(mask, 3, np.array([0.5, 1, 3]))
    assert [grown[:, 7, 7].sum(), grown[7, :, 7].sum(), grown[7, 7].sum()] == [13, 7, 3]


def test_each_lesion_gets_its_fate():
    acquired, synthetic, lesions = np.ones((3, 60, 12, 12))
    lesions[:] = 0
    # Kept, faded, inverted, too faint to count, and too small to count.
    for index, (real, made, size) in enumerate(
        [(1.4, 1.3, 3), (1.4, 1.1, 3), (1.4, 0.9, 3), (1.02, 1, 3), (1.4, 1, 2)]
    ):
        box = np.s_[4 + 11 * index : 4 + 11 * index + size, 4 : 4 + size, 4 : 4 + size]
        acquired[box], synthetic[box], lesions[box] = real, made, 1
    fates = trust.lesion_fates(acquired, synthetic, lesions > 0, 1.0, MILLIMETRE)
    assert fates == pytest.approx({"lesions": 3, "kept": 1 / 3, "lost": 2 / 3, "inverted": 1 / 3})


def test_sharpness_falls_with_blur_and_with_contrast():
    acquired = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 24, 24)), 1)
    deep = trust.deep_part(np.ones(acquired.shape, bool), MILLIMETRE)
    assert deep.sum() == 14**3
    assert trust.sharpness(acquired, 0.8 * acquired, deep, MILLIMETRE) == pytest.approx(0.8)
    assert trust.sharpness(acquired, ndimage.gaussian_filter(acquired, 1), deep, MILLIMETRE) < 0.6


def test_a_true_standard_deviation_covers_nine_tenths_and_ranks_the_errors():
    random = np.random.default_rng(0)
    sd = random.permutation(np.repeat([1.0, 3.0], [90_000, 10_000]))
    error = sd * random.normal(size=sd.shape)
    assert (trust.coverage(error, sd), trust.ranking(error, sd)) == pytest.approx((0.9, 3), rel=0.02)
    assert trust.ranking(error, random.permutation(sd)) == pytest.approx(1, abs=0.05)
