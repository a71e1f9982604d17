"""Fine-tuning against training from nothing, on one task and in equal time."""

from typing import Annotated

import numpy as np
import typer

from contrast_study.study import Data, Minutes, Out, Sources, Study, run_command
from contrast_study.tables import brain_psnrs, headline, publish, with_interval
from mrsynth.evaluation.statistics import mean_interval


def main(
    data: Data,
    out: Out,
    sources: Sources = "t1ce,flair",
    target: str = "t2",
    minutes: Minutes = 1,
    origin: Annotated[str, typer.Option("--from", help="A run, or shipped.")] = "shipped",
) -> None:
    """Train both ways and score on test. Finished rows are skipped."""
    study = Study(data, out, sources, target, minutes)
    fresh, tuned = study.scores(study.ours()), study.scores(study.fine_tuned(origin))
    gain = with_interval(*mean_interval(np.subtract(brain_psnrs(tuned), brain_psnrs(fresh))))
    rows = [
        {"Start": "nothing", **headline(fresh), "Gain, dB": ""},
        {"Start": origin, **headline(tuned), "Gain, dB": gain},
    ]
    publish(study.folder / "fine_tuning.md", rows)


if __name__ == "__main__":
    run_command(main)
