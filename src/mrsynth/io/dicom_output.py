"""A synthetic image as a new DICOM series, in the study of the scan that it was made from."""

import json
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from zlib import crc32

import nibabel as nib
import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import CTImageStorage, ExplicitVRLittleEndian, MRImageStorage, generate_uid
from pydicom.valuerep import format_number_as_ds

from ..common.errors import MrsynthError
from ..common.release import VERSION
from .axes import FLIP_LPS
from .dicom import Series
from .dicom_files import first_header
from .files import replacing

INHERITED = (
    *("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "PatientPosition"),
    *("StudyInstanceUID", "StudyDate", "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName"),
    *("FrameOfReferenceUID", "PositionReferenceIndicator"),
)
"""Every image has these, if only empty."""
INHERITED_IF_GIVEN = ("IssuerOfPatientID", "StudyDescription", "BodyPartExamined", "Laterality")
LEVELS = 32000
FILE_NAME = "synthetic-{}.dcm"


def write_dicom(image: nib.Nifti1Image, folder: Path, source: Series) -> None:
    """One file for each slice. An earlier series of ours is replaced, and nothing else ever is."""
    foreign = folder.is_file() or any(not path.match(FILE_NAME.format("*")) for path in folder.glob("*"))
    if foreign:
        raise MrsynthError(f"{folder} holds other files than a synthetic series. Choose a new folder.")
    record = json.loads(image.header.extensions[0].content)
    voxels, affine = _as_acquired(image, source.orientation)
    slope = {"HU": 1.0, "radians": np.pi / LEVELS}.get(record["units"]) or float(np.abs(voxels).max() or 1) / LEVELS
    dataset = _series(first_header(source.path.parent, source.uid), record, image.header["descrip"].item().decode())
    spacing = nib.affines.voxel_sizes(affine)
    dataset.Columns, dataset.Rows = voxels.shape[:2]
    dataset.PixelSpacing = _decimals(spacing[1::-1])
    dataset.SliceThickness, dataset.RescaleSlope, dataset.RescaleIntercept = _decimals([spacing[2], slope, 0])
    dataset.ImageOrientationPatient = _decimals((affine[:3, :2] / spacing[:2]).T.ravel())
    low, high = np.percentile(voxels, [0, 99.9])
    # The standard's window is made for whole numbers: it spans one less than its width, around its centre less a half.
    dataset.WindowCenter, dataset.WindowWidth = _decimals([(low + high + 1) / 2, high - low + 1])
    with replacing(folder) as partial:
        partial.mkdir()
        for index in range(voxels.shape[2]):
            dataset.InstanceNumber = index + 1
            dataset.SOPInstanceUID = dataset.file_meta.MediaStorageSOPInstanceUID = generate_uid(None)
            dataset.ImagePositionPatient = _decimals(nib.affines.apply_affine(affine, [0, 0, index]))
            dataset.PixelData = np.rint(voxels[..., index].T / slope).clip(-LEVELS, LEVELS).astype("<i2").tobytes()
            dataset.save_as(partial / FILE_NAME.format(f"{index + 1:04d}"))


def _as_acquired(image: nib.Nifti1Image, orientation: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """Voxels whose first two axes run along the source's rows and columns, and their affine in DICOM's LPS."""
    voxels, affine = np.atleast_3d(np.asarray(image.dataobj)), FLIP_LPS @ image.affine
    rows, columns = np.reshape(orientation, (2, 3)) if orientation else (affine[:3, 0], -affine[:3, 1])
    axes = nib.affines.from_matvec(np.stack([rows, columns, np.cross(rows, columns)], 1))
    turn = nib.io_orientation(np.linalg.solve(axes, affine))
    return nib.apply_orientation(voxels, turn), affine @ nib.orientations.inv_ornt_aff(turn, voxels.shape)


def _series(source: Dataset, record: dict[str, object], description: str) -> Dataset:
    """What all slices share, apart from their geometry."""
    dataset, now = Dataset(), datetime.now()
    dataset.SpecificCharacterSet = "ISO_IR 192"
    for keyword in INHERITED:
        setattr(dataset, keyword, str(source.get(keyword) or ""))
    for keyword in filter(source.get, INHERITED_IF_GIVEN):
        setattr(dataset, keyword, source.get(keyword))
    if "BodyPartExamined" not in dataset:
        dataset.Laterality = dataset.get("Laterality", "")
    dataset.FrameOfReferenceUID = dataset.FrameOfReferenceUID or generate_uid(None)
    dataset.SeriesInstanceUID, dataset.SeriesNumber = generate_uid(None), 90000 + crc32(description.encode()) % 10000
    dataset.SeriesDate, dataset.SeriesTime = f"{now:%Y%m%d}", f"{now:%H%M%S}"
    dataset.SeriesDescription, dataset.DerivationDescription = description[:64], json.dumps(record)[:1024]
    dataset.ImageComments = "SYNTHETIC. For research, not for diagnosis."
    dataset.Manufacturer, dataset.SoftwareVersions = "mrsynth", VERSION
    dataset.SamplesPerPixel, dataset.PhotometricInterpretation, dataset.PixelRepresentation = 1, "MONOCHROME2", 1
    dataset.BitsAllocated, dataset.BitsStored, dataset.HighBit = 16, 16, 15
    if record["units"] == "HU":
        dataset.Modality, dataset.SOPClassUID, kind = "CT", CTImageStorage, "AXIAL"
        dataset.KVP = dataset.AcquisitionNumber = None
    else:
        dataset.Modality, dataset.SOPClassUID = "MR", MRImageStorage
        dataset.ScanningSequence, dataset.SequenceVariant, dataset.MRAcquisitionType = "RM", "NONE", "2D"
        dataset.ScanOptions = dataset.RepetitionTime = dataset.EchoTime = dataset.EchoTrainLength = None
        kind = "PHASE MAP" if record["units"] == "radians" else "OTHER"
    dataset.ImageType = ["DERIVED", "SECONDARY", kind, "SYNTHETIC"]
    dataset.preamble, dataset.file_meta = bytes(128), FileMetaDataset()
    dataset.file_meta.FileMetaInformationGroupLength, dataset.file_meta.FileMetaInformationVersion = 0, b"\0\1"
    dataset.file_meta.MediaStorageSOPClassUID = dataset.SOPClassUID
    dataset.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    dataset.file_meta.ImplementationClassUID = pydicom.uid.PYDICOM_IMPLEMENTATION_UID
    return dataset


def _decimals(values: np.ndarray | list[float]) -> list[str]:
    """DICOM's decimal strings hold 16 characters."""
    return [format_number_as_ds(float(value)) for value in values]
