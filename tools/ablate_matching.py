"""What feature matching is worth: a sweep on `val`, and then its finalists on `test`, with several seeds."""

from typing import Annotated, Any

import numpy as np
import typer

from contrast_study.study import Data, Out, Sources, Study, run_command
from contrast_study.tables import means_of, publish, with_interval
from mrsynth.evaluation.statistics import mean_interval
from mrsynth.evaluation.tables import Row

GRIDS = {"pooled": 1, "dense": 6}
"""A patch of 96 pixels has 6 by 6 coarsest features."""
SWEEP: dict[str, dict[str, Any]] = {
    "none": {"matching": "none"},
    "pooled 0.005, brief encoder": {"matching": "double", "matching_weight": 0.005, "encoder_share": 0.02},
} | {
    f"{name} {weight}": {"matching": "double", "matching_weight": weight, "matching_grid": grid, "encoder_share": 0.5}
    for name, grid in GRIDS.items()
    for weight in (0.02, 0.2)
}


def trained(study: Study, setting: str, seed: int, steps: int, batch: int) -> str:
    """Every synthesis network takes the same steps, and the target encoder's come on top of those."""
    total = round(steps / (1 - SWEEP[setting].get("encoder_share", 0)))
    schedule = {"minutes": None, "epochs": 1, "epoch_steps": total, "batch_size": batch, "seed": seed}
    return study.ours(f"{setting} seed{seed}", **SWEEP[setting], **schedule)


def finalists(on_val: dict[str, float]) -> list[str]:
    """No matching, and the best setting with it."""
    return ["none", max((name for name in on_val if name != "none"), key=on_val.get)]


def main(
    data: Data,
    out: Out,
    sources: Sources = "t1ce,flair",
    target: str = "t2",
    steps: Annotated[int, typer.Option(help="To train each synthesis network.")] = 800,
    batch: Annotated[int, typer.Option(help="Patches in each step.")] = 8,
    seeds: int = 3,
) -> None:
    """A seed gives every setting the same first weights. Finished rows are skipped."""
    study = Study(data, out, sources, target)
    on_val = {name: study.curve(trained(study, name, 0, steps, batch))[-1]["psnr"] for name in SWEEP}
    publish(study.folder / "sweep.md", [{"Matching": name, "Brain PSNR on val": on_val[name]} for name in SWEEP])
    scores = {
        name: [study.scores(trained(study, name, seed, steps, batch)) for seed in range(seeds)]
        for name in finalists(on_val)
    }

    def by_seed(name: str, metric: str, region: str = "brain") -> np.ndarray:
        return np.array([means_of(one, region).get(metric, np.nan) for one in scores[name]])

    def row(name: str) -> Row:
        gain = with_interval(*mean_interval(by_seed(name, "psnr") - by_seed("none", "psnr")))
        return {
            "Matching": name,
            "Brain PSNR by seed": ", ".join(f"{psnr:.2f}" for psnr in by_seed(name, "psnr")),
            "Gain over none, dB": "" if name == "none" else gain,
            "Lesion PSNR": f"{by_seed(name, 'psnr', 'lesion').mean():.2f}",
            "Lesions kept": f"{by_seed(name, 'kept').mean():.2f}",
            "Sharpness": f"{by_seed(name, 'sharpness').mean():.3f}",
        }

    publish(study.folder / "ablation.md", list(map(row, scores)))


if __name__ == "__main__":
    run_command(main)
