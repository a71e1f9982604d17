import pytest
import torch
from fastmri.data.subsample import RandomMaskFunc

from mrsynth.kspace.masks import MASKS, centre_lines, sampling_mask
from mrsynth.seeds import random_stream


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize(("acceleration", "fraction"), [(4, 0.08), (8, 0.04)])
@pytest.mark.parametrize("lines", [127, 128, 233, 368])
def test_a_mask_has_its_acceleration_and_covers_the_centre(kind, acceleration, fraction, lines):
    masks = torch.stack([sampling_mask(kind, lines, acceleration, random_stream(seed)) for seed in range(60)])
    assert 1 / masks.float().mean() == pytest.approx(acceleration, rel=0.02 if kind == "random" else 0.08)
    _, centre = RandomMaskFunc([fraction], [acceleration])((1, lines, 2))
    assert masks.all(0).sum() == centre_lines(lines, acceleration) == centre
    assert masks[:, lines // 2].all()


def test_equispaced_lines_are_evenly_spaced():
    outer = sampling_mask("equispaced", 320, 4, random_stream(0))[:140]
    assert outer.nonzero()[:, 0].diff().unique().tolist() == [5]
