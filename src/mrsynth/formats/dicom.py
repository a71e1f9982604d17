"""DICOM folders, through dcm2niix, which takes echoes, magnitude and phase apart.

Each volume in a folder has a path of its own, such as FOLDER/series5_e2_ph. Nothing that is kept here names a patient.
"""

import hashlib
import json
import re
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dcm2niix
import nibabel as nib
import numpy as np
from nibabel.spatialimages import SpatialImage

from ..errors import MrsynthError
from ..files import walk
from ..names import SYNTHETIC, VOLUME_SUFFIX, contrast_in
from .lazy import lazy_image

DAMAGE = re.compile(r"not large enough|Unable to decode", re.IGNORECASE)
"""What dcm2niix says of files that it could not use. It goes on without them."""
FROM_HEADER = "dicom-"
"""How the hash of a patient's ID begins."""


@dataclass(frozen=True)
class Series:
    """One volume. `part` is magnitude, phase or other, `echo_time` is in ms, and `person` is a hash."""

    path: Path
    shape: tuple[int, ...]
    affine: np.ndarray
    contrast: str
    part: str
    echo_time: float | None
    number: int
    uid: str
    study: str
    person: str
    derived: bool
    synthetic: bool
    problem: str

    @property
    def is_scan(self) -> bool:
        """Whether it is one acquired volume, unlike a time series or our own output."""
        return len(self.shape) <= 3 and not self.synthetic

    def __str__(self) -> str:
        facts = [self.contrast, self.part, "x".join(map(str, self.shape)), self.echo_time and f"TE {self.echo_time} ms"]
        return f"{self.path} ({', '.join(map(str, filter(None, facts)))})"

    def image(self) -> SpatialImage:
        if self.problem:
            raise MrsynthError(f"{self.path} {self.problem}. Copy the whole series again.")

        def load() -> np.ndarray:
            return np.asarray(_convert(*_state(self.path.parent))[self.path.name][0].dataobj)

        return lazy_image(self.path, self.shape, np.float32, self.affine, load)


def is_dicom(path: Path) -> bool:
    if VOLUME_SUFFIX.search(path.name) or not path.is_file():
        return False
    with path.open("rb") as file:
        return path.name.upper() != "DICOMDIR" and (file.read(132)[128:] == b"DICM" or path.suffix.lower() == ".dcm")


def holds_dicom(folder: Path) -> bool:
    """Whether a folder has DICOM files of its own."""
    return folder.is_dir() and any(is_dicom(path) for path in folder.iterdir() if not path.name.startswith("."))


def series_in(folder: Path) -> list[Series]:
    """The volumes of a folder's own files."""
    return _index(folder, *_state(folder))


def find_series(path: Path, part: str = "magnitude") -> Series | None:
    """The one volume that a path means: its own path, a file of its series, or a folder above it. None if no DICOM."""
    if not path.exists():
        candidates = series_in(path.parent) if holds_dicom(path.parent) else []
        if candidates and not (candidates := [series for series in candidates if series.path == path]):
            raise MrsynthError(f"{path} does not exist. The folder holds:{_listed(series_in(path.parent))}")
    elif path.is_dir():
        candidates = [series for folder, _ in walk(path) if holds_dicom(folder) for series in series_in(folder)]
    else:
        uid = is_dicom(path) and _series_uid(path)
        candidates = [series for series in series_in(path.parent) if series.uid == uid] if uid else []
    scans = [series for series in candidates if series.is_scan] or candidates
    fitting = [series for series in scans if series.part == part] or scans
    if len(fitting) > 1:
        raise MrsynthError(f"{path} holds {len(fitting)} candidates. Give one of these paths:{_listed(fitting)}")
    return next(iter(fitting), None)


def _listed(candidates: list[Series]) -> str:
    return "".join(f"\n  {series}" for series in candidates)


