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
        self.slice = lru_cache(maxsize=32)(self._slice)
        self.coils = len(self.slice(self.slices // 2))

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
        with reading(self.path):
            values = np.array(self._read(index), np.complex64, order="C")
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
