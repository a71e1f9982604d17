import nibabel as nib
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sigpy import resize

from mrsynth.kspace.encoding import Encoding
from mrsynth.kspace.fourier import centred, cropped_readout, fft2c
from mrsynth.kspace.frame import Frame

small = st.tuples(st.integers(1, 12), st.integers(1, 12))
large = st.tuples(st.integers(32, 70), st.integers(32, 70))


@given(small, small)
def test_cropping_and_padding_agree_with_sigpy(have, want):
    values = torch.randn(have, dtype=torch.cfloat)
    np.testing.assert_array_equal(centred(values, want), resize(values.numpy(), want))


@given(small, st.integers(0, 9))
def test_cropping_the_readout_undoes_oversampling(size, more):
    image = torch.randn(size, dtype=torch.cfloat)
    oversampled = fft2c(centred(image, (size[0] + more, size[1])))
    torch.testing.assert_close(cropped_readout(oversampled, size[0]), fft2c(image))


@given(large, large)
def test_a_blob_keeps_its_brightness_and_its_place_on_any_matrix(shape, matrix):
    scan, frame = Encoding((1, *shape), np.diag([5.0, 2, 3, 1]), (2, 1, 0)), Frame(matrix)
    rows, columns = np.indices(shape) - np.reshape(shape, (2, 1, 1)) * 0.45
    placed = frame.placed(torch.from_numpy(np.exp(-(rows**2 + columns**2) / 24) + 0j)).real.numpy()
    assert placed.shape == matrix
    assert placed.max() == pytest.approx(1, abs=0.1)
    middle = (np.indices(matrix) * placed).sum((1, 2)) / placed.sum()
    place = nib.affines.apply_affine(frame.encoding(scan).affine, [0, *middle])
    np.testing.assert_allclose(place, [0, 0.9 * shape[0], 1.35 * shape[1]], atol=0.05)
