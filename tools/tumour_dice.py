"""Does a synthetic contrast show the tumour? One segmenter learns from acquired scans, and is given each method's."""

from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import torch
import typer

import mrsynth
from contrast_study.segmenter import Segmenter, example, trained
from contrast_study.study import Data, Minutes, Out, Sources, Study, run_command
from contrast_study.tables import publish, with_interval
from contrastive_synthesis.scripts.bundle import BUNDLE
from mrsynth.cohorts.splits import held_out
from mrsynth.cohorts.subjects import find_subjects, in_split
from mrsynth.evaluation.statistics import mean_interval
from mrsynth.evaluation.tables import Row, kept_row
from mrsynth.io.files import replacing
from mrsynth.io.names import contrast_name
from mrsynth.io.tensors import read_tensors


def main(
    data: Data,
    out: Out,
    sources: Sources = "t1ce,flair",
    target: str = "t2",
    minutes: Minutes = 5,
    steps: Annotated[int, typer.Option(help="To train the segmenter.")] = 1500,
    model: Annotated[list[str] | None, typer.Option(help="A further run to score, or shipped.")] = None,
) -> None:
    """Score the acquired target and every method's, on test. Finished rows are skipped."""
    study, subjects, target = Study(data, out, sources, target, minutes), find_subjects(data), contrast_name(target)

    @cache
    def segmenter() -> Segmenter:
        path, network = study.folder / f"segmenter {steps}.pt", Segmenter()
        if not path.exists():
            with replacing(path) as partial_path:
                torch.save(trained(in_split(subjects, "train"), target, steps).state_dict(), partial_path)
        network.load_state_dict(read_tensors(path))
        return network

    def dices(run: Path | None) -> Row:
        found = []
        for subject in held_out(subjects, None)[1]:
            with TemporaryDirectory() as scratch:
                scan = Path(scratch, "made.nii") if run else subject.scans[target]
                if run:
                    scans = subject.pick(map(contrast_name, sources.split(",")))
                    mrsynth.synthesize_contrast(scans, target, out=scan, model=run)
                found.append(segmenter().dice(example(subject, scan)))
        return {"dice": found}

    runs = {"acquired": None} | {name: study.folder / "models" / run for name, run in study.methods().items()}
    runs |= {Path(name).name: BUNDLE.folder_of(name) for name in model or []}
    scores = {
        name: np.array(kept_row(study.folder / "dice" / f"{name}.json", {"steps": steps}, partial(dices, run))["dice"])
        for name, run in runs.items()
    }
    rows = [
        {
            target.upper(): name,
            "Dice": f"{dice.mean():.3f}",
            "Against acquired": ""
            if name == "acquired"
            else with_interval(*mean_interval(dice - scores["acquired"]), "+.3f"),
        }
        for name, dice in scores.items()
    ]
    publish(study.folder / "dice.md", rows)


if __name__ == "__main__":
    run_command(main)
