"""Coil maps from a file: stored as such, or estimated from measured k-space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..errors import MrsynthError
from .bart import read_cfl
from .coils import fitted
from .encoding import Encoding
from .fourier import rss
from .raw import is_skm_tea, reading

MAX_CALIBRATION, MIN_CALIBRATION = 24, 10
ESPIRIT_MATRIX = 96
"""Maps are smooth, so ESPIRiT works on no more of k-space's centre than this."""


class MapsFile:
    """The slices of a `.npy`, BART, SKM-TEA or fastMRI file, each read when it is needed.

    With `estimate`, the file holds measured k-space, from which ESPIRiT estimates the maps.
    """

    def __init__(self, path: str | Path, estimate: bool) -> None:
        self.path, self.estimate = Path(str(path)), estimate
        with reading(self.path):
            self.slices, self._read = self._open()
        middle = self._values(self.slices // 2)
        if middle.any() and _is_kspace(middle) != estimate:
            found, option = ("no centred k-space", "--maps") if estimate else ("k-space, not maps", "--maps-from")
            raise MrsynthError(f"{self.path} holds {found}. Did you mean {option}?")
        self.coils, self.slice = len(middle), lru_cache(maxsize=None if estimate else 32)(self._slice)
        self.slice(self.slices // 2)  # so that a file without usable maps stops the run at once

    def __reduce__(self) -> tuple[type, tuple[Path, bool]]:
        """A data loader's spawned workers open the file for themselves."""
        return MapsFile, (self.path, self.estimate)

    def _values(self, index: int) -> np.ndarray:
        with reading(self.path):
            return np.nan_to_num(np.array(self._read(index), np.complex64, order="C"))

    def _open(self) -> tuple[int, Callable[[int], Any]]:
        suffix = self.path.suffix.lower()
        if suffix == ".h5":
            file = h5py.File(self.path, "r")
            stored = file["kspace" if self.estimate else "maps"]
            if is_skm_tea(file):
                return len(stored), lambda index: np.moveaxis(
                    stored[index, :, :, 0] if self.estimate else stored[index, ..., 0], -1, 0
                )
        elif suffix == ".npy":
            stored = np.load(self.path, mmap_mode="r")
            stored = stored[None] if stored.ndim == 3 else stored
        elif suffix in (".cfl", ".hdr", ""):
            stored = read_cfl(self.path)
        else:
            raise MrsynthError(f"{self.path} is no kind of file that holds coils. Give .npy, .cfl or .h5.")
        if stored.ndim != 4 or stored.shape[1] > min(stored.shape[2:]) or stored.dtype.kind not in "cf":
            raise MrsynthError(
                f"{self.path} holds {stored.dtype} of shape {stored.shape}. "
                "Expected complex (coil, readout, phase encoding), with or without slices in front."
            )
        return len(stored), stored.__getitem__

    def _slice(self, index: int) -> Tensor:
        """Maps that are nowhere zero. A slice without any takes its neighbour's."""
        values = self._values(index)
        maps = torch.from_numpy(espirit(values, self.path) if self.estimate else values).nan_to_num()
        strength = rss(maps)
        if not strength.any():
            middle = self.slices // 2
            if index == middle:
                raise MrsynthError(f"{self.path} gives maps that are zero in its middle slice.")
            return self.slice(index + (1 if index < middle else -1))
        # Maps are cropped to their own subject. The nearest value extends them, so that no signal of ours is lost.
        rows, columns = ndimage.distance_transform_edt(strength == 0, return_distances=False, return_indices=True)
        return (maps / strength)[:, rows, columns].contiguous()


@dataclass(frozen=True)
class GivenCoils:
    """A file's maps, stretched over a volume."""

    file: MapsFile
    encoding: Encoding

    def __len__(self) -> int:
        return self.file.coils

    def maps(self, index: int) -> Tensor:
        nearest = int((index + 0.5) * self.file.slices / self.encoding.shape[0])
        return fitted(self.file.slice(nearest), self.encoding.shape[1:])


def _is_kspace(values: np.ndarray) -> bool:
    """K-space has a sharp peak, and most of its energy in the central quarter of each axis. Maps are flat."""
    power = (np.abs(values).astype(float) ** 2).sum(0)
    centre = power[tuple(slice(3 * size // 8, 5 * size // 8 + 1) for size in power.shape)]
    return bool(centre.sum() > 0.3 * power.sum() and power.max() > 10 * power[power > 0].mean())


def espirit(kspace: np.ndarray, name: Path) -> np.ndarray:
    """Maps from the fully sampled centre of one slice's (coil, readout, phase encoding), by SigPy."""
    try:
        import sigpy
        from sigpy.mri.app import EspiritCalib
    except ImportError as error:
        raise MrsynthError(
            'Estimating maps needs SigPy. In the project\'s folder, run: pip install ".[espirit]"'
        ) from error
    if not kspace.any():
        return kspace
    sampled = kspace.any(0)
    widths = range(min(MAX_CALIBRATION, *sampled.shape), MIN_CALIBRATION - 1, -1)
    width = next((width for width in widths if sigpy.resize(sampled, [width, width]).all()), None)
    if width is None:
        raise MrsynthError(f"{name} has no fully sampled centre of {MIN_CALIBRATION} lines. Give centred k-space.")
    centre = sigpy.resize(kspace, [len(kspace), *np.minimum(sampled.shape, ESPIRIT_MATRIX)])
    with np.errstate(invalid="ignore"):
        maps = EspiritCalib(centre / np.abs(centre).max(), width, crop=0.8, max_iter=30, show_pbar=False).run()
    return np.ascontiguousarray(maps, np.complex64)
