"""Coil maps from a file: stored as such, or estimated from measured k-space."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..common.errors import MrsynthError
from .coils import fitted
from .encoding import Encoding
from .fourier import centred, ifft2c, rss
from .opening import open_raw
from .raw_file import calibration_width, is_kspace

MAX_CALIBRATION, MIN_CALIBRATION = 24, 10
_NOT_MAPS = "k-space, not maps"
ESPIRIT_MATRIX = 96
"""Maps are smooth, so ESPIRiT works on no more of k-space's centre than this."""
LEAST_EXPLAINED = 0.85
"""Good maps give back all but the noise of the calibration images' norm. Two constant coils give back 0.71 of noise."""


class MapsFile:
    """The maps of a file of raw data, each slice's read when it is needed.

    With `estimate`, the file holds measured k-space, from which ESPIRiT estimates the maps.
    """

    def __init__(self, path: Path, estimate: bool, coils: int | None = None) -> None:
        self.path, self.estimate, self.file = path, estimate, open_raw(path, not estimate, coils)
        self.slices, self.coils = self.file.description.slices, self.file.description.coils

    def check(self) -> None:
        """Refuse a file that holds maps for k-space, or the reverse."""
        middle = self._values(self.slices // 2)
        if middle.any() and is_kspace(middle) != self.estimate:
            found, option = ("no centred k-space", "--maps") if self.estimate else (_NOT_MAPS, "--maps-from")
            raise MrsynthError(f"{self.path} holds {found}. Did you mean {option}?")

    def _values(self, index: int) -> Tensor:
        values = self.file.kspace(index) if self.estimate else self.file.maps(index)
        if values is None:
            raise MrsynthError(f"{self.path} holds {_NOT_MAPS}. Did you mean --maps-from?")
        return values

    def slice(self, index: int) -> Tensor:
        """Maps that are nowhere zero. A slice without any takes its neighbour's."""
        return _estimated(self, index) if self.estimate else self._slice(index)

    def _slice(self, index: int) -> Tensor:
        maps = self._values(index)
        if self.estimate:
            in_view = self.file.description.shape[1] / maps.shape[2]
            maps = torch.from_numpy(espirit(maps.numpy(), self.path))
            maps = centred(maps, (maps.shape[1], round(in_view * maps.shape[2])))
        strength = rss(maps)
        if not strength.any():
            middle = self.slices // 2
            if index == middle:
                raise MrsynthError(f"{self.path} gives no maps in its middle slice, which is empty or mostly noise.")
            return self.slice(index + (1 if index < middle else -1))
        if strength.all():
            return maps / strength
        # Maps are cropped to their own subject. The nearest value extends them, so that no signal of ours is lost.
        rows, columns = ndimage.distance_transform_edt(strength == 0, return_distances=False, return_indices=True)
        return (maps / strength)[:, rows, columns].contiguous()


_estimated = lru_cache(maxsize=256)(MapsFile._slice)
"""ESPIRiT takes about a second for a slice, and its small maps about a megabyte."""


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
    """Maps from the fully sampled centre of one slice's (coil, readout, phase encoding), by SigPy.

    They are zero where they fail to explain that centre. Of noise, ESPIRiT makes equal and constant coils.
    """
    try:
        from sigpy.mri.app import EspiritCalib
    except ImportError as error:
        raise MrsynthError(
            'Estimating maps needs SigPy. In the project\'s folder, run: pip install ".[espirit]"'
        ) from error
    if not kspace.any():
        return kspace
    width = calibration_width(torch.from_numpy(kspace.any(0)), MAX_CALIBRATION)
    if width < MIN_CALIBRATION:
        raise MrsynthError(f"{name} has no fully sampled centre of {MIN_CALIBRATION} lines. Give centred k-space.")
    centre = centred(torch.from_numpy(kspace), np.minimum(kspace.shape[1:], ESPIRIT_MATRIX).tolist()).numpy()
    centre = centre / np.abs(centre).max()
    with np.errstate(invalid="ignore"):
        maps = EspiritCalib(centre, width, crop=0.8, max_iter=30, show_pbar=False).run()
    maps = np.nan_to_num(np.ascontiguousarray(maps, np.complex64))
    smooth = ifft2c(centred(centred(torch.from_numpy(centre), (width, width)), maps.shape[1:]))
    return maps * bool((torch.from_numpy(maps).conj() * smooth).sum(0).norm() > LEAST_EXPLAINED * smooth.norm())
