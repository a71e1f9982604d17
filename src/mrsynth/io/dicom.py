"""The series of DICOM folders, with echoes, magnitude and phase apart.

Each volume in a folder has a path of its own, such as FOLDER/series5_e2_ph. Nothing that is kept here names a patient.
"""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from nibabel.spatialimages import SpatialImage

from ..common.errors import MrsynthError
from .dicom_files import convert, state_of
from .dicom_headers import header_of, holds_dicom, is_dicom
from .files import walk
from .lazy import lazy_image
from .names import OTHER_NAMES, SYNTHETIC, contrast_in, contrast_name
from .parameters import ScanParameters

IN_PARTS = "is one series in several folders"


@dataclass(frozen=True)
class Series:
    """One volume. `part` is magnitude, phase or other, `echo_time` is in ms, and `person` is a hash.

    `orientation` holds the directions of the files' own rows and columns, which dcm2niix may have changed.
    """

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
    orientation: tuple[float, ...]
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
            raise MrsynthError(f"{self.path} {self.problem}.")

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
    scans = [series for series in with_parts_refused(candidates) if series.is_scan] or candidates
    fitting = [series for series in scans if series.part == part] or scans
    if len(fitting) > 1 and not all(series.problem for series in fitting):
        raise MrsynthError(f"{path} holds {len(fitting)} candidates. Give one of these paths:{_listed(fitting)}")
    return next(iter(fitting), None)


def with_parts_refused(found: Sequence[Series]) -> list[Series]:
    """A series whose slices are spread over several folders has a problem in each of them."""
    parts = defaultdict(list)
    for series in found:
        parts[series.uid or series.path, series.part, series.echo_time].append(series)

    def checked(series: Series) -> Series:
        alike = parts[series.uid or series.path, series.part, series.echo_time]
        folders = sorted({str(part.path.parent) for part in alike})
        is_split = len(folders) > 1 and any(not np.array_equal(part.affine, series.affine) for part in alike)
        problem = f"{IN_PARTS}: {', '.join(folders)}. Put its files together"
        return replace(series, problem=problem) if is_split else series

    return list(map(checked, found))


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
            tuple(record.get("ImageOrientationPatientDICOM", ())),
            ScanParameters.of_sidecar(record),
        )
        for name, (image, record) in volumes.items()
    ]


def _person(record: dict[str, Any]) -> str:
    identity = str(record.get("PatientID", ""))
    return identity and "dicom-" + hashlib.sha256(identity.encode()).hexdigest()[:12]


def _part(name: str, record: dict[str, Any]) -> str:
    words = {*name.split("_"), *record.get("ImageType", [])}
    if words & {"ph", "PHASE"}:
        return "phase"
    return "other" if words & {"real", "imaginary", "fieldmaphz", "ADC", "LOCALIZER"} else "magnitude"


def _contrast(record: dict[str, Any], own_name: str) -> str:
    """The contrast that the series' own folder is named after, or else the one that the scanner's description names."""
    if record.get("Modality") == "CT":
        return "ct"
    if contrast_name(own_name) in OTHER_NAMES:
        return contrast_name(own_name)
    texts = [record.get("SeriesDescription", ""), record.get("ProtocolName", ""), own_name]
    if not any(texts[:2]):
        texts.append("_".join(record.get("BidsGuess", [])).rpartition("_")[2])
    text = next(filter(contrast_in, texts), "")
    found = contrast_in(text, has_agent=bool(record["has_agent"]))
    if found == {"pd", "t2"}:
        return "pd" if record.get("EchoTime", 1) < 0.04 else "t2"
    return found.pop() if len(found) == 1 else ""
