"""The covariance of noise between coils: simulated, measured, or read from a file."""

import math
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from ..common.errors import MrsynthError
from .array_files import MAX_COILS
from .bart import COIL, map_cfl
from .opening import BART_SUFFIXES, open_raw
from .raw_file import reading

SHARED_SOURCES, SHARED_POWER, SPREAD = 8, (0.3, 0.95), 1.6
"""With 16 coils, these give a measured array's correlations: 0.19 on average and about 0.55 at most.

`SPREAD` is the noisiest coil's standard deviation over the quietest's.
"""


def simulated_covariance(coils: int, seed: int) -> Tensor:
    """Each coil has noise of its own, and a share of a few sources that all coils see."""
    random = np.random.default_rng(seed)
    coupling = random.standard_normal((coils, SHARED_SOURCES)) + 1j * random.standard_normal((coils, SHARED_SOURCES))
    coupling *= np.sqrt(random.uniform(*SHARED_POWER, (coils, 1))) / np.linalg.norm(coupling, axis=1, keepdims=True)
    correlation = coupling @ coupling.conj().T
    np.fill_diagonal(correlation, 1)
    deviations = random.permutation(np.geomspace(1, SPREAD, coils))
    return _normalised(torch.from_numpy(correlation * np.outer(deviations, deviations)))


def covariance_of(samples: Tensor) -> Tensor:
    """The covariance of noise (coil, sample): the expectation of n times its conjugate transpose."""
    samples = samples.to(torch.cdouble)
    return samples @ samples.mH / samples.shape[1]


def read_covariance(path: Path) -> Tensor:
    """Read a covariance or a noise scan from a `.npy` or BART file, or the noise scan of an ISMRMRD file."""
    with reading(path):
        if path.suffix.lower() == ".npy":
            values = np.load(path)
        elif path.suffix.lower() in BART_SUFFIXES:
            values = _coils_first(map_cfl(path))
        elif (scan := open_raw(path).noise()) is None:
            raise MrsynthError(f"{path} holds no noise scan. Give one, or a covariance matrix.")
        else:
            values = scan.numpy()
        matrix = torch.from_numpy(np.array(values, np.complex128))
    if matrix.ndim != 2 or not 0 < min(matrix.shape) <= MAX_COILS or not matrix.isfinite().all() or not matrix.any():
        raise MrsynthError(
            f"{path} holds the shape {tuple(matrix.shape)}, or no usable values. "
            "Give a covariance (coil, coil) or a noise scan (coil, sample)."
        )
    if len(matrix) != matrix.shape[1]:
        return _normalised(covariance_of(matrix if len(matrix) < matrix.shape[1] else matrix.T))
    tolerance = 1e-4 * matrix.abs().max()
    if (matrix - matrix.mH).abs().max() > tolerance or torch.linalg.eigvalsh(matrix)[0] < -tolerance:
        raise MrsynthError(f"{path} is square, but not Hermitian and positive. Give a covariance or a noise scan.")
    return _normalised(matrix)


def describe_covariance(covariance: Tensor) -> dict[str, float]:
    """The mean and the largest correlation between two coils, and the ratio of the extreme standard deviations."""
    deviations = covariance.diagonal().real.sqrt()
    covariance, deviations = covariance[deviations > 0][:, deviations > 0], deviations[deviations > 0]
    if len(deviations) < 2:
        return {"noise_correlation": math.nan, "largest_noise_correlation": math.nan, "noise_spread": math.nan}
    between = (covariance.abs() / deviations.outer(deviations))[~torch.eye(len(deviations), dtype=torch.bool)]
    return {
        "noise_correlation": float(between.mean()),
        "largest_noise_correlation": float(between.max()),
        "noise_spread": float(deviations.max() / deviations.min()),
    }


def _coils_first(array: np.ndarray) -> np.ndarray:
    """BART keeps coils in one dimension, and a covariance's columns in the next."""
    if array.shape[COIL] == 1:
        return array.squeeze()
    return np.moveaxis(array, COIL, 0).reshape(array.shape[COIL], -1)


def _normalised(covariance: Tensor) -> Tensor:
    return (covariance / covariance.diagonal().real.mean()).to(torch.cfloat)
