import pytest
import torch
from fastmri.data.subsample import RandomMaskFunc

from mrsynth import MrsynthError
from mrsynth.common.seeds import random_stream
from mrsynth.kspace.fourier import centred
from mrsynth.kspace.masks import LINE_MASKS, PLANE_MASKS, centre_lines, sampling_mask


@pytest.mark.parametrize("kind", LINE_MASKS)
@pytest.mark.parametrize(("acceleration", "fraction"), [(4, 0.08), (8, 0.04)])
@pytest.mark.parametrize("lines", [127, 128, 233, 368])
def test_a_mask_has_its_acceleration_and_covers_the_centre(kind, acceleration, fraction, lines):
    masks = torch.stack([sampling_mask(kind, (9, lines), acceleration, random_stream(seed)) for seed in range(60)])
    assert 1 / masks.float().mean() == pytest.approx(acceleration, rel=0.02 if kind == "random" else 0.08)
    _, centre = RandomMaskFunc([fraction], [acceleration])((1, lines, 2))
    assert masks.all(0).sum() == centre_lines(lines, acceleration) == centre
    assert masks[:, lines // 2].all()


def test_equispaced_lines_are_evenly_spaced():
    outer = sampling_mask("equispaced", (9, 320), 4, random_stream(0))[:140]
    assert outer.nonzero()[:, 0].diff().unique().tolist() == [5]


@pytest.mark.parametrize("kind", PLANE_MASKS)
def test_a_mask_of_two_axes_has_its_acceleration_and_its_centre(kind):
    first, second = (sampling_mask(kind, (64, 51), 6, random_stream(seed), 0.2) for seed in (0, 1))
    assert 1 / first.float().mean() == pytest.approx(6, rel=0.08)
    assert centred(first, (13, 10)).all()
    assert not centred(first, (15, 12)).all()
    assert not torch.equal(first, second)
    neighbours = (first[:12, 1:] & first[:12, :-1]).sum() / first[:12].sum()
    assert (neighbours < 0.05) == (kind == "poisson")


def test_a_poisson_disc_that_cannot_be_reached_is_refused():
    with pytest.raises(MrsynthError, match="No Poisson-disc mask"):
        sampling_mask("poisson", (32, 32), 8, random_stream(0), 0.5)
