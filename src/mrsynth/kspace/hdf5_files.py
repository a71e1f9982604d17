"""Reading fastMRI's and SKM-TEA's files."""

import json
from pathlib import Path
from xml.etree import ElementTree

import h5py
import numpy as np
from torch import Tensor

from ..io.parameters import GRADIENT_ECHO, ScanParameters
from .raw_file import Description, RawFile, as_complex, reading

SKM_TEA_PIXEL = (0.3125, 0.8)
"""SKM-TEA keeps voxel sizes outside its scans' files. These are its protocol's, in mm."""


class FastMriFile(RawFile):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with h5py.File(path, "r") as file:
            shape = file["kspace" if "kspace" in file else "maps"].shape
            if len(shape) not in (3, 4):
                raise ValueError(f"its kspace has the shape {shape}")
            self.description = Description(shape[0], shape[1] if len(shape) == 4 else 1, shape[-2:])
            if "ismrmrd_header" in file:
                self.description.follow(ElementTree.fromstring(file["ismrmrd_header"][()]))
            self.description.patient = str(file.attrs.get("patient_id", ""))
            self.description.record = json.loads(file.attrs.get("mrsynth", "null"))
            self.has_mask = "mask" in file

    def full_kspace(self, index: int, echo: int = 0) -> Tensor:
        if self.has_mask:
            raise self.undersampled()
        return super().full_kspace(index, echo)

    def _kspace(self, index: int, echo: int) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            kspace = file["kspace"][index]
        return kspace.reshape(-1, *kspace.shape[-2:])

    def _maps(self, index: int) -> np.ndarray | None:
        with h5py.File(self.path, "r") as file:
            return file["maps"][index] if "maps" in file else None


class SkmTeaFile(RawFile):
    """Its first axis is already in image space, so one index of it is a whole slice."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with h5py.File(path, "r") as file:
            shapes = {name: file[name].shape for name in ("kspace", "target", "maps") if name in file}
        slices, *shape = next(iter(shapes.values()))[:3]
        coils = shapes["kspace"][4] if "kspace" in shapes else shapes["maps"][3] if "maps" in shapes else 1
        echoes = next((shapes[name][3] for name in ("kspace", "target") if name in shapes), 1)
        self.description = Description(
            slices, coils, tuple(shape), SKM_TEA_PIXEL, echoes, [ScanParameters(GRADIENT_ECHO)]
        )

    def image(self, index: int, echo: int) -> Tensor | None:
        with reading(self.path), h5py.File(self.path, "r") as file:
            return as_complex(file["target"][index, :, :, echo, 0]) if "target" in file else None

    def _kspace(self, index: int, echo: int) -> np.ndarray:
        with h5py.File(self.path, "r") as file:
            return np.moveaxis(file["kspace"][index, :, :, echo], -1, 0)

    def _maps(self, index: int) -> np.ndarray | None:
        with h5py.File(self.path, "r") as file:
            return np.moveaxis(file["maps"][index, ..., 0], -1, 0) if "maps" in file else None
