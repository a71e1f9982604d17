"""MHA and NRRD, through ITK."""

from pathlib import Path

import nibabel as nib
import numpy as np
import SimpleITK as sitk
from nibabel.spatialimages import SpatialImage

from .axes import FLIP_LPS
from .lazy import lazy_image


def open_itk(path: Path) -> SpatialImage:
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO" if path.suffix.lower() in (".mha", ".mhd") else "NrrdImageIO")
    reader.SetFileName(str(path))

    def attempt(step: str) -> sitk.Image:
        try:
            return getattr(reader, step)()
        except RuntimeError as error:
            raise ValueError("ITK finds it damaged, cut short or without its data file") from error

    attempt("ReadImageInformation")
    axes, affine = reader.GetDimension(), np.eye(4)
    space = min(axes, 3)
    affine[:space, :space] = (np.reshape(reader.GetDirection(), (axes, axes)) * reader.GetSpacing())[:space, :space]
    affine[:space, 3] = reader.GetOrigin()[:space]
    components = reader.GetNumberOfComponents()
    shape = (*reader.GetSize(), *[1] * (3 - space), *[components] * (components > 1))
    is_complex = "complex" in sitk.GetPixelIDValueAsString(reader.GetPixelID())

    def load() -> np.ndarray:
        voxels = sitk.GetArrayFromImage(attempt("Execute"))
        return (np.moveaxis(voxels, -1, 0) if components > 1 else voxels).T.reshape(shape)

    return lazy_image(path, shape, np.complex64 if is_complex else np.float32, FLIP_LPS @ affine, load)


def to_itk(voxels: np.ndarray, affine: np.ndarray) -> sitk.Image:
    """An image in ITK whose world is the affine's own."""
    image, spacing = sitk.GetImageFromArray(voxels.T), nib.affines.voxel_sizes(affine)
    image.SetSpacing(spacing.tolist())
    image.SetDirection((affine[:3, :3] / spacing).ravel().tolist())
    image.SetOrigin(affine[:3, 3].tolist())
    return image


def write_itk(image: nib.Nifti1Image, path: Path) -> None:
    """The header keeps the image's description and record."""
    converted = to_itk(np.atleast_3d(np.asarray(image.dataobj)), FLIP_LPS @ image.affine)
    converted.SetMetaData("description", image.header["descrip"].item().decode())
    converted.SetMetaData("mrsynth", image.header.extensions[0].content.decode())
    sitk.WriteImage(converted, path)
