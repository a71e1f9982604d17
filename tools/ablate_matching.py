"""What feature matching is worth: none, single, double, and Eq. 5 as printed, in equal time and on several seeds."""

from typing import get_args

import numpy as np

from contrast_study.study import Data, Minutes, Out, Sources, Study, run_command
from contrast_study.tables import means_of, publish, with_interval
from contrastive_synthesis.scripts.settings import Matching
from mrsynth.evaluation.statistics import mean_interval


def main(
    data: Data, out: Out, sources: Sources = "t1ce,flair", target: str = "t2", minutes: Minutes = 5, seeds: int = 3
) -> None:
    """Train and score each matching. A seed gives all of them the same first weights. Finished rows are skipped."""
    study, rows, psnrs = Study(data, out, sources, target, minutes), [], {}
    for matching in get_args(Matching):
        scores = [study.scores(study.ours(matching, seed)) for seed in range(seeds)]
        psnrs[matching] = np.array([means_of(one, "brain")["psnr"] for one in scores])
        gain = with_interval(*mean_interval(psnrs[matching] - psnrs["none"]))
        rows.append(
            {
                "Matching": matching,
                "Brain PSNR by seed": ", ".join(f"{psnr:.2f}" for psnr in psnrs[matching]),
                "Mean": f"{psnrs[matching].mean():.2f}",
                "Standard deviation": f"{psnrs[matching].std(ddof=1):.2f}" if seeds > 1 else "",
                "Gain over none, dB": "" if matching == "none" else gain,
                "Brain SSIM": f"{np.mean([means_of(one, 'brain')['ssim'] for one in scores]):.3f}",
            }
        )
    publish(study.folder / "ablation.md", rows)


if __name__ == "__main__":
    run_command(main)
