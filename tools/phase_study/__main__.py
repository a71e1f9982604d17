"""The study of Deveshwar (2024): does synthetic phase look real, and does it train a reconstructor?"""

import logging
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import typer
from phases import ModelPhase, Phase, Polynomial, measured, zero
from reconstruction import Study
from tables import NAMES, write_report

import mrsynth
from mrsynth import MrsynthError
from mrsynth.common.progress import log
from mrsynth.evaluation.tables import kept_row

MODELS = {
    "z = 2": {"latent": 2},
    "z = 8": {"latent": 8},
    "z = 256": {"latent": 256},
    "reference": {"overlays": ["paper"]},
}
STRENGTHS = (0.125, 0.25, 0.5, 1.0)
"""Of the polynomial, which is chosen on `val`."""
REPEATED = ("measured", "shipped", "polynomial")
ACCELERATIONS = (4, 8)


def main(
    data: Path,
    out: Annotated[Path, typer.Option(help="Holds the models, one file for each finished row, and the report.")],
    minutes: Annotated[float, typer.Option(help="To train each phase model.")] = 4,
    steps: Annotated[int, typer.Option(help="To train each VarNet.")] = 600,
    only: Annotated[list[str] | None, typer.Option(help="Just this phase, to share the study among processes.")] = None,
) -> None:
    """Run the study on DATA, which needs train, val and test splits. Finished rows are skipped."""
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    study = Study(data, out, steps)
    for name in only or NAMES:
        if name not in NAMES:
            raise MrsynthError(f"--only takes {', '.join(NAMES)}, not {name!r}.")
        label, phase = prepare(study, name, minutes)
        for seed, acceleration in product(range(2 if name in REPEATED else 1), ACCELERATIONS):
            reconstructor(study, label, phase, acceleration, seed)
    print(write_report(out))


def prepare(study: Study, name: str, minutes: float) -> tuple[str, Phase]:
    """A phase with its label, once it has been tuned, or trained and scored for realism."""
    if name in ("measured", "zero"):
        return name, measured if name == "measured" else zero
    if name == "polynomial":
        tried = [(f"polynomial {strength}", Polynomial(strength)) for strength in STRENGTHS]
        return max(tried, key=lambda choice: reconstructor(study, *choice, 4, 0)["val"]["psnr"])
    run = None if name == "shipped" else study.out / "models" / name
    if run and not (run / "models/model.pt").exists():
        mrsynth.train("phase", study.data, run, minutes=minutes, overwrite=True, **MODELS[name])
    report = study.out / "reports" / name
    evaluate = partial(mrsynth.evaluate_phase, study.data, report, model=run, fid=True, overwrite=True)
    try:
        row(study, f"fid {name}", {"phase": name}, evaluate)
    except mrsynth.MrsynthError as error:
        log.warning("No FID for %s. %s", name, error)
    return name, ModelPhase(run)


def reconstructor(study: Study, name: str, phase: Phase, acceleration: int, seed: int) -> dict[str, Any]:
    labels = {"phase": name, "R": acceleration, "seed": seed, "steps": study.steps}
    return row(
        study, f"varnet {name} R{acceleration} seed{seed}", labels, partial(study.row, name, phase, acceleration, seed)
    )


def row(study: Study, name: str, labels: dict[str, Any], compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    return kept_row(study.out / "rows" / f"{name}.json", labels, compute)


if __name__ == "__main__":
    try:
        typer.run(main)
    except mrsynth.MrsynthError as error:
        raise SystemExit(f"Error: {error}") from None
