from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.metrics import structural_similarity

from mrsynth.evaluation import metrics


@given(st.integers(0, 1000), st.sampled_from([0, -1000]), st.integers(1, 25))
def test_skipping_the_background_and_working_in_slabs_change_no_ssim(seed, air, slab):
    random = np.random.default_rng(seed)
    acquired, synthetic = np.full((2, 30, 24, 20), air, float)
    for image in (acquired, synthetic):
        part = image[tuple(slice(start, start + 5) for start in random.integers(0, 18, 3))]
        part += random.random(part.shape)
    mean, local = structural_similarity(acquired, synthetic, data_range=2, full=True)
    with patch.object(metrics, "SLAB", slab):
        our_mean, our_local = metrics.ssim(acquired, synthetic, 2)
    assert our_mean == pytest.approx(mean)
    np.testing.assert_allclose(our_local, local, atol=1e-5)
