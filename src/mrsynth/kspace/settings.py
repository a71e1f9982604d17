"""The settings of a simulated scanner."""

import math
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from ..common.errors import MrsynthError
from ..common.settings import Location, Settings, as_list, as_pair
from .array_files import MAX_COILS
from .encoding import Direction
from .masks import Mask


def _in_order(ends: tuple[Any, Any]) -> tuple[Any, Any]:
    if ends[0] > ends[1] or (ends[0] < ends[1] == math.inf):
        raise ValueError("should be one number, or a lowest and a finite highest")
    return ends


type Range[End] = Annotated[tuple[End, End], BeforeValidator(as_pair), AfterValidator(_in_order)]
type Choices[Item] = Annotated[list[Item], BeforeValidator(as_list), Field(min_length=1)]
Size = Annotated[int, Field(ge=16, le=2048)]


@dataclass(frozen=True, kw_only=True)
class ScannerSettings(Settings):
    """Maps are simulated for `coils` loops, read from `maps`, or estimated from the k-space in `maps_from`.

    `snr` is the mean signal of tissue over the noise's standard deviation. With `input_noise` "counted", the input's
    own noise is part of the result's; with "ignored" it passes for signal. `noise_covariance` is "simulated", "white"
    or a file. Only a data set undersamples, with `masks`, `accelerations` and `centre_fractions`.
    """

    coils: Range[Annotated[int, Field(ge=1, le=MAX_COILS)]] | None
    maps: Location | None
    maps_from: Location | None
    snr: Range[Annotated[float, Field(ge=0.01, allow_inf_nan=True)]] | None
    input_noise: Literal["counted", "ignored"]
    noise_covariance: Annotated[str, BeforeValidator(str)]
    target_matrix: Annotated[tuple[Size, Size], BeforeValidator(as_pair)] | None
    readout_oversampling: Annotated[float, Field(ge=1, le=4)]
    partial_fourier: Annotated[float, Field(ge=0.55, le=1)]
    phase_encode: Direction | None
    masks: Choices[Mask]
    accelerations: Choices[Annotated[float, Field(ge=1, le=64)]]
    centre_fractions: Choices[Annotated[float, Field(ge=0)] | None]

    def __post_init__(self) -> None:
        if self.maps and self.maps_from:
            raise MrsynthError("Give either maps or maps_from, but not both.")
