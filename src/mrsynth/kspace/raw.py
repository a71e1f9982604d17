"""Coil-combined images from files of raw data, a few slices at a time."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from ..common.errors import MrsynthError
from ..io.parameters import ScanParameters
from .fourier import centred, ifft2c, rss
from .opening import open_raw
from .raw_file import RawFile, is_kspace

SLICES_PER_PART = 32
CALIBRATION_WIDTH = 6
"""Smooth coil images come from a window on k-space's centre, whose standard deviation is so many samples."""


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
    parameters: ScanParameters

    @classmethod
    def all_of(cls, path: Path) -> list[Self]:
        scan = open_raw(path).description
        stride = math.ceil(scan.slices / SLICES_PER_PART)
        facts = scan.shape, scan.pixel, scan.patient, scan.record is not None
        return [
            cls(path, echo, range(first, scan.slices, stride), *facts, scan.parameters_of(echo))
            for echo in range(scan.echoes)
            for first in range(stride)
        ]

    def read(self) -> tuple[nib.Nifti1Image, nib.Nifti1Image]:
        """Magnitude, and phase in radians."""
        file = open_raw(self.path)
        image = torch.stack([_combined(file, index, self.echo) for index in self.slices])
        return as_image(image.abs(), file, self.echo), as_image(image.angle(), file, self.echo)


def as_image(stack: Tensor, file: RawFile, echo: int = 0) -> nib.Nifti1Image:
    """Slices of a file as axial ones, whose rows are the readout."""
    pixel = file.description.pixel
    image = nib.Nifti1Image(stack.numpy().T, np.diag([*pixel[::-1], 2 * max(pixel), 1]))
    image.extra |= {"name": str(file.path), "parameters": file.description.parameters_of(echo)}
    return image


def measured_kspace(file: RawFile, index: int, echo: int = 0) -> Tensor:
    """A slice's k-space, which must be whole, and centred if it is the scan's middle slice."""
    kspace = file.full_kspace(index, echo)
    if index == file.description.slices // 2 and kspace.any() and not is_kspace(kspace):
        raise MrsynthError(f"{file.path} holds no centred k-space. Give k-space whose peak is in its middle.")
    return kspace


def _combined(file: RawFile, index: int, echo: int) -> Tensor:
    if (image := file.image(index, echo)) is not None:
        return image
    kspace, maps, shape = measured_kspace(file, index, echo), file.maps(index), file.description.shape
    if maps is None or maps.shape[1:] != shape:
        maps = centred(_smooth_maps(kspace), shape)
    return (maps.conj() * centred(ifft2c(kspace), shape)).sum(0)


def _smooth_maps(kspace: Tensor) -> Tensor:
    """Low-resolution coil images, with phase relative to the strongest mix of coils.

    Without that reference the maps would take the object's own smooth phase away.
    """
    rows, columns = (torch.arange(size) - size // 2 for size in kspace.shape[1:])
    coils = ifft2c(kspace * torch.exp(-(rows[:, None] ** 2 + columns**2) / (2 * CALIBRATION_WIDTH**2)))
    coils = coils / coils.abs().max().clamp(min=1e-30)
    flat = coils.flatten(1)
    strongest = torch.linalg.eigh(flat @ flat.mH).eigenvectors[:, -1]
    reference = torch.einsum("c,chw->hw", strongest.conj(), coils)
    return coils * reference.sgn().conj() / rss(coils).clamp(min=1e-30)
