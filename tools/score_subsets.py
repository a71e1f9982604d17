"""Scores each contrast from every subset of the others, and prints the model card's table."""

from collections import defaultdict
from itertools import combinations
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import mrsynth
from contrast_study.study import run_command
from mrsynth.cohorts.splits import held_out
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.evaluation import metrics
from mrsynth.evaluation.tables import markdown
from mrsynth.io.volumes import read_volume

CONTRASTS = ("t1", "t1ce", "t2", "flair")


def brain_error(acquired: np.ndarray, synthetic: np.ndarray) -> tuple[float, float]:
    """In the brain of a stripped scan, after one gain: PSNR, and the root mean square error in medians."""
    truth, made = acquired[acquired > 0], synthetic[acquired > 0]
    made = made * metrics.fitted_gain(truth, made)
    return metrics.psnr(truth, made, np.percentile(truth, 99.5)), float(
        np.sqrt(np.mean((made - truth) ** 2)) / np.median(truth)
    )


def main(
    data: Annotated[
        Path, typer.Argument(help="Stripped and aligned subjects with all four contrasts, each in a folder.")
    ],
    model: Annotated[Path | None, typer.Option(help="A run, in place of the shipped model.")] = None,
) -> None:
    subjects, scores = held_out(find_subjects(data), None)[1], defaultdict(list)
    subsets = [sources for count in (1, 2, 3) for sources in combinations(CONTRASTS, count)]
    for sources in subsets:
        targets = [name for name in CONTRASTS if name not in sources]
        for subject in subjects:
            folder = next(iter(subject.scans.values())).parent
            made = mrsynth.synthesize_contrast(folder, ",".join(targets), sources=sources, model=model)
            for target, image in zip(targets, made, strict=True):
                volumes = (read_volume(scan).voxels.numpy() for scan in (subject.scans[target], image))
                scores[sources, target].append(brain_error(*volumes)[0])
    cells = {key: f"{np.mean(values):.1f}" for key, values in scores.items()}
    print(markdown([{"From": " + ".join(s)} | {name: cells.get((s, name), "") for name in CONTRASTS} for s in subsets]))


if __name__ == "__main__":
    run_command(main)
