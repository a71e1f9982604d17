"""The files of a DICOM folder as pydicom sees them: what is wrong with them, and copies that dcm2niix can read."""

import re
import shutil
import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from .names import VOLUME_SUFFIX

FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
"""How a file without a preamble begins."""
SAME_ORIENTATION = 1e-3
"""Direction cosines that differ by less were rounded differently."""


def is_dicom(path: Path) -> bool:
    if VOLUME_SUFFIX.search(path.name) or not path.is_file() or path.name.upper() == "DICOMDIR":
        return False
    with path.open("rb") as file:
        start = file.read(132)
    lacks_preamble = start[:2] in FIRST_GROUPS and start[3:4] == b"\0" and b"1.2.840.10008" in start
    return start[128:] == b"DICM" or lacks_preamble or path.suffix.lower() == ".dcm"


def holds_dicom(folder: Path) -> bool:
    """Whether a folder has DICOM files of its own."""
    return folder.is_dir() and any(is_dicom(path) for path in folder.iterdir() if not path.name.startswith("."))


def header_of(path: Path) -> Any:
    """The pixels are read only when they are used. Of a file that breaks off in its header, nothing is kept."""
    import pydicom

    try:
        return pydicom.dcmread(path, defer_size=4096, force=True)
    except (OSError, EOFError, ValueError, struct.error, zlib.error, pydicom.errors.BytesLengthException):
        return pydicom.FileDataset(path, {}, file_meta=pydicom.dataset.FileMetaDataset())


def headers_by_series(folder: Path) -> dict[str, list[Any]]:
    """The files are grouped by their series UID, which is empty for those that break off before it."""
    series = defaultdict(list)
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and is_dicom(path):
            header = header_of(path)
            series[str(header.get("SeriesInstanceUID") or "")].append(header)
    return series


def cut_files(headers: Sequence[Any]) -> list[str]:
    """The names of the MR and CT files that have no pixels. Reports and the like never have any."""
    empty = (header for header in headers if "PixelData" not in header)
    kinds = {header.filename: header.file_meta.get("MediaStorageSOPClassUID") for header in empty}
    return [Path(name).name for name, kind in kinds.items() if kind and re.search("(MR|CT) Image", kind.name)]


def has_gap(headers: Sequence[Any]) -> bool:
    """Whether slices are missing from a series whose thickness may vary, as a CT's often does."""
    placed = [header for header in headers if "ImagePositionPatient" in header and "ImageOrientationPatient" in header]
    if len(placed) < 4:
        return False
    normal = np.cross(*np.array(placed[0].ImageOrientationPatient, float).reshape(2, 3))
    gaps = np.diff(np.unique([np.array(header.ImagePositionPatient, float) @ normal for header in placed]))
    beside = np.pad(gaps, 1)
    return bool((gaps > 1.5 * np.maximum(beside[:-2], beside[2:])).any())


def stage(headers: Sequence[Any], folder: Path) -> None:
    """Copy a series for dcm2niix: with preambles, not deflated, in one orientation, and with each slice once."""
    from pydicom.uid import DeflatedExplicitVRLittleEndian, ExplicitVRLittleEndian, ImplicitVRLittleEndian

    first = headers[0].get("ImageOrientationPatient")
    seen: dict[str, list[Any]] = defaultdict(list)
    for header in (header for header in headers if "PixelData" in header):
        path, keys = Path(header.filename), ("ImagePositionPatient", "InstanceNumber", "EchoTime", "ImageType")
        alike = seen[repr([header.get(key) for key in keys])]
        if any(other.PixelData == header.PixelData for other in alike):
            continue
        alike.append(header)
        own, syntax = header.get("ImageOrientationPatient"), header.file_meta.get("TransferSyntaxUID")
        is_rounded = own and first and 0 < np.abs(np.subtract(own, first)).max() < SAME_ORIENTATION
        if header.preamble and syntax != DeflatedExplicitVRLittleEndian and not is_rounded:
            shutil.copyfile(path, folder / path.name)
            continue
        mended = header_of(path)
        if is_rounded:
            mended.ImageOrientationPatient = first
        if syntax in (None, DeflatedExplicitVRLittleEndian):
            is_implicit = mended.get_item("Rows").is_implicit_VR
            mended.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian if is_implicit else ExplicitVRLittleEndian
        mended.preamble = bytes(128)
        mended.save_as(folder / path.name)
