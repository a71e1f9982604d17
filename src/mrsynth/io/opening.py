"""From a path, or an image in memory, to a nibabel image."""

import math
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage
from torch import Tensor

from ..common.errors import MrsynthError
from .dicom import find_series
from .dicom_headers import holds_dicom
from .lazy import lazy_image
from .names import VOLUME_SUFFIX

Source = str | PathLike[str] | SpatialImage | Tensor
"""A volume file, a DICOM folder, or an image in memory. FILE/0 is the first volume of a file that holds several."""

FORMATS = "a NIfTI, MHA, NRRD or MGZ file, or a DICOM folder"


def open_image(source: Source, part: str = "magnitude") -> SpatialImage:
    """`part` chooses between magnitude and phase, where a DICOM folder holds both."""
    if isinstance(source, SpatialImage):
        return source
    if isinstance(source, Tensor) and hasattr(source, "affine"):  # This is MONAI's MetaTensor, which is slow to import.
        voxels = source.as_subclass(Tensor).detach().float().cpu().numpy()
        return nib.Nifti1Image(voxels[0] if voxels.shape[:-3] == (1,) else voxels, source.affine.cpu().numpy())
    if not isinstance(source, str | PathLike):
        raise MrsynthError(f"Give a path, a nibabel image or a MetaTensor, not {type(source).__name__}.")
    path = Path(source)
    if path.name.isdecimal() and not path.exists() and _is_one_image(path.parent):
        return _one_of(path.parent, int(path.name))
    if not (VOLUME_SUFFIX.search(path.name) and not path.is_dir()) and (series := find_series(path, part)):
        return series.image()
    if not path.is_file():
        raise MrsynthError(f"{path} holds no DICOM. Give {FORMATS}." if path.is_dir() else f"{path} does not exist.")
    with reading(path):
        if path.suffix.lower() in (".mha", ".mhd", ".nrrd", ".nhdr"):
            from .itk_files import open_itk

            return open_itk(path)
        image = nib.load(path, mmap=False)
    if not isinstance(image, SpatialImage):
        raise MrsynthError(f"{path} is not a volume. Give {FORMATS}.")
    return image


def _is_one_image(path: Path) -> bool:
    """A file, or a DICOM series by its own path or by a folder that holds no folders."""
    if path.is_dir():
        return holds_dicom(path) and not any(path.glob("*/"))
    return path.is_file() or holds_dicom(path.parent)


def _one_of(path: Path, index: int) -> SpatialImage:
    """Volumes are counted along all axes after the third, since ITK puts a vector's components on the fifth."""
    whole = open_image(path)
    if index >= (count := math.prod(whole.shape[3:])):
        raise MrsynthError(f"{path} holds {count} volume{'s' * (count > 1)}, so it has no number {index}.")
    if count == 1:
        return whole
    place = (..., *map(int, np.unravel_index(index, whole.shape[3:])))
    return lazy_image(
        path / str(index), whole.shape[:3], whole.get_data_dtype(), whole.affine, lambda: whole.dataobj[place]
    )


@contextmanager
def reading(name: object) -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise MrsynthError(f"{name} claims more voxels than fit in memory. Check its header.") from error
    except (ImageFileError, HeaderDataError, OSError, EOFError, ValueError, TypeError, zlib.error) as error:
        cause = str(error).partition("\n")[0]
        raise MrsynthError(f"{name} cannot be read ({cause}). Copy or convert it again.") from error
