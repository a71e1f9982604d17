"""Which sequence, echo time and field strength each sample is drawn for."""

from dataclasses import dataclass, replace
from typing import Any

from mrsynth.common.errors import MrsynthError
from mrsynth.io.parameters import GRADIENT_ECHO, ScanParameters

from .conditions import USUAL_ECHO_TIME, USUAL_FIELD_STRENGTH
from .settings import Learnt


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

    def __init__(self, given: ScanParameters, learnt: Learnt) -> None:
        if given.sequence not in (None, *learnt.trained_sequences):
            raise MrsynthError(
                f"This model never learnt a {given.sequence}. Leave sequence out, or use the shipped model."
            )
        self.given, self.trained = given, list[str](learnt.trained_sequences)
        self.usual = ScanParameters(
            None, learnt.usual_echo_time or USUAL_ECHO_TIME, learnt.usual_field_strength or USUAL_FIELD_STRENGTH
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
        if self.given.echo_time and GRADIENT_ECHO in self.trained:  # No other phase depends on it.
            return [GRADIENT_ECHO], "setting"
        return self.trained, "drawn" if len(self.trained) > 1 else "model"

    def _parameters(self, sequence: str, stated: ScanParameters) -> ScanParameters:
        if stated.sequence not in (None, sequence):  # A spin echo's long time would not suit a gradient echo.
            stated = replace(stated, echo_time=None)
        usual = self.usual if sequence == GRADIENT_ECHO else replace(self.usual, echo_time=None)
        return replace(self.given, sequence=sequence).completed(stated).completed(usual)
