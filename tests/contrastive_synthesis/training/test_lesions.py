import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from contrastive_synthesis.scripts.model import ContrastModel
from contrastive_synthesis.scripts.settings import ContrastTrainingSettings
from contrastive_synthesis.scripts.training.examples import Examples
from contrastive_synthesis.scripts.training.lesions import LesionPainter, bright_spots, emphasis

NAMES = ["flair", "mra", "t1", "t2"]


def batch(count=8):
    """White matter in the left half, and cortex beside it."""
    white, cortex = torch.tensor([[0.9, 1.0, 1.1, 0.8], [1.1, 1.0, 0.8, 1.3]])[..., None, None, None]
    image = torch.where(torch.arange(48) < 24, white, cortex).expand(count, 4, 5, 48, 48).clone()
    roles = torch.tensor([False, False, True, True]).expand(count, -1)
    return {
        "image": image,
        "labels": torch.zeros(count, 1, 48, 48),
        "given": roles,
        "wanted": ~roles,
        "gap": torch.ones(count),
    }


@given(st.integers(0, 1000))
def test_lesions_lie_in_white_matter_and_are_dark_in_t1_and_bright_in_t2_and_flair(seed):
    torch.manual_seed(seed)
    patches = batch()
    painted, lesions = LesionPainter(NAMES)(patches["image"], patches["given"], patches["gap"])
    flair, mra, t1, t2 = (painted - patches["image"]).unbind(1)
    assert 0.002 < lesions[..., :24].mean() < 0.35
    assert not lesions[..., 28:].any()
    assert (flair > 0)[lesions[:, 0] > 1e-3].all()
    assert t1.min() < 0 == t1.max() == t2.min() < t2.max()
    assert not mra.any()


def test_one_known_contrast_cannot_tell_white_matter():
    patches = batch()
    patches["image"][:, [0, 3]] = 0
    assert not LesionPainter(NAMES)(patches["image"], patches["given"], patches["gap"])[1].any()


def test_a_bright_spot_is_found_without_labels_but_noise_and_shading_are_not():
    flair = torch.linspace(0.8, 1.3, 48).expand(1, 1, 48, 48) + 0.05 * torch.randn(1, 1, 48, 48)
    assert not bright_spots(flair).any()
    flair[..., 20:25, 20:25] *= 1.4
    found = bright_spots(flair)
    assert found[..., 21:24, 21:24].all()
    assert found.sum() <= 25


def test_small_lesions_count_more_for_each_pixel_than_large_ones():
    lesions = torch.zeros(64, 64)
    lesions[5:7, 5:7] = lesions[30:60, 30:60] = 1
    assert emphasis(lesions)[[5, 45, 20], [5, 45, 20]].tolist() == pytest.approx([1, 0.25, 0], abs=0.03)


def examples_with(**settings):
    return Examples(NAMES, 3, ContrastModel().settings(ContrastTrainingSettings, settings))


def test_labels_and_paint_are_weighted_except_where_a_contrast_could_not_be_painted():
    examples, patches = examples_with(distortion=0, painting=1), batch()
    patches["labels"][..., 10, 40] = 1
    example = examples(patches)
    core = example.lesions[:, 0, :, :24] > 0.99
    assert core.any()
    assert example.weights[:, 0, :, :24][core].min() > 1.9
    assert example.weights[:, 1, :, :24][core].max() < 0.1
    assert (example.weights[..., 10, 40] > 4.9).all()
    assert torch.equal(examples.eval()(patches).image, patches["image"][:, :, 1:4])


def test_reduced_precision_changes_no_example():
    examples, made = examples_with(), []
    for is_reduced in (False, True):
        torch.manual_seed(0)
        with torch.autocast("cpu", torch.bfloat16, enabled=is_reduced):
            made.append(examples(batch()))
    assert all(map(torch.equal, *made, strict=True))
