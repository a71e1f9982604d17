"""Coil-combined images from SKM-TEA and fastMRI files, a few slices at a time."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from xml.etree import ElementTree

import h5py
import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from ..errors import MrsynthError
from .fourier import combine, ifft2c, rss

SLICES_PER_PART = 32
SKM_TEA_PIXEL = (0.3125, 0.8)
"""In mm. SKM-TEA keeps voxel sizes outside its scans' files, and these are its protocol's."""
CALIBRATION_WIDTH = 6
"""In samples: the standard deviation of the window on k-space's centre that gives smooth coil images."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file of raw data into one message."""
    try:
        yield
    except (OSError, LookupError, ValueError, TypeError, ElementTree.ParseError) as error:
        raise MrsynthError(f"{path} cannot be read as multi-coil data ({error}). Check its layout.") from error


def is_skm_tea(file: h5py.File) -> bool:
    return any(name in file and file[name].ndim == 5 for name in ("kspace", "target", "maps"))


@dataclass(frozen=True)
class RawPart:
    """Every few slices of one echo. Each part spans its scan, so all parts agree on the scan's intensity."""

    path: Path
    echo: int
    slices: range
    shape: tuple[int, ...]
    pixel: tuple[float, ...]
    patient: str
    synthetic: bool

    @classmethod
    def all_of(cls, path: Path) -> list[Self]:
        with reading(path), h5py.File(path, "r") as file:
            if is_skm_tea(file):
                slices, *shape, echoes, _ = file["target" if "target" in file else "kspace"].shape
                pixel: tuple[float, ...] = SKM_TEA_PIXEL
            else:
                slices, echoes = len(file["kspace"]), 1
                shape, pixel = _fastmri_geometry(file)
            origin = str(file.attrs.get("patient_id", "")), "mrsynth" in file.attrs
        stride = math.ceil(slices / SLICES_PER_PART)
        ranges = [range(first, slices, stride) for first in range(stride)]
        return [cls(path, echo, indices, tuple(shape), pixel, *origin) for echo in range(echoes) for indices in ranges]

    def read(self) -> tuple[nib.Nifti1Image, nib.Nifti1Image]:
        """Magnitude, and phase in radians, as axial slices whose rows are the file's."""
        with reading(self.path), h5py.File(self.path, "r") as file:
            if "mask" in file:
                raise MrsynthError(f"{self.path} is undersampled, as fastMRI's test files are. Give full k-space.")
            read_slice = self._skm_tea_slice if is_skm_tea(file) else self._fastmri_slice
            image = torch.stack([read_slice(file, index) for index in self.slices]).numpy().T
        affine = np.diag([*self.pixel[::-1], 2 * max(self.pixel), 1])
        images = nib.Nifti1Image(np.abs(image), affine), nib.Nifti1Image(np.angle(image), affine)
        for part in images:
            part.extra["name"] = str(self.path)
        return images

    def _skm_tea_slice(self, file: h5py.File, index: int) -> Tensor:
        """SKM-TEA's first axis is already in image space, so one index of it is a whole slice."""
        if "target" in file:
            return _complex(file["target"][index, :, :, self.echo, 0])
        kspace, maps = file["kspace"][index, :, :, self.echo], file["maps"][index, :, :, :, 0]
        return combine(_complex(kspace).permute(2, 0, 1), _complex(maps).permute(2, 0, 1))

    def _fastmri_slice(self, file: h5py.File, index: int) -> Tensor:
        kspace = _complex(file["kspace"][index])
        kspace = kspace.view(-1, *kspace.shape[-2:])
        maps = _complex(file["maps"][index]) if "maps" in file else self._smooth_maps(kspace)
        top, left = ((size - kept) // 2 for size, kept in zip(kspace.shape[1:], self.shape, strict=True))
        return combine(kspace, maps)[top : top + self.shape[0], left : left + self.shape[1]]

    @staticmethod
    def _smooth_maps(kspace: Tensor) -> Tensor:
        """Low-resolution coil images, with phase relative to the strongest mix of coils.

        Without that reference the maps would take the object's own smooth phase away.
        """
        rows, columns = (torch.arange(size) - size // 2 for size in kspace.shape[1:])
        coils = ifft2c(kspace * torch.exp(-(rows[:, None] ** 2 + columns**2) / (2 * CALIBRATION_WIDTH**2)))
        flat = coils.flatten(1)
        strongest = torch.linalg.eigh(flat @ flat.mH).eigenvectors[:, -1]
        reference = torch.einsum("c,chw->hw", strongest.conj(), coils)
        return coils * reference.sgn().conj() / rss(coils).clamp(min=1e-30)


def _complex(values: np.ndarray) -> Tensor:
    if values.dtype.kind != "c":
        raise ValueError(f"it holds {values.dtype}, not complex numbers")
    return torch.from_numpy(values.astype(np.complex64, copy=False))


def _fastmri_geometry(file: h5py.File) -> tuple[list[int], tuple[float, ...]]:
    """The matrix without its oversampling, and the pixel size. Without a header, the whole matrix and 1 mm."""
    stored = list(file["kspace"].shape[-2:])
    if file["kspace"].ndim not in (3, 4):
        raise ValueError(f"its kspace has the shape {file['kspace'].shape}")
    if "ismrmrd_header" not in file:
        return stored, (1.0, 1.0)
    header = ElementTree.fromstring(file["ismrmrd_header"][()])

    def recon(element: str, defaults: list[int]) -> list[float]:
        texts = (header.findtext(f".//{{*}}reconSpace/{{*}}{element}/{{*}}{axis}") for axis in "xy")
        return [float(text or default) for text, default in zip(texts, defaults, strict=True)]

    matrix = [int(size) for size in recon("matrixSize", stored)]
    pixel = tuple(np.divide(recon("fieldOfView_mm", matrix), matrix).tolist())
    return np.minimum(matrix, stored).tolist(), pixel
