"""The signal model's laws, at odd and even sizes."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mrsynth.kspace.coils import LoopArray
from mrsynth.kspace.encoding import Encoding
from mrsynth.kspace.fourier import combine, encode, fft2c, ifft2c, rss

sizes = st.tuples(st.integers(1, 17), st.integers(1, 17))


def noise(*shape):
    return torch.randn(*shape, dtype=torch.complex128)


def array(coils, size, seed=0, axes=(2, 1, 0)):
    return LoopArray(coils, Encoding((5, *size), np.diag([4.0, 2, 2, 1])[:, [*axes, 3]], axes), seed)


@given(sizes)
def test_the_transform_is_the_centred_sum(size):
    image = noise(*size)
    rows, columns = (np.arange(n) - n // 2 for n in size)
    left, right = (np.exp(-2j * np.pi * np.outer(k, k) / len(k)) / len(k) ** 0.5 for k in (rows, columns))
    np.testing.assert_allclose(fft2c(image), left @ image.numpy() @ right, atol=1e-10)


@given(sizes)
def test_parseval_and_the_inverse(size):
    image = noise(3, *size)
    torch.testing.assert_close(fft2c(image).norm(), image.norm())
    torch.testing.assert_close(ifft2c(fft2c(image)), image)


@given(sizes, st.integers(1, 5))
def test_combining_is_the_adjoint_of_encoding(size, coils):
    image, maps, kspace = noise(2, *size), noise(2, coils, *size), noise(2, coils, *size)
    torch.testing.assert_close(
        (encode(image, maps).conj() * kspace).sum(), (image.conj() * combine(kspace, maps)).sum()
    )


@given(sizes, st.integers(1, 33), st.integers(0, 99), st.sampled_from([(2, 1, 0), (1, 2, 0), (0, 2, 1), (2, 0, 1)]))
def test_the_root_sum_of_squares_of_noiseless_coils_is_the_magnitude(size, coils, seed, axes):
    image, maps = noise(*size).cfloat(), array(coils, size, seed, axes).maps(seed % 5)
    assert maps.shape == (coils, *size)
    torch.testing.assert_close(rss(ifft2c(encode(image, maps))), image.abs(), atol=1e-5, rtol=1e-5)


def test_coils_are_smooth_distinct_and_vary_with_the_seed():
    maps = array(8, (64, 64)).maps(2)
    assert maps.diff(dim=1).abs().mean() < 0.02
    assert (maps - array(8, (64, 64)).maps(3)).abs().mean() < 0.05
    assert len({int(coil.abs().argmax()) for coil in maps}) == 8
    assert (maps.abs() - array(8, (64, 64), seed=1).maps(2).abs()).abs().mean() > 0.03


@pytest.mark.parametrize("seed", range(3))
def test_eight_coils_can_unfold_twofold_aliasing(seed):
    """SENSE's geometry factor at R = 2 is near 1 for a real array, and infinite for coils that see alike."""
    pairs = array(8, (32, 32), seed).maps(2).unflatten(2, (2, 16)).permute(1, 3, 0, 2)
    assert torch.linalg.inv(pairs.mH @ pairs)[..., 0, 0].real.sqrt().mean() < 1.4
