"""The options that describe a simulated scanner."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

SequenceName = Annotated[
    str | None, Option(help="spin-echo or gradient-echo. Default: as the header says, or else both.")
]
EchoTime = Annotated[float | None, Option(metavar="MS", help="Of a gradient echo. Default: as the header says.")]
FieldStrength = Annotated[float | None, Option(metavar="TESLA", help="Default: as the header says, or else 3.")]
CoilCount = Annotated[
    str | None,
    Option(metavar="N[,N]", help="How many coils, or a range to draw from. Default: 8, or as many as given data has."),
]
Snr = Annotated[
    str | None,
    Option(metavar="X[,X]", help="The result's SNR, or a range; inf adds no noise. Default: the input's own."),
]
NoiseCovariance = Annotated[
    str | None, Option(metavar="FILE", help="A covariance or a noise scan; or white. Default: simulated.")
]
InputNoise = Annotated[str | None, Option(help="counted; or ignored, to add all the noise on top of the input's.")]
Maps = Annotated[Path | None, Option(metavar="PATH", help="Coil maps: a file, or a folder to draw from.")]
MapsFrom = Annotated[Path | None, Option(metavar="PATH", help="Measured k-space, for ESPIRiT: a file or a folder.")]


def with_ranges(settings: dict[str, Any]) -> dict[str, Any]:
    """Options such as --coils 4,16 become lists."""
    ranges = {name: settings[name].split(",") for name in ("coils", "snr", "matrix") if "," in settings.get(name, "")}
    return settings | ranges
