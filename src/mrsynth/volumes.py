"""Reading and writing volumes. In memory, every volume's axes run as near as they can to right, anterior, superior."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from monai.data import MetaTensor
from nibabel.filebasedimages import ImageFileError
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from nibabel.spatialimages import HeaderDataError, SpatialImage
from torch import Tensor

from .errors import MrsynthError
from .files import replacing

Source = str | PathLike[str] | SpatialImage | MetaTensor
"""A volume file, or an image in memory."""

MAX_VOXELS = 2**30
SYNTHETIC = "mrsynth synthetic"
"""How the description in the header of every output begins."""


@dataclass(frozen=True)
class Grid:
    """Where the voxels of a volume lie, and how its file orders them."""

    shape: tuple[int, ...]
    affine: np.ndarray
    stored: SpatialImage
    name: str

    @property
    def spacing(self) -> np.ndarray:
        return nib.affines.voxel_sizes(self.affine)


@dataclass(frozen=True)
class Volume:
    """Float32 voxels (x, y, z) on their grid."""

    voxels: Tensor
    grid: Grid


def read_grid(source: Source) -> Grid:
    """Read and check the header alone."""
    image = _open(source)
    name = image.get_filename() or image.extra.get("name", "The image in memory")
    shape = (*image.shape, 1, 1)[:3]
    if np.prod(image.shape[3:]) > 1:
        raise MrsynthError(f"{name} holds {np.prod(image.shape[3:])} volumes. Save the one you want by itself.")
    if not 0 < np.prod(shape, dtype=float) <= MAX_VOXELS:
        raise MrsynthError(f"{name} claims {shape} voxels, and the limit is 1024 cubed. Check its header.")
    if image.get_data_dtype().kind not in "iuf":
        raise MrsynthError(f"{name} holds complex or colour voxels. Save its magnitude or its phase by itself.")
    affine = image.affine
    if affine is None or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise MrsynthError(f"{name} has no usable affine. Convert it again from the original.")
    orientation = io_orientation(affine)
    upright = tuple(shape[axis] for axis in np.argsort(orientation[:, 0]))
    return Grid(upright, affine @ inv_ornt_aff(orientation, shape), image, name)


def read_volume(source: Source) -> Volume:
    """Read a volume. NaN and infinity, which some tools write outside the head, become zero."""
    grid = read_grid(source)
    with _reading(grid.name):
        stored = np.asarray(grid.stored.dataobj, dtype=np.float32)
    upright = apply_orientation(stored.reshape((*stored.shape, 1, 1)[:3]), io_orientation(grid.stored.affine))
    # Files keep the first axis innermost. Copying in that order avoids a slow transpose.
    voxels = torch.from_numpy(upright.copy(order="F"))
    return Volume(voxels.nan_to_num_(0, 0, 0), grid)


def synthetic_image(volume: Volume, summary: str, provenance: Mapping[str, Any]) -> nib.Nifti1Image:
    """A float32 image on exactly the grid that was read, whose header says that it is synthetic and how it was made."""
    stored = volume.grid.stored
    as_stored = ornt_transform(io_orientation(np.eye(4)), io_orientation(stored.affine))
    voxels = apply_orientation(volume.voxels.numpy(), as_stored).reshape(stored.shape[:3])
    image = nib.Nifti1Image(voxels, stored.affine, dtype=np.float32)
    image.header.set_xyzt_units("mm")
    if isinstance(stored, nib.Nifti1Pair) and (stored.header["qform_code"] or stored.header["sform_code"]):
        image.set_qform(*stored.get_qform(coded=True), update_affine=False)
        image.set_sform(stored.affine, int(stored.header["sform_code"]), update_affine=False)
    image.header["descrip"] = f"{SYNTHETIC} {summary}".encode()[:79]
    record = json.dumps({"synthetic": True, **provenance}).encode()
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", record))
    return image


def is_synthetic(path: Path) -> bool:
    """Whether mrsynth wrote this file. A broken file is reported when it is read, not here."""
    try:
        image = _open(path)
    except MrsynthError:
        return False
    return isinstance(image, nib.Nifti1Image) and image.header["descrip"].item().startswith(SYNTHETIC.encode())


def write_image(image: nib.Nifti1Image, path: Path) -> SpatialImage:
    """Save an image, and return it as a reference to the file, which holds no voxels in memory."""
    with replacing(path) as partial:
        nib.save(image, partial)
    return _open(path)


def _open(source: Source) -> SpatialImage:
    if isinstance(source, SpatialImage):
        return source
    if isinstance(source, MetaTensor):
        voxels = source.as_tensor().detach().float().cpu().numpy()
        return nib.Nifti1Image(voxels[0] if voxels.shape[:-3] == (1,) else voxels, source.affine.cpu().numpy())
    if not isinstance(source, str | PathLike):
        raise MrsynthError(f"Give a path, a nibabel image or a MetaTensor, not {type(source).__name__}.")
    if not Path(source).is_file():
        problem = (
            "is a folder. Give a NIfTI file; dcm2niix converts DICOM" if Path(source).is_dir() else "does not exist"
        )
        raise MrsynthError(f"{source} {problem}.")
    with _reading(source):
        image = nib.load(source, mmap=False)
    if not isinstance(image, SpatialImage):
        raise MrsynthError(f"{source} is not a volume. Give a NIfTI or MGZ file.")
    return image


@contextmanager
def _reading(name: object) -> Iterator[None]:
    try:
        yield
    except (ImageFileError, HeaderDataError, OSError, EOFError, ValueError, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise MrsynthError(f"{name} cannot be read ({cause}). Give a whole NIfTI or MGZ file.") from error
