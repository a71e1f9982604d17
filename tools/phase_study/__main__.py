"""The study of Deveshwar (2024): does synthetic phase look real, and does it train a reconstructor?"""

import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer
from phases import ModelPhase, Phase, Polynomial, measured, zero
from reconstruction import Study
from tables import write_report

import mrsynth
from mrsynth.files import write_json
from mrsynth.progress import log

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

    def row(name: str, compute: Callable[[], dict[str, Any]]) -> dict[str, Any]:
        path = out / "rows" / f"{name}.json"
        if not path.exists():
            write_json(path, compute())
            log.info("%s: %s", name, json.loads(path.read_bytes()))
        return json.loads(path.read_bytes())

    def reconstructor(name: str, phase: Phase, acceleration: int, seed: int) -> dict[str, Any]:
        label = {"phase": name, "R": acceleration, "seed": seed}
        return row(
            f"varnet {name} R{acceleration} seed{seed}", lambda: label | study.row(name, phase, acceleration, seed)
        )

    def phase_of(name: str) -> Phase:
        if name == "polynomial":
            tried = [reconstructor(f"polynomial {strength}", Polynomial(strength), 4, 0) for strength in STRENGTHS]
            return Polynomial(STRENGTHS[np.argmax([result["val"]["psnr"] for result in tried])])
        if name in ("measured", "zero"):
            return measured if name == "measured" else zero
        run = None if name == "shipped" else trained(name)
        try:
            row(
                f"fid {name}",
                lambda: (
                    {"phase": name}
                    | mrsynth.evaluate_phase(data, out / "reports" / name, model=run, fid=True, overwrite=True)
                ),
            )
        except mrsynth.MrsynthError as error:
            log.warning("No FID for %s. %s", name, error)
        return ModelPhase(run)

    def trained(name: str) -> Path:
        run = out / "models" / name
        if not (run / "models/model.pt").exists():
            mrsynth.train("phase", data, run, minutes=minutes, overwrite=True, **MODELS[name])
        return run

    for name in only or ("measured", "zero", "polynomial", "shipped", *MODELS):
        phase = phase_of(name)
        label = f"polynomial {phase.strength}" if isinstance(phase, Polynomial) else name
        for seed in range(2 if name in REPEATED else 1):
            for acceleration in ACCELERATIONS:
                reconstructor(label, phase, acceleration, seed)
    print(write_report(out))


if __name__ == "__main__":
    typer.run(main)
