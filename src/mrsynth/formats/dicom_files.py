"""DICOM files: telling them, reading a header, and converting a folder with dcm2niix."""

import json
import re
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dcm2niix
import nibabel as nib
import numpy as np

from ..errors import MrsynthError
from ..names import VOLUME_SUFFIX

DAMAGE = re.compile(r"not large enough.*?[/\\]([^/\\\n]+)$", re.MULTILINE)
"""How dcm2niix names a file that it could not use. It goes on without that, or without its series."""
NAMING = ("SeriesInstanceUID", "StudyInstanceUID", "PatientID", "Modality", "SeriesDescription", "ProtocolName")


def is_dicom(path: Path) -> bool:
    if VOLUME_SUFFIX.search(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.name.upper() != "DICOMDIR" and (file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm")


def holds_dicom(folder: Path) -> bool:
    """Whether a folder has DICOM files of its own."""
    return folder.is_dir() and any(is_dicom(path) for path in folder.iterdir() if not path.name.startswith("."))


def header_of(path: Path) -> Any:
    import pydicom

    return pydicom.dcmread(path, stop_before_pixels=True, force=True)


def first_header(folder: Path, uid: str) -> Any:
    """That of a series' first file."""
    headers = map(header_of, filter(is_dicom, sorted(folder.iterdir())))
    return next((header for header in headers if header.get("SeriesInstanceUID", "") == uid), {})


def state_of(folder: Path) -> tuple[Path, int]:
    """A key for the caches, which changes with any of a folder's files."""
    files = sorted((path.name, path.stat()) for path in folder.iterdir() if path.is_file())
    return folder.resolve(), hash(
        tuple((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files)
    )


@lru_cache(maxsize=4)
def convert(folder: Path, state: int) -> dict[str, tuple[nib.Nifti1Image, dict[str, Any]]]:
    """Each volume with its sidecar, to which `problem` is added. dcm2niix's own words may name a patient."""
    with TemporaryDirectory() as scratch:
        options = ["-g", "i", "-d", "0", "-b", "y", "-ba", "n", "-z", "n", "-f", "series%s", "-o"]
        run = dcm2niix.main([*options, scratch, str(folder)], capture_output=True, text=True, errors="replace")
        volumes = {}
        for sidecar in sorted(Path(scratch).glob("*.json"), key=lambda path: path.stem):
            record, path = json.loads(sidecar.read_text(errors="replace"), strict=False), sidecar.with_suffix(".nii")
            evened = next(path.parent.glob(f"{path.stem}*_Eq_*.nii"), None)
            is_ct = record.get("Modality") == "CT"  # whose slices often vary in thickness
            record["problem"] = "lacks slices" if evened and not is_ct else ""
            if (path := evened or path).exists():
                volumes[sidecar.stem] = nib.Nifti1Image.from_bytes(path.read_bytes()), record
    for name in DAMAGE.findall(run.stdout + run.stderr):
        header, nothing = header_of(folder / name), nib.Nifti1Image(np.zeros((1, 1, 1)), np.eye(4))
        record = {key: str(header.get(key) or "") for key in NAMING} | {"problem": f"has the damaged file {name}"}
        volumes = {key: v for key, v in volumes.items() if v[1].get(NAMING[0]) != record[NAMING[0]]}
        volumes[f"series{header.get('SeriesNumber')}"] = nothing, record
    if not volumes:
        raise MrsynthError(f"{folder} holds no DICOM image that dcm2niix can read. Copy the series again.")
    return volumes
