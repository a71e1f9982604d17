"""The series of DICOM folders, with echoes, magnitude and phase apart.

Each volume in a folder has a path of its own, such as FOLDER/series5_e2_ph. Nothing that is kept here names a patient.
"""

import hashlib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from ..errors import MrsynthError
from ..files import walk
from ..names import OTHER_NAMES, SYNTHETIC, contrast_in, contrast_name
from .dicom_files import convert, first_header, header_of, holds_dicom, is_dicom, state_of
from .lazy import lazy_image
from .parameters import ScanParameters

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
    parameters: ScanParameters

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
            return np.asarray(convert(*state_of(self.path.parent))[self.path.name][0].dataobj)

        image = lazy_image(self.path, self.shape, np.float32, self.affine, load)
        image.extra["person"] = self.person
        return image


def series_in(folder: Path) -> list[Series]:
    """The volumes of a folder's own files."""
    return _index(folder, *state_of(folder))


def find_series(path: Path, part: str = "magnitude") -> Series | None:
    """The one volume that a path means: its own path, a file of its series, or a folder above it. None if no DICOM."""
    if not path.exists():
        candidates = series_in(path.parent) if holds_dicom(path.parent) else []
        if candidates and not (candidates := [series for series in candidates if series.path == path]):
            raise MrsynthError(f"{path} does not exist. The folder holds:{_listed(series_in(path.parent))}")
    elif path.is_dir():
        candidates = [series for folder, _ in walk(path) if holds_dicom(folder) for series in series_in(folder)]
    else:
        uid = is_dicom(path) and header_of(path).get("SeriesInstanceUID")
        candidates = [series for series in series_in(path.parent) if series.uid == uid] if uid else []
    scans = [series for series in candidates if series.is_scan] or candidates
    fitting = [series for series in scans if series.part == part] or scans
    if len(fitting) > 1:
        raise MrsynthError(f"{path} holds {len(fitting)} candidates. Give one of these paths:{_listed(fitting)}")
    return next(iter(fitting), None)


def _listed(candidates: list[Series]) -> str:
    return "".join(f"\n  {series}" for series in candidates)


@cache
def _index(as_given: Path, folder: Path, state: int) -> list[Series]:
    volumes = convert(folder, state)
    is_one_series = len({record.get("SeriesInstanceUID") for _, record in volumes.values()}) == 1
    return [
        Series(
            as_given / name,
            image.shape,
            image.affine,
            _contrast(record, folder, folder.name * is_one_series),
            _part(name, record),
            round(1000 * record["EchoTime"], 3) if "EchoTime" in record else None,
            record.get("SeriesNumber", 0),
            record.get("SeriesInstanceUID", ""),
            record.get("StudyInstanceUID", ""),
            _person(record),
            "DERIVED" in record.get("ImageType", []),
            record.get("SeriesDescription", "").replace("_", " ").startswith(SYNTHETIC),
            record["problem"],
            ScanParameters.of_sidecar(record),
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


def _contrast(record: dict[str, Any], folder: Path, own_name: str) -> str:
    """From the name of a folder that the series has to itself, or else from what the scanner called it."""
    if record.get("Modality") == "CT":
        return "ct"
    if contrast_name(own_name) in OTHER_NAMES:
        return contrast_name(own_name)
    texts = [record.get("SeriesDescription", ""), record.get("ProtocolName", ""), own_name]
    if not any(texts[:2]):
        texts.append("_".join(record.get("BidsGuess", [])).rpartition("_")[2])
    text = next(filter(contrast_in, texts), "")
    header = first_header(folder, record.get("SeriesInstanceUID", "")) if contrast_in(text) == {"t1"} else {}
    found = contrast_in(text, has_agent=str(header.get("ContrastBolusAgent") or "no").lower() not in ("no", "none"))
    if found == {"pd", "t2"}:
        return "pd" if record.get("EchoTime", 1) < 0.04 else "t2"
    return found.pop() if len(found) == 1 else ""
