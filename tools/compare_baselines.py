"""The paper's rivals and a voxelwise cubic against mrsynth, on one task, on equal patches and in equal time."""

import numpy as np

from contrast_study.study import RIVALS, Data, Minutes, Out, Sources, Study, run_command
from contrast_study.tables import brain_psnrs, draw_curves, headline, publish, with_interval
from mrsynth.evaluation.statistics import mean_interval


def main(data: Data, out: Out, sources: Sources = "t1ce,flair", target: str = "t2", minutes: Minutes = 15) -> None:
    """Train and score every method. Finished rows are skipped."""
    study = Study(data, out, sources, target, minutes)
    methods = [*map(study.rival, ("cubic", *RIVALS)), study.ours()]
    ours, rows = np.array(brain_psnrs(study.scores(methods[-1]))), []
    for method in methods:
        lead = ours - brain_psnrs(study.scores(method))
        against = {
            "Our lead, dB": with_interval(*mean_interval(lead)),
            "Our MSE over theirs": f"{10 ** -(lead.mean() / 10):.2f}",
        }
        rows.append({"Method": method, **headline(study.scores(method)), "Seconds": f"{study.seconds(method):.1f}"})
        rows[-1] |= dict.fromkeys(against, "") if method == methods[-1] else against
    publish(study.folder / "baselines.md", rows)
    draw_curves(study.folder / "curves.png", {method: study.curve(method) for method in methods[1:]}, minutes)


if __name__ == "__main__":
    run_command(main)
