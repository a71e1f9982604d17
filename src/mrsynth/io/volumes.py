"""Reading and writing volumes. In memory, every volume's axes run as near as they can to right, anterior, superior."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
import torch
from isal import igzip
from nibabel.arrayproxy import ArrayProxy
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation, ornt_transform
from nibabel.spatialimages import SpatialImage
from torch import Tensor

from ..common.errors import MrsynthError
from .dicom import Series, find_series
from .files import replacing
from .names import SYNTHETIC
from .opening import Source, open_image, reading

MAX_VOXELS = 2**30
MOST_PACKED = {".nii": 1, ".mgh": 1, ".gz": 1032, ".mgz": 1032}
"""The most voxels that a byte of such a file can hold."""
VOXEL_SIZES, LONGEST_BODY = (0.01, 15.0), 2500.0
"""A voxel's shortest side must lie in the first range, and a scan may be as long as the second, in mm."""
MILLIMETRES = {1: 1000.0, 3: 0.001}
"""A metre and a micron have so many mm. The keys are NIfTI's codes for them."""
SELF_CONTAINED = (".nii", ".nii.gz", ".mgz", ".mgh")
"""A header of any other format may name a file of voxels."""
OUTPUT_SUFFIXES = {"nifti": ".nii.gz", "dicom": ""}
"""A DICOM series is a folder, and so has no suffix."""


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

    def sample(self, most: int) -> np.ndarray:
        """Evenly spaced voxels. Their step is odd, so that they do not keep to a few columns."""
        values = self.voxels.numpy().ravel(order="K")
        return values[:: 1 + 2 * (values.size // most)]


def read_grid(source: Source, part: str = "magnitude") -> Grid:
    """Read and check the header alone."""
    image = open_image(source, part)
    name = image.get_filename() or image.extra.get("name", "The image in memory")
    shape = (*image.shape, 1, 1)[:3]
    if np.prod(image.shape[3:]) > 1:
        raise MrsynthError(f"{name} holds {np.prod(image.shape[3:])} volumes. Give one, such as {name}/0.")
    if not 0 < np.prod(shape, dtype=float) <= MAX_VOXELS:
        raise MrsynthError(f"{name} claims {shape} voxels, and the limit is 1024 cubed. Check its header.")
    packing = MOST_PACKED.get(Path(image.get_filename() or "").suffix.lower())
    if packing and Path(name).is_file() and np.prod(shape) > packing * Path(name).stat().st_size:
        raise MrsynthError(f"{name} is cut short: it cannot hold the {shape} voxels that it claims. Copy it again.")
    if packing and Path(name).is_file() and np.prod(shape) > max(2**28, 500 * Path(name).stat().st_size):
        raise MrsynthError(f"{name} is too small for a scan of {shape} voxels, so it is blank. Check how it was made.")
    if image.get_data_dtype().kind not in "iuf":
        raise MrsynthError(f"{name} holds complex or colour voxels. Save its magnitude or its phase by itself.")
    affine = image.affine
    if affine is None or not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise MrsynthError(f"{name} has no usable affine. Convert it again from the original.")
    affine = _in_millimetres(image, name, shape)
    orientation = io_orientation(affine)
    upright = tuple(shape[axis] for axis in np.argsort(orientation[:, 0]))
    return Grid(upright, affine @ inv_ornt_aff(orientation, shape), image, name)


def _in_millimetres(image: Any, name: str, shape: tuple[int, ...]) -> np.ndarray:
    """The affine, once its sizes are known to be a body's. Some writers state metres and mean mm, so sizes decide."""
    affine, is_nifti = image.affine, isinstance(image, nib.Nifti1Pair)
    sizes = nib.affines.voxel_sizes(affine)
    if is_nifti and image.header["qform_code"] and image.header["sform_code"]:
        stated, used = image.header["pixdim"][1:4], np.greater(shape, 1)
        if (np.maximum(stated / sizes, sizes / stated.clip(min=1e-9))[used] > 1.4).any():
            raise MrsynthError(
                f"{name} has voxels of {sizes.round(2)} by its sform, and of {stated.round(2)} by its qform. "
                "Set the code of the wrong one to 0, or convert it again."
            )
    if is_nifti and not VOXEL_SIZES[0] <= sizes.min() <= VOXEL_SIZES[1]:
        scale = MILLIMETRES.get(int(image.header["xyzt_units"]) % 8, 1)
        affine, sizes = np.diag([scale, scale, scale, 1]) @ affine, scale * sizes
    if not VOXEL_SIZES[0] <= sizes.min() <= VOXEL_SIZES[1] or (sizes * shape).max() > LONGEST_BODY:
        raise MrsynthError(
            f"{name} has {shape} voxels of {sizes.round(4)} mm, which is no scan of a body. "
            "Check that the voxel size in its header is in mm."
        )
    return affine


def read_volume(source: Source, part: str = "magnitude") -> Volume:
    """Read a volume. NaN and infinity, which some tools write outside the head, become zero."""
    grid = read_grid(source, part)
    data: Any = grid.stored.dataobj
    is_unscaled = type(data) is ArrayProxy  # nibabel would scale it in float64, at thrice the memory.
    with reading(grid.name):
        stored = np.asarray(data.get_unscaled() if is_unscaled else data)
        upright = apply_orientation(stored.reshape((*stored.shape, 1, 1)[:3]), io_orientation(grid.stored.affine))
        # Files keep the first axis innermost. Copying in that order avoids a slow transpose.
        voxels = torch.from_numpy(upright.astype(np.float32, order="F"))
    if is_unscaled and (data.slope, data.inter) != (1, 0):
        voxels.mul_(float(data.slope)).add_(float(data.inter))
    return Volume(voxels.nan_to_num_(0, 0, 0), grid)


def content_of(source: Source, part: str = "magnitude") -> str:
    """Changes with a scan's name, header or voxels, whatever its time stamps say."""
    path = Path(source) if isinstance(source, str | PathLike) else Path()
    if path.is_file() and path.name.lower().endswith(SELF_CONTAINED):
        with reading(path), path.open("rb") as file:
            return path.name + hashlib.file_digest(file, "sha256").hexdigest()
    volume = read_volume(source, part)
    header = path.name, volume.grid.shape, volume.grid.affine.tolist(), volume.grid.stored.extra.get("person")
    return repr(header) + hashlib.sha256(volume.voxels.numpy().ravel("F").data).hexdigest()


def synthetic_image(volume: Volume, summary: str, provenance: Mapping[str, Any]) -> nib.Nifti1Image:
    """An image whose header says that it is synthetic, and how it was made."""
    return image_of(volume, f"{SYNTHETIC} {summary}", {"synthetic": True, **provenance})


def image_of(volume: Volume, description: str, record: Mapping[str, Any], dtype: Any = np.float32) -> nib.Nifti1Image:
    """An image on exactly the grid that was read. It has the same forms, codes and unit, so every reader agrees."""
    stored = volume.grid.stored
    as_stored = ornt_transform(io_orientation(np.eye(4)), io_orientation(stored.affine))
    voxels = apply_orientation(volume.voxels.numpy(), as_stored).reshape(stored.shape[:3])
    image = nib.Nifti1Image(voxels.astype(dtype, copy=False), stored.affine)
    image.header.set_xyzt_units("mm")
    if isinstance(stored, nib.Nifti1Pair):
        image.set_qform(*stored.get_qform(coded=True), update_affine=False)
        image.set_sform(stored.affine, int(stored.header["sform_code"]), update_affine=False)
        if (unit := int(stored.header["xyzt_units"]) % 8) in MILLIMETRES:
            image.header["xyzt_units"] = unit
    image.header["descrip"] = description.encode()[:79]
    image.header.extensions.append(nib.nifti1.Nifti1Extension("comment", json.dumps(record).encode()))
    return image


def is_synthetic(path: Path) -> bool:
    """Whether mrsynth wrote this file. A broken file is reported when it is read, not here."""
    try:
        image = open_image(path)
    except MrsynthError:
        return False
    return isinstance(image, nib.Nifti1Image) and image.header["descrip"].item().startswith(SYNTHETIC.encode())


def _dicom_origin(grid: Grid) -> Series:
    """The series that a grid was read from, whose study a DICOM output joins."""
    if (
        not grid.stored.get_filename()
        or isinstance(grid.stored, nib.Nifti1Pair)
        or not (series := find_series(Path(grid.name)))
    ):
        raise MrsynthError(f"{grid.name} is not DICOM, so there is no study to join. Leave out --format dicom.")
    return series


def write_image(image: nib.Nifti1Image, path: Path) -> SpatialImage:
    """Save an image, and return it as a reference to the file, which holds no voxels in memory."""
    with replacing(path) as partial:
        if path.name.lower().endswith(".nii.gz"):  # ISA-L compresses several times faster than zlib
            with partial.open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) as packed:
                image.to_stream(packed)
        elif path.suffix in (".mha", ".nrrd"):
            from .itk_files import write_itk

            write_itk(image, partial)
        else:
            nib.save(image, partial)
    return open_image(path)


def saved_result(image: nib.Nifti1Image, path: Path | None, format: str, grid: Grid) -> SpatialImage:
    """Without a path, the image itself. With one, a reference to the saved file, or to a series in `grid`'s study."""
    if path is None:
        return image
    if format != "dicom":
        return write_image(image, path)
    from .dicom_output import write_dicom

    write_dicom(image, path, _dicom_origin(grid))
    written = open_image(path)
    written.file_map["image"].filename = str(path)  # Callers get the folder, in place of its series' path.
    return written
