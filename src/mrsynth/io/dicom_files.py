"""Converting a DICOM folder with dcm2niix, series by series."""

import json
import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dcm2niix
import nibabel as nib
import numpy as np

from ..common.errors import MrsynthError
from .dicom_headers import cut_files, has_gap, header_of, headers_by_series, is_dicom, stage
from .names import names_agent

Converted = dict[str, tuple[nib.Nifti1Image, dict[str, Any]]]
DAMAGE = re.compile(r"not large enough.*?[/\\]([^/\\\n]+)$", re.MULTILINE)
"""How dcm2niix names a file that it could not use. It goes on without that, or without its series."""
NAMING = ("SeriesInstanceUID", "StudyInstanceUID", "PatientID", "Modality", "SeriesDescription", "ProtocolName")
COPY_AGAIN = "Copy the whole series again"


def first_header(folder: Path, uid: str) -> Any:
    """The header of a series' first file."""
    headers = map(header_of, filter(is_dicom, sorted(folder.iterdir())))
    return next((header for header in headers if header.get("SeriesInstanceUID", "") == uid), {})


def state_of(folder: Path) -> tuple[Path, int]:
    """A key for the caches, which changes with any of a folder's files."""
    files = sorted((path.name, path.stat()) for path in folder.iterdir() if path.is_file())
    return folder.resolve(), hash(
        tuple((name, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in files)
    )


@lru_cache(maxsize=4)
def convert(folder: Path, state: int) -> Converted:
    """Each volume with its sidecar, to which `problem` and `has_agent` are added."""
    series, volumes = headers_by_series(folder), Converted()
    unassigned = cut_files(series.get("", []))
    for headers in series.values():
        if images := [header for header in headers if "PixelData" in header]:
            for name, volume in _converted(images, cut_files(headers) or unassigned).items():
                while name in volumes:  # Series of several studies may have the same number.
                    name += "a"
                volumes[name] = volume
    if not volumes:
        raise MrsynthError(f"{folder} holds no DICOM image that can be read. Copy the series again.")
    return dict(sorted(volumes.items()))


def _converted(headers: Sequence[Any], damaged: list[str]) -> Converted:
    """The volumes of one series. dcm2niix's own words are never shown, since they may name a patient."""
    first, volumes = headers[0], Converted()
    # For Siemens XA, dcm2niix makes up another series UID.
    naming = {key: str(first.get(key) or "") for key in NAMING}
    naming["has_agent"] = "yes" * (
        names_agent(first.get("ContrastBolusAgent")) or bool(first.get("ContrastBolusAgentSequence"))
    )
    with TemporaryDirectory() as given, TemporaryDirectory() as scratch:
        stage(headers, Path(given))
        options = ["-g", "i", "-d", "0", "-b", "y", "-ba", "n", "-z", "n", "-f", "series%s", "-o"]
        run = dcm2niix.main([*options, scratch, given], capture_output=True, text=True, errors="replace")
        for sidecar in Path(scratch).glob("*.json"):
            record, path = json.loads(sidecar.read_text(errors="replace"), strict=False), sidecar.with_suffix(".nii")
            evened = next(
                (file for end in ("_Eq_*", "_Tilt_Eq_*") for file in path.parent.glob(f"{path.stem}{end}.nii")), None
            )
            lacks_slices = evened and (naming["Modality"] != "CT" or has_gap(headers))
            record |= naming | {"problem": f"lacks slices. {COPY_AGAIN}" if lacks_slices else ""}
            if (path := evened or path).exists():
                volumes[sidecar.stem] = nib.Nifti1Image.from_bytes(path.read_bytes()), record
    syntax, damaged = first.file_meta.get("TransferSyntaxUID"), damaged + DAMAGE.findall(run.stdout + run.stderr)
    if damaged:
        problem = f"has the damaged file {damaged[0]}. {COPY_AGAIN}"
    elif volumes and not run.returncode:
        return volumes
    elif syntax and syntax.is_compressed:
        problem = (
            f"is compressed as {syntax.name}, which dcm2niix could not decode. Decompress it, as gdcmconv --raw does"
        )
    else:
        problem = (
            f"could not be converted: dcm2niix ended with status {run.returncode}. Convert it to NIfTI another way"
        )
    nothing = nib.Nifti1Image(np.zeros((1, 1, 1)), np.eye(4))
    return {f"series{first.get('SeriesNumber')}": (nothing, naming | {"problem": problem})}
