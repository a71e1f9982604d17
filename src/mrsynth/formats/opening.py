"""From a path, or an image in memory, to a nibabel image."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import nibabel as nib
from monai.data import MetaTensor
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError, SpatialImage

from ..errors import MrsynthError
from ..names import VOLUME_SUFFIX
from .dicom import find_series
from .lazy import lazy_image

Source = str | PathLike[str] | SpatialImage | MetaTensor
"""A volume file, a DICOM folder, or an image in memory. FILE/0 is the first volume of a file that holds several."""

FORMATS = "a NIfTI, MHA, NRRD or MGZ file, or a DICOM folder"


def open_image(source: Source, part: str = "magnitude") -> SpatialImage:
    """`part` chooses between magnitude and phase, where a DICOM folder holds both."""
    if isinstance(source, SpatialImage):
        return source
    if isinstance(source, MetaTensor):
        voxels = source.as_tensor().detach().float().cpu().numpy()
        return nib.Nifti1Image(voxels[0] if voxels.shape[:-3] == (1,) else voxels, source.affine.cpu().numpy())
    if not isinstance(source, str | PathLike):
        raise MrsynthError(f"Give a path, a nibabel image or a MetaTensor, not {type(source).__name__}.")
    path = Path(source)
    if path.name.isdecimal() and path.parent.is_file():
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


def _one_of(path: Path, index: int) -> SpatialImage:
    whole = open_image(path)
    count = whole.shape[3] if len(whole.shape) == 4 else 1
    if index >= count:
        raise MrsynthError(f"{path} holds {count} volume{'s' * (count > 1)}, so it has no number {index}.")
    if len(whole.shape) != 4:
        return whole
    return lazy_image(
        path / str(index), whole.shape[:3], whole.get_data_dtype(), whole.affine, lambda: whole.dataobj[..., index]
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
