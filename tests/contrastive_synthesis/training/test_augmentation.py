import torch
from hypothesis import given
from hypothesis import strategies as st

from contrastive_synthesis.scripts.training.augmentation import (
    mistaken,
    other_head,
    other_quality,
    other_scanner,
    thicker_slices,
)


def patches(seed):
    """A disc of tissue in two contrasts, of which the second is twice the first, and a missing third."""
    torch.manual_seed(seed)
    position = torch.linspace(-1, 1, 24)
    first = (1 + torch.rand(4, 3, 24, 24)) * (position[:, None] ** 2 + position**2 < 0.4)
    return torch.stack([first, 2 * first, 0 * first], 1)


@given(st.integers(0, 1000))
def test_all_contrasts_turn_together_and_keep_a_sharp_outline(seed):
    image = patches(seed)
    turned, labels = other_head(image, (image[:, :1, 1] > 0).float(), 0.5)
    assert torch.equal(labels[:, 0] > 0.5, turned[:, 0, 1] > 0)
    assert [torch.equal(*pair) for pair in zip(turned, image, strict=True)] == [False, False, True, True]
    torch.testing.assert_close(turned[:, 1], 2 * turned[:, 0])
    assert not turned[:, 2].any()
    assert turned[turned != 0].min() >= 1 - 1e-5


@given(st.integers(0, 1000))
def test_a_worse_scan_shows_the_same_head(seed):
    image = patches(seed)
    assert torch.equal(other_quality(image, 1) > 0, image > 0)


@given(st.integers(0, 1000))
def test_another_scanner_keeps_the_background_and_what_is_missing(seed):
    image = patches(seed)
    changed = other_scanner(image, 1)
    assert not changed[image == 0].any()
    assert changed.isfinite().all()
    assert not torch.allclose(changed, image, atol=0.01)


@given(st.integers(0, 1000))
def test_thick_slices_keep_an_even_volume_and_spread_a_single_slice(seed):
    torch.manual_seed(seed)
    chosen, image = torch.tensor([[True, False], [True, True]]), torch.ones(2, 2, 9, 1, 2)
    image[..., 1] = (torch.arange(9) == 4)[:, None]
    thick = thicker_slices(image, torch.tensor([1.0, 6.0]), chosen)
    torch.testing.assert_close(thick[..., 0], image[..., 0])
    assert 0.05 < thick[0, 0, 4, 0, 1] <= 0.51
    assert torch.equal(thick[0, 1], image[0, 1])
    assert torch.equal(thick[1], image[1])  # its slices are thicker already


def test_a_contrast_that_stands_in_for_another_is_no_longer_wanted():
    image = torch.arange(3.0).view(1, 3, 1, 1, 1).expand(100, -1, -1, -1, -1)
    given = torch.tensor([True, False, False]).expand(100, -1)
    swapped, wanted = mistaken(image, given, ~given, source=0, impostor=1)
    assert 5 < swapped[:, 0].sum() < 40
    assert torch.equal(swapped[:, 0].flatten() == 1, ~wanted[:, 1])
