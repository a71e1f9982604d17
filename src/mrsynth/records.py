"""What a model remembers of its training subjects: hashes of their scans and of their folders' names."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from .errors import MrsynthError
from .files import write_json
from .formats.dicom import FROM_HEADER
from .splits import Subject
from .volumes import Volume

FILE = "models/trained_on.json"


def fingerprint(volume: Volume) -> str:
    """Which voxels are above the median. That is the same for any axis order, type and scale of the file."""
    values = volume.voxels.numpy()[::2, ::2, ::2].ravel()
    above = values[values > values.min()]
    return _hash(np.packbits(values > np.percentile(above if above.size else values, 50, method="lower")).tobytes())


@dataclass(frozen=True)
class TrainingRecord:
    """`scans` are fingerprints, and `people` hashed names. `stripped` is whether no scan had its skull."""

    scans: list[str]
    people: list[str]
    stripped: bool = False

    @classmethod
    def of(cls, subjects: Iterable[Subject], fingerprints: Iterable[str], stripped: bool = False) -> Self:
        return cls(sorted(set(fingerprints)), sorted({_person(subject) for subject in subjects}), stripped)

    @classmethod
    def read(cls, bundle_root: str | Path) -> Self:
        """Runs of format 1 have an empty record."""
        path = Path(str(bundle_root), FILE)
        try:
            return cls(**json.loads(path.read_bytes())) if path.exists() else cls([], [])
        except (ValueError, TypeError) as error:
            raise MrsynthError(f"{path} is damaged. Copy it again from its run.") from error

    def write(self, folder: Path) -> None:
        write_json(folder / FILE, asdict(self))

    def joined(self, earlier: "TrainingRecord") -> "TrainingRecord":
        """A fine-tuned model has also seen all that its origin saw."""
        return TrainingRecord(
            sorted({*self.scans, *earlier.scans}), sorted({*self.people, *earlier.people}), self.stripped
        )

    def trained_on(self, subject: Subject, fingerprints: Iterable[str]) -> str:
        """yes, by a scan's content; maybe, by the person's name; no; or unknown, without a record."""
        if not self.scans:
            return "unknown"
        return "yes" if set(fingerprints) & set(self.scans) else "maybe" if _person(subject) in self.people else "no"


def _person(subject: Subject) -> str:
    """A hash can be guessed, so an ID from a DICOM header stays out of even that."""
    name = str(subject.name) if subject.person.startswith(FROM_HEADER) else Path(subject.person).name
    return _hash(name.encode(errors="replace"))


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]
