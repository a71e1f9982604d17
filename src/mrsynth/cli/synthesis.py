"""The commands that make images and k-space."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..api import synthesis
from ..common.errors import MrsynthError
from ..io.names import VOLUME_SUFFIX
from .options import Device, Force, Model, Overwrite, Plane, Register, Seed, given, own_share, pairs
from .scanner import (
    CoilCount,
    EchoTime,
    FieldStrength,
    InputNoise,
    Maps,
    MapsFrom,
    NoiseCovariance,
    SequenceName,
    Snr,
    with_ranges,
)

Magnitude = Annotated[Path, Argument(help="A magnitude volume or DICOM folder, or a data set of them.")]
Format = Annotated[
    str | None, Option(help="nifti, the default; or dicom, for a new series in the study of a DICOM input.")
]
Precision = Annotated[str | None, Option(help="float32 or bfloat16. Default: bfloat16 where the hardware has it.")]


def demo(out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("demo")) -> None:
    """Run both shipped models on a simulated head, and write a page of pictures."""
    from ..api.demo.page import write_demo

    print(f"The report is in {write_demo(out).resolve()}")


def contrast(
    out: Annotated[Path, Option(help="The file to write; for DATA or DICOM, the folder.")],
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="A folder of subjects, or a datalist.")] = None,
    inputs: Annotated[list[str] | None, Option("--input", metavar="CONTRAST=PATH", help="A scan. Repeatable.")] = None,
    target: Annotated[list[str] | None, Option(help="What to make. For DATA: several, or all missing ones.")] = None,
    sources: Annotated[str | None, Option(metavar="A,B", help="For DATA, the contrasts to start from.")] = None,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Also write NAME_sd, the standard deviation of each voxel.")
    ] = False,
    grid: Annotated[str | None, Option(metavar="1mm|CONTRAST|FILE", help="The output's grid.")] = None,
    complete: Annotated[
        bool, Option("--complete", help="For DATA: every contrast on one grid, with the mask and the transforms.")
    ] = False,
    format: Format = None,
    register: Register = None,
    strip: Annotated[
        bool | None, Option(help="By default, the skull is removed for a model that never saw one.")
    ] = None,
    blend: Annotated[
        bool | None, Option(help="Blend thin slices with their neighbours. Default: as the model says.")
    ] = None,
    model: Model = None,
    force: Force = False,
    plane: Plane = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a missing contrast from the ones at hand."""
    settings = given(locals(), "data", "inputs", "target")
    if (data is None) == (not inputs):
        raise MrsynthError("Give either a folder of subjects, or one subject's scans as --input CONTRAST=PATH.")
    if data and VOLUME_SUFFIX.search(data.name):
        raise MrsynthError(f"{data} is one scan. Give it with its contrast, as in --input t1={data}.")
    scans: Any = data or {name: Path(path).expanduser() for name, path in pairs(inputs, "--input").items()}
    made = synthesis.synthesize_contrast(scans, ",".join(target) if target else None, share=own_share(), **settings)
    _print_paths(made if data else [made])


def phase(
    magnitude: Magnitude,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write one volume for each sample.")],
    samples: Annotated[int | None, Option(help="Random phases for each scan. Default: 4, or 0 with --like.")] = None,
    seed: Seed = None,
    like: Annotated[Path | None, Option(metavar="PHASE", help="Measured phase, for the encoded sample.")] = None,
    format: Format = None,
    sequence: SequenceName = None,
    echo_time: EchoTime = None,
    field_strength: FieldStrength = None,
    model: Model = None,
    force: Force = False,
    plane: Plane = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw plausible phases for a magnitude image, in radians and on its grid."""
    _print_paths(synthesis.sample_phase(**given(locals()), share=own_share()))


def kspace(
    magnitude: Magnitude,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write one file for each sample.")],
    coils: CoilCount = None,
    samples: Annotated[int | None, Option(help="Acquisitions of each scan, each drawn anew. Default: 4.")] = None,
    seed: Seed = None,
    snr: Snr = None,
    noise_covariance: NoiseCovariance = None,
    input_noise: InputNoise = None,
    format: Annotated[str | None, Option(help="fastmri, the default; ismrmrd or bart.")] = None,
    maps: Maps = None,
    maps_from: MapsFrom = None,
    matrix: Annotated[
        str | None, Option(metavar="N[,N]", help="Shrink or pad to this readout and phase encoding.")
    ] = None,
    readout_oversampling: Annotated[float | None, Option(help="Such as 2, as in fastMRI. Default: 1.")] = None,
    partial_fourier: Annotated[float | None, Option(help="The share of lines that is acquired. Default: 1.")] = None,
    phase_encode: Annotated[str | None, Option(help="lr, ap or si. Default: lr, or ap in sagittal slices.")] = None,
    sequence: SequenceName = None,
    echo_time: EchoTime = None,
    field_strength: FieldStrength = None,
    model: Model = None,
    force: Force = False,
    plane: Plane = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn magnitude images into multi-coil k-space that trains a reconstructor."""
    for path in synthesis.simulate_kspace(**with_ranges(given(locals())), share=own_share()):
        print(path)


def _print_paths(images: list[Any]) -> None:
    for image in images:
        print(image.get_filename())
        if "sd" in image.extra:
            print(image.extra["sd"].get_filename())
