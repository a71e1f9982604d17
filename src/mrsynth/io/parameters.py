"""The parameters of an acquisition that shape its phase."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

SequenceName = Literal["spin-echo", "gradient-echo"]
SPIN_ECHO, GRADIENT_ECHO = SEQUENCES = get_args(SequenceName)
LONGEST_GRADIENT_ECHO = 60.0
"""Tissue has dephased after so many ms, so a later echo was refocused."""

_NAMES = {
    SPIN_ECHO: re.compile(
        r"spin.?echo|\b(spin|[tf]?se|mese|frfse|ssfse|haste|space|spc\w*|cube|tir\w*|t?se[23]d\w*)\b"
    ),
    GRADIENT_ECHO: re.compile(
        r"gradient|\b(gr|(me)?gre|f?spgr|[tf]fe|t1[tf]fe|flash|mp2?rage|vibe|swi|t2starw|t?fl[23]d\w*|tfl|epfid\w*)\b"
    ),
}
_KEYS = ("ScanningSequence", "PulseSequenceType", "EchoPulseSequence", "SequenceName", "PulseSequenceName", "Sequence")
"""These keys of a sidecar may name the sequence. The most reliable comes first."""


def sequence_in(text: object) -> str | None:
    """The one kind of sequence that a text names, as DICOM's GR\\IR and Siemens's *tse2d1_15 do."""
    words = str(text).lower().replace("_", " ")
    named = [sequence for sequence, pattern in _NAMES.items() if pattern.search(words)]
    return named[0] if len(named) == 1 else None


@dataclass(frozen=True)
class ScanParameters:
    """`echo_time` is in ms and `field_strength` in T. What is not known is None."""

    sequence: str | None = None
    echo_time: float | None = None
    field_strength: float | None = None

    @classmethod
    def of_sidecar(cls, sidecar: Mapping[str, Any]) -> Self:
        """Read the keys of BIDS, which dcm2niix writes too. A value that is no number raises `ValueError`."""
        seconds, tesla = (_positive(sidecar.get(key)) for key in ("EchoTime", "MagneticFieldStrength"))
        echo_time = seconds and round(1000 * seconds, 3)
        sequence = next(filter(None, (sequence_in(sidecar.get(key)) for key in _KEYS)), None)
        if sequence is None and echo_time and LONGEST_GRADIENT_ECHO < echo_time < 1000:
            sequence = SPIN_ECHO
        if tesla and tesla > 100:  # Some old scanners state gauss.
            tesla /= 10_000
        return cls(sequence, echo_time, tesla)

    def completed(self, other: "ScanParameters") -> "ScanParameters":
        """A copy that has `other`'s values in place of the unknown ones."""
        return ScanParameters(
            self.sequence or other.sequence,
            self.echo_time or other.echo_time,
            self.field_strength or other.field_strength,
        )


def _positive(value: Any) -> float | None:
    number = math.nan if value in (None, "n/a") else float(value)
    return number if 0 < number < math.inf else None
