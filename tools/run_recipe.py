"""Train and score the IXI or the T1 to CT recipe: on your data, or from end to end on simulated heads."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

import mrsynth
from contrast_study.simulated import write_subjects
from contrast_study.study import Minutes, run_command
from contrast_study.tables import publish
from mrsynth.evaluation.tables import Row, kept_row
from mrsynth.io.files import replacing


class Recipe(StrEnum):
    ixi = "ixi"
    ct = "ct"


def main(
    recipe: Recipe,
    out: Annotated[Path, typer.Option(help="Holds the run, its report and the table.")],
    data: Annotated[Path | None, typer.Argument(help="Real scans. Default: simulated heads.")] = None,
    minutes: Minutes = 3,
    subjects: Annotated[int, typer.Option(help="To simulate.")] = 20,
    voxel: Annotated[int, typer.Option(help="Of the simulated heads, in mm.")] = 2,
    origin: Annotated[str | None, typer.Option("--from", help="A run to start from, or shipped.")] = None,
    contrasts: Annotated[
        str | None, typer.Option(metavar="A,B", help="Where the data lacks one of the recipe's.")
    ] = None,
) -> None:
    """Whatever has finished is skipped."""
    folder = data or out / "simulated"
    settings: Row = {} if data else {"pixel": float(voxel)}
    settings |= {key: value for key, value in {"pretrained": origin, "contrasts": contrasts}.items() if value}
    if not data and not folder.exists():
        with replacing(folder) as partial:
            write_subjects(partial, recipe, subjects, voxel)

    def scores() -> Row:
        if not (out / "run/models/model.pt").exists():
            mrsynth.train(
                "contrast", folder, out / "run", overlays=[recipe.value], minutes=minutes, overwrite=True, **settings
            )
        return mrsynth.evaluate_contrast(folder, out / "report", model=out / "run", overwrite=True)

    labels = {"recipe": recipe.value, "data": str(data), "minutes": minutes, "settings": settings}
    means = kept_row(out / "scores.json", labels, scores)["means"]
    rows = [
        {
            "Task" if data else "Task (simulated)": row["task"],
            "Region": row["region"],
            "MAE": f"{row['mae']:.2f} {row['unit']}",
            "PSNR": f"{row['psnr']:.2f}",
            "SSIM": f"{row['ssim']:.3f}",
        }
        for row in means
    ]
    publish(out / "scores.md", rows)


if __name__ == "__main__":
    run_command(main)
