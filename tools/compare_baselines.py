"""pix2pix, MM-Syns, Hi-Net and a voxelwise cubic against mrsynth, on one task and in equal time."""

import json

import numpy as np

from contrast_study.study import CANDIDATES, Data, Minutes, Out, Sources, Study, run_command
from contrast_study.tables import brain_psnrs, draw_curves, headline, publish, with_interval
from mrsynth.evaluation.statistics import mean_interval


def main(data: Data, out: Out, sources: Sources = "t1ce,flair", target: str = "t2", minutes: Minutes = 5) -> None:
    """Train and score every method. Finished rows are skipped, and curves.png shows every task run so far."""
    study = Study(data, out, sources, target, minutes)
    models = study.methods()
    ours, rows = np.array(brain_psnrs(study.scores(models["mrsynth"]))), []
    for method, model in models.items():
        lead = ours - brain_psnrs(study.scores(model))
        against = {
            "Our lead, dB": with_interval(*mean_interval(lead)),
            "Our MSE over theirs": f"{10 ** -(lead.mean() / 10):.2f}",
        }
        is_ours = method == "mrsynth"
        rows.append({"Method": method if is_ours else model, **headline(study.scores(model))})
        rows[-1] |= dict.fromkeys(against, "") if is_ours else against
    publish(study.folder / "baselines.md", rows)

    tasks: dict[str, dict] = {}
    for path in sorted(out.glob("*/curves/*.json")):
        if path.stem == models["mrsynth"] or path.stem.split()[0] in ("cubic", *CANDIDATES):
            label = "mrsynth" if path.stem == models["mrsynth"] else path.stem
            tasks.setdefault(path.parents[1].name, {})[label] = json.loads(path.read_bytes())
    draw_curves(out / "curves.png", tasks, minutes)


if __name__ == "__main__":
    run_command(main)
