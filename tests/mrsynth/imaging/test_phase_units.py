import nibabel as nib
import numpy as np
import pytest
import torch
from helpers import smooth_phase, wrap

from mrsynth import MrsynthError
from mrsynth.imaging.phase_units import measured, to_radians
from mrsynth.io.volumes import read_volume

PHASE = smooth_phase((40, 41, 3))
TURNS = PHASE / (2 * np.pi)


def volume(values):
    return read_volume(nib.Nifti1Image(values.astype(np.float32), np.eye(4)))


def converted(values):
    return to_radians(volume(values), torch.ones(values.shape, dtype=torch.bool)).numpy()


@pytest.mark.parametrize(
    "stored",
    [
        pytest.param(PHASE, id="radians"),
        pytest.param(PHASE % (2 * np.pi), id="0 to 2 pi"),
        pytest.param(np.rint(1000 * PHASE), id="Philips and GE"),
        pytest.param(2 * np.floor(4096 * TURNS), id="Siemens"),
        pytest.param(np.floor(4096 * TURNS + 2048), id="Siemens without rescale"),
        pytest.param(360 * TURNS, id="degrees"),
        pytest.param(360 * TURNS % 360, id="0 to 360"),
        pytest.param(2 * 0.00367 * TURNS, id="header slope"),
    ],
)
def test_every_vendors_unit_gives_the_same_radians(stored):
    assert np.abs(wrap(converted(stored) - PHASE)).max() < 0.005


def test_radians_that_do_not_fill_a_turn_are_not_stretched():
    gentle = np.broadcast_to(np.linspace(-1, 0.7, 40)[:, None, None], PHASE.shape)
    np.testing.assert_allclose(converted(gentle), gentle, atol=1e-6)


def test_an_unknown_unit_is_refused():
    with pytest.raises(MrsynthError, match="no known unit"):
        converted(np.broadcast_to(np.linspace(0, 900, 40)[:, None, None], PHASE.shape))


def test_a_constant_background_is_not_data():
    filled = PHASE.copy()
    filled[:10] = -3.142
    assert not measured(volume(filled))[:10].any()
    assert measured(volume(filled))[10:].all()
    assert measured(volume(PHASE)).all()
