import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import convolve1d

from contrastive_synthesis.scripts.inference.prediction import blend_, predict
from mrsynth.nn import batching


class Leaning(torch.nn.Module):
    """Copies the first contrast into both, and adds its slope along the rows, which mirroring reverses."""

    slices, uncertainty = 3, None

    def __init__(self, lean):
        super().__init__()
        self.lean = torch.nn.Parameter(torch.tensor(lean), requires_grad=False)

    def forward(self, image):
        middle = image[:, 1:2]
        return ((middle + self.lean * (middle.roll(1, -1) - middle.roll(-1, -1))) * (middle > 0)).repeat(1, 2, 1, 1)


def inferred(volume, lean=0.0, blends=True, wanted=(0, 1)):
    return predict(Leaning(lean), torch.stack([volume, 0 * volume]), wanted, blends, "float32")


@given(st.integers(0, 1000), st.integers(1, 30))
def test_cropping_slabs_loses_no_voxel(seed, slices):
    volume = torch.rand(slices, 9, 8, generator=torch.Generator().manual_seed(seed))
    volume *= volume > 0.97
    volume[0, 4, 4] = 1
    assert torch.equal(inferred(volume, blends=False)[1], volume)
    made = inferred(volume, wanted=[1])
    blend_(volume, volume > 0)
    assert torch.equal(made[1], volume)
    assert not made[0].any()


def test_blending_cancels_what_mirroring_reverses():
    volume = (1 + torch.rand(9, 8)).expand(30, -1, -1)
    assert (inferred(volume, 0.3, blends=False)[0] - volume).abs().max() > 0.05
    torch.testing.assert_close(inferred(volume, 0.3)[0, 1:-1], volume[1:-1])


def test_the_result_does_not_depend_on_the_hardwares_batches(monkeypatch):
    volume = torch.rand(30, 9, 8).sub_(0.8).relu_()
    expected = inferred(volume, 0.3)
    monkeypatch.setitem(batching.PIXELS_PER_BATCH, "cpu", 100)
    assert torch.equal(inferred(volume, 0.3), expected)


def test_detail_is_averaged_by_1_2_1():
    stack = torch.randn(12, 6, 5)
    stack -= stack.mean((1, 2), keepdim=True)
    expected = convolve1d(stack.numpy(), [0.25, 0.5, 0.25], axis=0, mode="nearest")
    blend_(stack, torch.ones_like(stack, dtype=torch.bool))
    np.testing.assert_allclose(stack, expected, atol=1e-5)


@given(st.integers(0, 1000), st.integers(1, 12))
def test_blending_keeps_an_even_head_even_and_the_background_empty(seed, slices):
    head = torch.rand(slices, 3, 3, generator=torch.Generator().manual_seed(seed)) > 0.8
    blend_(stack := 2.0 * head, head)
    torch.testing.assert_close(stack, 2.0 * head, atol=1e-4, rtol=0)


def test_a_stripe_is_levelled():
    stack = torch.ones(21, 4, 4)
    stack[10] = 2
    blend_(stack, stack > 0)
    assert stack[:, 0, 0].diff(n=2).abs().max() < 0.05
    assert stack[:, 0, 0].sum() == pytest.approx(22)
