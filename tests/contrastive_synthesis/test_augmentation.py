import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from contrastive_synthesis.scripts.augmentation import other_head, other_quality, other_scanner


def patches(seed):
    """A disc of tissue in two contrasts, of which the second is twice the first, and a missing third."""
    torch.manual_seed(seed)
    position = torch.linspace(-1, 1, 24)
    first = (1 + torch.rand(4, 3, 24, 24)) * (position[:, None] ** 2 + position**2 < 0.4)
    return torch.stack([first, 2 * first, 0 * first], 1)


@given(st.integers(0, 1000))
def test_all_contrasts_turn_together_and_keep_a_sharp_outline(seed):
    image = patches(seed)
    turned = other_head(image, 0.5)
    assert [torch.equal(*pair) for pair in zip(turned, image, strict=True)] == [False, False, True, True]
    torch.testing.assert_close(turned[:, 1], 2 * turned[:, 0])
    assert not turned[:, 2].any()
    assert turned[turned != 0].min() >= 1 - 1e-5


@given(st.integers(0, 1000))
def test_a_worse_scan_shows_the_same_head(seed):
    image = patches(seed)
    assert torch.equal(other_quality(image, 1) > 0, image > 0)


@pytest.mark.parametrize("augment", [other_head, other_quality, other_scanner])
def test_reduced_precision_changes_no_patch(augment):
    expected = augment(patches(0), 1)
    with torch.autocast("cpu", torch.bfloat16):
        assert torch.equal(augment(patches(0), 1), expected)
    assert not torch.equal(expected, patches(0))
