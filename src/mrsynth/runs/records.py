"""What a model remembers of its training subjects: fingerprints of their scans, and nothing of their names."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from ..common.errors import MrsynthError
from ..imaging.fingerprint import fingerprint
from ..io.volumes import Source, read_volume

FILE = Path("models/trained_on.json")


@dataclass(frozen=True)
class TrainingRecord:
    """`scans` are fingerprints. `stripped` is whether nearly all that the model saw was brains without skulls."""

    scans: list[str]
    stripped: bool = False

    @classmethod
    def of(cls, fingerprints: Iterable[str], stripped: bool = False) -> Self:
        return cls(sorted(set(fingerprints)), stripped)

    @classmethod
    def of_stored(cls, stored: Mapping[str, Any]) -> Self:
        """Formats 2 and 3 also held hashed names, which are dropped, since a short name can be guessed from those."""
        return cls.of(stored["scans"], stored["stripped"])

    @classmethod
    def read(cls, root: Path) -> Self:
        """Runs of format 1 have an empty record."""
        path = root / FILE
        try:
            return cls.of_stored(json.loads(path.read_bytes())) if path.exists() else cls([])
        except (ValueError, TypeError, KeyError) as error:
            raise MrsynthError(f"{path} is damaged. Copy it again from its run.") from error

    def as_bytes(self) -> bytes:
        return json.dumps(asdict(self), indent=2).encode()

    def joined(self, earlier: "TrainingRecord") -> "TrainingRecord":
        """A fine-tuned model has also seen all that its origin saw."""
        return self.of([*self.scans, *earlier.scans], self.stripped)

    def trained_on(self, fingerprints: Iterable[str]) -> str:
        """yes or no, by the content of a subject's scans; or unknown, without a record."""
        if not self.scans:
            return "unknown"
        return "yes" if set(fingerprints) & set(self.scans) else "no"

    def knows_any(self, sources: Iterable[Source]) -> bool:
        """Whether the model trained on one of these scans. One that cannot be read is none of them."""
        for source in sources if self.scans else ():
            with suppress(MrsynthError):
                if fingerprint(read_volume(source)) in self.scans:
                    return True
        return False
