"""Does a synthetic contrast help the next tool? A segmenter learns from acquired scans, and then lacks each in turn."""

from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer

import mrsynth
from contrast_study.segmenter import CONTRASTS, REGIONS, Case, Segmenter, trained
from contrast_study.study import Data, run_command
from contrast_study.tables import publish
from mrsynth.cohorts.splits import Subject, held_out
from mrsynth.cohorts.subjects import find_subjects, in_split
from mrsynth.evaluation.tables import Row, kept_row
from mrsynth.io.files import replacing
from mrsynth.io.tensors import read_tensors

NEIGHBOURS = {"t1": "t1ce", "t1ce": "t1", "t2": "flair", "flair": "t2"}
"""The contrast that is most like each."""


def dices(segmenter: Segmenter, subject: Subject, model: Path | None) -> Row:
    """The regions' Dice with all scans acquired, and with each stand-in for each contrast."""
    case = Case(subject)
    found = {"acquired": segmenter.dice(case.image, case.labels)}
    for index, name in enumerate(CONTRASTS):
        others = subject.pick(other for other in CONTRASTS if other != name)
        stand_ins = {
            "blank": 0,
            "copied": case.image[CONTRASTS.index(NEIGHBOURS[name])],
            "synthetic": case.placed(mrsynth.synthesize_contrast(others, name, model=model)),
        }
        for kind, scan in stand_ins.items():
            image = case.image.clone()
            image[index] = scan
            found[f"{name} {kind}"] = segmenter.dice(image, case.labels)
    return found


def table(results: list[Row]) -> list[Row]:
    def mean(key: str) -> np.ndarray:
        return np.mean([result[key] for result in results], 0)

    def listed(key: str) -> str:
        return f"**{mean(key).mean():.3f}** ({', '.join(f'{dice:.2f}' for dice in mean(key))})"

    def recovered(name: str) -> float:
        blank = mean(f"{name} blank").mean()
        return (mean(f"{name} synthetic").mean() - blank) / (mean("acquired").mean() - blank)

    return [
        {"Contrast": name, f"Acquired ({', '.join(REGIONS)})": listed("acquired")}
        | {kind.title(): listed(f"{name} {kind}") for kind in ("blank", "copied", "synthetic")}
        | {"Recovered": f"{recovered(name):.0%}"}
        for name in CONTRASTS
    ]


def main(
    data: Data,
    out: Annotated[Path, typer.Option(help="Holds the segmenter, each subject's scores and the table.")],
    steps: Annotated[int, typer.Option(help="To train the segmenter.")] = 1200,
    model: Annotated[Path | None, typer.Option(help="A run, in place of the shipped model.")] = None,
) -> None:
    """Whatever has finished is skipped."""
    subjects, path, segmenter = find_subjects(data), out / f"segmenter {steps}.pt", Segmenter()
    if not path.exists():
        with replacing(path) as partial_path:
            torch.save(trained(in_split(subjects, "train"), steps).state_dict(), partial_path)
    segmenter.load_state_dict(read_tensors(path))
    labels = {"steps": steps, "model": str(model)}
    results = [
        kept_row(out / "dice" / f"{subject.name}.json", labels, partial(dices, segmenter, subject, model))
        for subject in held_out(subjects, None)[1]
    ]
    publish(out / "dice.md", table(results))


if __name__ == "__main__":
    run_command(main)
