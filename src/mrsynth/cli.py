"""The command line: it parses arguments and calls the Python verbs."""

import json
import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from . import verbs
from .errors import MrsynthError, unwrapped_errors

app = typer.Typer(
    help="Put back the contrasts and the phase that an MR examination lacks. For research, not for diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
evaluate = typer.Typer(help="Score a model against acquired scans.", no_args_is_help=True, rich_markup_mode=None)
app.add_typer(evaluate, name="evaluate")

Magnitude = Annotated[Path, Argument(help="A magnitude volume, or a folder of them.")]
Seed = Annotated[int, Option(help="The same seed gives the same samples.")]
EchoTime = Annotated[float | None, Option(metavar="MS", help="Scale the field to this echo time.")]
Model = Annotated[Path | None, Option(metavar="RUN", help="A finished run, in place of the shipped model.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]
Plane = Annotated[str | None, Option(help="axial, coronal or sagittal. Default: across the thickest axis, or axial.")]
Device = Annotated[str | None, Option(help="Such as cpu or cuda:1. Default: CUDA where there is one.")]
Precision = Annotated[str | None, Option(help="float32 or bfloat16. Default: bfloat16 where the hardware has it.")]


class Kind(StrEnum):
    contrast = "contrast"
    phase = "phase"


@app.command()
def demo(out: Annotated[Path, Option(metavar="DIR", help="Where to write.")] = Path("demo")) -> None:
    """Run both shipped models on a simulated head, and write a page of pictures."""
    from .demo.page import write_demo

    print(f"The report is in {write_demo(out).resolve()}")


@app.command()
def contrast(
    out: Annotated[Path, Option(help="The file to write; for DATA, the folder.")],
    data: Annotated[Path | None, Argument(metavar="[DATA]", help="A folder of subjects.")] = None,
    inputs: Annotated[list[str] | None, Option("--input", metavar="CONTRAST=PATH", help="A scan. Repeatable.")] = None,
    target: Annotated[list[str] | None, Option(help="What to make. For DATA: several, or all missing ones.")] = None,
    sources: Annotated[str | None, Option(metavar="A,B", help="For DATA, the contrasts to start from.")] = None,
    model: Model = None,
    plane: Plane = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Make a missing contrast from the ones at hand, on the first input's grid."""
    if (data is None) == (not inputs):
        raise MrsynthError("Give either a folder of subjects, or one subject's scans as --input CONTRAST=PATH.")
    scans: Any = data or {name: Path(path).expanduser() for name, path in _pairs(inputs, "--input").items()}
    settings = _given(sources=sources, plane=plane, device=device, precision=precision)
    made = verbs.synthesize_contrast(
        scans, ",".join(target) if target else None, out=out, model=model, overwrite=overwrite, **settings
    )
    _print_paths(made if data else [made])


@app.command()
def phase(
    magnitude: Magnitude,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write one NIfTI file for each sample.")],
    samples: Annotated[int | None, Option(help="Random phases for each scan. Default: 4, or 0 with --like.")] = None,
    seed: Seed = 0,
    like: Annotated[Path | None, Option(metavar="PHASE", help="Measured phase, for the encoded sample.")] = None,
    echo_time: EchoTime = None,
    model: Model = None,
    plane: Plane = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Draw plausible phases for a magnitude image, in radians and on its grid."""
    settings = _given(echo_time=echo_time, plane=plane, device=device, precision=precision, overwrite=overwrite)
    _print_paths(verbs.sample_phase(magnitude, samples, seed=seed, like=like, out=out, model=model, **settings))


@app.command()
def kspace(
    magnitude: Magnitude,
    out: Annotated[Path, Option(metavar="DIR", help="Where to write one file for each sample.")],
    coils: Annotated[int | None, Option(help="How many coils to simulate. Default: 8.")] = None,
    samples: Annotated[int, Option(help="Acquisitions of each scan, each with its own phase, maps and noise.")] = 4,
    seed: Seed = 0,
    snr: Annotated[float | None, Option(help="Mean tissue signal over noise; inf for none. Default: 40.")] = None,
    format: Annotated[str, Option(help="fastmri, ismrmrd or bart.")] = "fastmri",
    maps: Annotated[Path | None, Option(metavar="FILE", help="Coil maps: BART, .npy or SKM-TEA.")] = None,
    maps_from: Annotated[Path | None, Option(metavar="FILE", help="Measured k-space, for maps by ESPIRiT.")] = None,
    phase_encode: Annotated[str | None, Option(help="lr, ap or si. Default: lr, or ap in sagittal slices.")] = None,
    echo_time: EchoTime = None,
    model: Model = None,
    plane: Plane = None,
    device: Device = None,
    precision: Precision = None,
    overwrite: Overwrite = False,
) -> None:
    """Turn magnitude images into multi-coil k-space that trains a reconstructor."""
    settings = _given(coils=coils, snr=snr, format=format, maps=maps, maps_from=maps_from, phase_encode=phase_encode)
    settings |= _given(echo_time=echo_time, plane=plane, device=device, precision=precision, overwrite=overwrite)
    for path in verbs.simulate_kspace(magnitude, samples, seed=seed, out=out, model=model, **settings):
        print(path)


@evaluate.command("phase")
def evaluate_phase(
    data: Annotated[Path, Argument(help="A folder of measured phase.")],
    out: Annotated[Path, Option(metavar="DIR", help="Where to write report.html and scores.csv.")],
    split: Annotated[str | None, Option(help="train, val or test. Default: test, or all if there is none.")] = None,
    seed: Seed = 0,
    fid_weights: Annotated[Path | None, Option(metavar="FILE", help="InceptionV3's, in place of a download.")] = None,
    model: Model = None,
    plane: Plane = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare a model's phase with measured phase."""
    settings = _given(split=split, seed=seed, fid_weights=fid_weights, plane=plane, device=device, overwrite=overwrite)
    verbs.evaluate_phase(data, out, model=model, **settings)
    print(f"The report is in {out.resolve() / 'report.html'}")


@app.command()
def train(
    kind: Annotated[Kind, Argument(help="Which model to train.")],
    data: Annotated[Path, Argument(help="A folder of subjects.")],
    out: Annotated[Path, Option(metavar="RUN", help="The folder that becomes the trained bundle.")],
    minutes: Annotated[float | None, Option(help="Fit the whole schedule into this time.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue from the run's checkpoint.")] = False,
    overlay: Annotated[list[str] | None, Option(metavar="FILE", help="A config to lay over, or 'paper'.")] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of train.json. Repeatable.")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on your own scans."""
    settings = {key: _value(text) for key, text in _pairs(assignments, "--set").items()}
    settings |= _given(minutes=minutes, device=device, resume=resume or None, overwrite=overwrite or None)
    verbs.train(kind.value, data, out, overlays=overlay or (), **settings)


def main() -> None:
    logging.basicConfig(format="%(message)s")
    logging.getLogger("mrsynth").setLevel(logging.INFO)
    try:
        with unwrapped_errors():
            app()
    except MrsynthError as error:
        sys.exit(f"Error: {error}")


def _pairs(assignments: list[str] | None, option: str) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for assignment in assignments or []:
        name, _, value = assignment.partition("=")
        if not name or not value:
            raise MrsynthError(f"{option} takes NAME=VALUE, not {assignment!r}.")
        if name in pairs:
            raise MrsynthError(f"{option} {name} is given twice. Give it once.")
        pairs[name] = value
    return pairs


def _value(text: str) -> Any:
    """A number, list, true, false or null as JSON writes it; anything else is text."""
    try:
        return json.loads(text)
    except ValueError:
        return text


def _given(**options: Any) -> dict[str, Any]:
    """The options that were typed. The config keeps its own default for the others."""
    return {name: value for name, value in options.items() if value is not None}


def _print_paths(images: list[Any]) -> None:
    for image in images:
        print(image.get_filename())
