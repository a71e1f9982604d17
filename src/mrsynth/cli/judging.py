"""The commands that judge data and models."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from ..api import judging
from ..common.errors import MrsynthError
from .options import Data, Device, Force, Model, Overwrite, Plane, Register, Seed, given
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

evaluate = typer.Typer(help="Score a model against acquired scans.", no_args_is_help=True, rich_markup_mode=None)

Report = Annotated[Path, Option(metavar="DIR", help="Where to write report.html and scores.csv.")]
Split = Annotated[str | None, Option(help="train, val or test. Default: test, or all if there is none.")]


def check(
    data: Data,
    datalist: Annotated[Path | None, Option(metavar="FILE.csv", help="Write what was understood, to edit.")] = None,
    force: Force = False,
    register: Register = None,
    overwrite: Overwrite = False,
) -> None:
    """List subjects, contrasts, grids and every problem, before hours are spent on them."""
    findings = judging.check(**given(locals()))
    for finding in findings:
        print(finding.subject, *[f"({finding.split})"] * bool(finding.split))
        for name, grid in finding.grids.items():
            print(f"  {name}: {grid}")
        for line in (*finding.notes, *(f"PROBLEM: {problem}" for problem in finding.problems)):
            print(f"  {line}")
    if failed := [finding.subject for finding in findings if finding.problems]:
        raise MrsynthError(f"{len(failed)} of {len(findings)} have problems: {', '.join(failed)}")
    print(f"Checked {len(findings)}, and found no problem.")


@evaluate.command()
def contrast(
    data: Data,
    out: Report,
    target: Annotated[list[str] | None, Option(help="What to score. Repeatable. Default: each contrast.")] = None,
    sources: Annotated[str | None, Option(metavar="A,B", help="What to start from. Default: all others.")] = None,
    predictions: Annotated[Path | None, Option(metavar="DIR", help="Score another tool's results instead.")] = None,
    split: Split = None,
    model: Model = None,
    register: Register = None,
    force: Force = False,
    plane: Plane = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare synthetic contrasts with acquired ones."""
    settings = given(locals(), "target")
    for row in judging.evaluate_contrast(**settings, target=",".join(target) if target else None)["means"]:
        if row["region"] == "brain":
            print(
                f"{row['task']}: {row['psnr']:.2f} dB, MAE {row['mae']:.3g} {row['unit']} in the brain "
                f"(subjects: {row['subjects']}; trained on: {row['trained_on']})"
            )
            if "kept" in row:
                print(f"  {row['kept']:.0%} of the labelled lesions are kept.")
    print(f"The report is in {out.resolve() / 'report.html'}")


@evaluate.command()
def phase(
    data: Data,
    out: Report,
    split: Split = None,
    seed: Seed = None,
    sequence: SequenceName = None,
    fid_weights: Annotated[Path | None, Option(metavar="FILE", help="InceptionV3's, in place of a download.")] = None,
    model: Model = None,
    force: Force = False,
    plane: Plane = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare a model's phase with measured phase."""
    judging.evaluate_phase(**given(locals()))
    print(f"The report is in {out.resolve() / 'report.html'}")


@evaluate.command()
def kspace(
    measured: Annotated[Path, Argument(help="Fully sampled k-space: a .h5, .mrd, .cfl or .npy file, or a folder.")],
    out: Report,
    minutes: Annotated[float | None, Option(help="Train VarNets for about this long in all.")] = None,
    steps: Annotated[int | None, Option(help="Or for this many steps each, which repeats exactly.")] = None,
    train_on: Annotated[Path | None, Option(metavar="DATA", help="Their magnitudes. Default: MEASURED's.")] = None,
    seeds: Annotated[int | None, Option(help="VarNets for each kind of phase. Default: 3.")] = None,
    acceleration: Annotated[float | None, Option(help="Of their random masks. Default: 4.")] = None,
    split: Annotated[
        str | None, Option(help="What to test on. Default: test or val beside train, or else all.")
    ] = None,
    seed: Seed = None,
    sequence: SequenceName = None,
    echo_time: EchoTime = None,
    field_strength: FieldStrength = None,
    coils: CoilCount = None,
    snr: Snr = None,
    noise_covariance: NoiseCovariance = None,
    input_noise: InputNoise = None,
    maps: Maps = None,
    maps_from: MapsFrom = None,
    model: Model = None,
    force: Force = False,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Will this data train my reconstructor? Compare measured k-space with k-space made from its magnitude."""
    result = judging.evaluate_kspace(**with_ranges(given(locals())))
    ratios = (f"{name} {ratio:.2f}" for name, ratio in result["ratios"].items() if ratio)
    print(f"Synthetic over measured: {', '.join(ratios)}")
    for row in result["varnet"]:
        lead = f", {row['lead']:+.2f}{_spread(row['lead_sd'])} dB against zero phase" if "lead" in row else ""
        print(f"Trained on {row['trained_on']}: {row['psnr']:.2f}{_spread(row['psnr_sd'])} dB{lead}")
    if result["varnet"] and result["varnet_magnitudes"] == "tested":
        print("Too few scans to hold any out: the VarNets learnt from the tested magnitudes. --train-on gives others.")
    print(f"The report is in {out.resolve() / 'report.html'}")


def _spread(deviation: float | None) -> str:
    return "" if deviation is None else f" ± {deviation:.2f}"
