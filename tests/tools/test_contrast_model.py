from pathlib import Path

import numpy as np
import pytest
import torch

from contrastive_synthesis.scripts.networks import SynthesisNetwork


@pytest.fixture(autouse=True)
def tools(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "tools")


def test_a_widened_network_computes_what_the_narrow_one_did():
    from contrast_model import widened

    narrow, wide = SynthesisNetwork(["t1", "t2"], 3, [4, 6]), SynthesisNetwork(["t1", "t2"], 5, [8, 12], True)
    for weight in narrow.parameters():
        torch.nn.init.normal_(weight, std=0.2)
    wide.load_state_dict(widened(narrow.state_dict(), wide))
    image = torch.rand(1, 2, 5, 12, 12)
    torch.testing.assert_close(wide(image.flatten(1, 2)), narrow(image[:, :, 1:4].flatten(1, 2)))


def test_the_error_in_the_brain_ignores_gain_and_background():
    from score_subsets import brain_error

    truth = np.array([0.0, 1, 1, 1, 1])
    assert brain_error(truth, 3 * np.array([9, 1.01, 0.99, 1.01, 0.99])) == pytest.approx((40, 0.01), rel=1e-3)