def _series_uid(path: Path) -> str | None:
    import pydicom

    return pydicom.dcmread(path, stop_before_pixels=True, force=True).get("SeriesInstanceUID")


def _state(folder: Path) -> tuple[Path, int]:
    """A key for the caches, which changes with any of a folder's files."""
    files = sorted((path.name, path.stat()) for path in folder.iterdir() if path.is_file())
    return folder.resolve(), hash(tuple((name, stat.st_size, stat.st_mtime_ns) for name, stat in files))


@lru_cache(maxsize=4)
def _convert(folder: Path, state: int) -> dict[str, tuple[nib.Nifti1Image, dict[str, Any]]]:
    """Each volume with its sidecar, to which `problem` is added. dcm2niix's own words may name a patient."""
    with TemporaryDirectory() as scratch:
        options = ["-g", "i", "-d", "0", "-b", "y", "-ba", "n", "-z", "n", "-f", "series%s", "-o"]
        run = dcm2niix.main([*options, scratch, str(folder)], capture_output=True, text=True, errors="replace")
        damaged = "has damaged or missing files" if DAMAGE.search(run.stdout + run.stderr) else ""
        volumes = {}
        for sidecar in sorted(Path(scratch).glob("*.json"), key=lambda path: path.stem):
            record, path = json.loads(sidecar.read_text(errors="replace"), strict=False), sidecar.with_suffix(".nii")
            evened = next(path.parent.glob(f"{path.stem}*_Eq_*.nii"), None)
            is_ct = record.get("Modality") == "CT"  # whose slices often vary in thickness
            record["problem"] = "lacks slices" if evened and not is_ct else damaged
            if (path := evened or path).exists():
                volumes[sidecar.stem] = nib.Nifti1Image.from_bytes(path.read_bytes()), record
    if not volumes:
        raise MrsynthError(f"{folder} holds no DICOM image that dcm2niix can read. Copy the series again.")
    return volumes


@cache
def _index(as_given: Path, folder: Path, state: int) -> list[Series]:
    volumes = _convert(folder, state)
    is_one_series = len({record.get("SeriesInstanceUID") for _, record in volumes.values()}) == 1
    return [
        Series(
            as_given / name,
            image.shape,
            image.affine,
            _contrast(record, folder.name * is_one_series),
            _part(name, record),
            round(1000 * record["EchoTime"], 3) if "EchoTime" in record else None,
            record.get("SeriesNumber", 0),
            record.get("SeriesInstanceUID", ""),
            record.get("StudyInstanceUID", ""),
            _person(record),
            "DERIVED" in record.get("ImageType", []),
            record.get("SeriesDescription", "").replace("_", " ").startswith(SYNTHETIC),
            record["problem"],
        )
        for name, (image, record) in volumes.items()
    ]


def _person(record: dict[str, Any]) -> str:
    identity = str(record.get("PatientID", ""))
    return identity and FROM_HEADER + hashlib.sha256(identity.encode()).hexdigest()[:12]


def _part(name: str, record: dict[str, Any]) -> str:
    words = {*name.split("_"), *record.get("ImageType", [])}
    if words & {"ph", "PHASE"}:
        return "phase"
    return "other" if words & {"real", "imaginary", "fieldmaphz", "ADC", "LOCALIZER"} else "magnitude"


def _contrast(record: dict[str, Any], folder: str) -> str:
    """From the folder's name, or else from what the scanner called the series. Empty if none of them tells."""
    if record.get("Modality") == "CT":
        return "ct"
    guess = "_".join(record.get("BidsGuess", [])).rpartition("_")[2]
    texts = [folder, record.get("SeriesDescription", ""), record.get("ProtocolName", ""), guess]
    found = next(filter(None, map(contrast_in, texts)), set())
    if found == {"pd", "t2"}:
        return "pd" if record.get("EchoTime", 1) < 0.04 else "t2"
    return found.pop() if len(found) == 1 else ""
