"""Which sequence, echo time and field strength each sample is drawn for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from mrsynth.errors import MrsynthError, require_choice, require_number
from mrsynth.formats.parameters import GRADIENT_ECHO, SEQUENCES, ScanParameters

from .conditions import USUAL_ECHO_TIME, USUAL_FIELD_STRENGTH


@dataclass(frozen=True)
class Choice:
    """`origin` says where the sequence came from: setting, header, drawn, or model if that knows no other."""

    parameters: ScanParameters
    origin: str

    @property
    def record(self) -> dict[str, Any]:
        return {
            "sequence": self.parameters.sequence,
            "sequence_from": self.origin,
            "echo_time_ms": self.parameters.echo_time,
            "field_strength_t": self.parameters.field_strength,
        }


class Chooser:
    """Settings come first, then what the scan's header states, and then what was usual in training."""

    def __init__(
        self,
        sequence: str | None,
        echo_time: float | None,
        field_strength: float | None,
        trained_sequences: Sequence[str],
        usual_echo_time: float | None,
        usual_field_strength: float | None,
    ) -> None:
        if sequence is not None:
            require_choice("sequence", sequence, SEQUENCES)
        if field_strength is not None:
            require_number("field_strength, in T,", field_strength, 0.001, 25)
        if sequence not in (None, *trained_sequences):
            raise MrsynthError(f"This model never learnt a {sequence}. Leave sequence out, or use the shipped model.")
        self.given, self.trained = ScanParameters(sequence, echo_time, field_strength), list(trained_sequences)
        self.usual = ScanParameters(
            None, usual_echo_time or USUAL_ECHO_TIME, usual_field_strength or USUAL_FIELD_STRENGTH
        )

    def choices(self, stated: ScanParameters) -> list[Choice]:
        """One; or one for each sequence, where nothing tells which it was."""
        sequences, origin = self._sequences(stated)
        return [Choice(self._parameters(sequence, stated), origin) for sequence in sequences]

    def _sequences(self, stated: ScanParameters) -> tuple[list[str], str]:
        if self.given.sequence:
            return [self.given.sequence], "setting"
        if stated.sequence and stated.sequence in self.trained:
            return [stated.sequence], "header"
        if self.given.echo_time and GRADIENT_ECHO in self.trained:  # no other phase depends on it
            return [GRADIENT_ECHO], "setting"
        return self.trained, "drawn" if len(self.trained) > 1 else "model"

    def _parameters(self, sequence: str, stated: ScanParameters) -> ScanParameters:
        if stated.sequence not in (None, sequence):  # a spin echo's long time would not suit a gradient echo
            stated = replace(stated, echo_time=None)
        usual = self.usual if sequence == GRADIENT_ECHO else replace(self.usual, echo_time=None)
        return replace(self.given, sequence=sequence).completed(stated).completed(usual)
