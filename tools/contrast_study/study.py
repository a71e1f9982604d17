"""One task on one data set: its models, their predictions and their scores, each made once and kept."""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer

import mrsynth
from contrastive_synthesis.scripts.tasks import parse_names
from mrsynth.cohorts.splits import held_out
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.common.progress import log
from mrsynth.evaluation.tables import Row, kept_row

from . import rivals
from .curves import FairSchedule

Data = Annotated[Path, typer.Argument(help="A folder of subjects, with train, val and test splits.")]
Out = Annotated[Path, typer.Option(help="Holds the models, the finished rows and the tables, by task.")]
Sources = Annotated[str, typer.Option(metavar="A,B")]
Minutes = Annotated[float, typer.Option(help="To train each model.")]


RIVALS = {
    "pix2pix": {"width": 32, "levels": 5},
    "MM-Syns": {"width": 16},
    "Hi-Net": {"width": 16},
    "ResViT": {"width": 16},
    "SynDiff": {"width": 24},
    "AdaDiff": {"width": 16},
}
"""Each one's size. The published ones need days, and narrower ones get further in minutes."""
RIVAL_RATE = 1e-3
PATCHES = {"batch_size": 4, "patch_size": 96}
SMALL_NETWORK = {"network_def#slices": 3, "network_def#widths": [32, 48, 64, 96]}
"""Ours in a narrower size than the default, as the rivals are."""


@dataclass(frozen=True)
class Study:
    data: Path
    out: Path
    sources: str
    target: str
    minutes: float | None = None

    @property
    def folder(self) -> Path:
        return self.out / f"{'+'.join(parse_names(self.sources))} to {parse_names(self.target)[0]}"

    def ours(self, model: str = "mrsynth", **settings: Any) -> str:
        return self._trained(model, **SMALL_NETWORK, **settings)

    def fine_tuned(self, origin: str) -> str:
        return self._trained(f"from {Path(origin).name}", pretrained=origin)

    def rival(self, name: str) -> str:
        settings: dict[str, Any] = {"minutes": None, "epochs": 1, "epoch_steps": 300, "learning_rate": 1e-9}
        if name != "cubic":
            settings = {"learning_rate": RIVAL_RATE, "network_def#size": RIVALS[name]}
        overlay = Path(rivals.__file__).with_name("rival.json")
        return self._trained(name, overlays=[overlay], **{"network_def#name": name}, **settings)

    def curve(self, model: str) -> list[Row]:
        if not (path := self.folder / "curves" / f"{model}.json").exists():
            raise mrsynth.MrsynthError(f"{self.data} has no val split to draw curves and choose settings on. Add one.")
        return json.loads(path.read_bytes())

    def scores(self, model: str) -> Row:
        """What `mrsynth evaluate contrast` finds on `test`, with the number of training steps."""

        def evaluate() -> Row:
            run, report = self.folder / "models" / model, self.folder / "reports" / model
            steps = json.loads((run / "configs/metadata.json").read_bytes())["training"]["steps"]
            return {"steps": steps, **mrsynth.evaluate_contrast(self.data, report, model=run, overwrite=True)}

        return kept_row(self.folder / "rows" / f"{model}.json", {}, evaluate)

    def seconds(self, model: str) -> float:
        """From the first test subject's files to its target in memory."""

        def measure() -> Row:
            scans = held_out(find_subjects(self.data), None)[1][0].pick(parse_names(self.sources))
            clock = FairSchedule(None)
            mrsynth.synthesize_contrast(scans, self.target, model=self.folder / "models" / model)
            return {"seconds": clock.now() - clock.began}

        return kept_row(self.folder / "seconds" / f"{model}.json", {}, measure)["seconds"]

    def _trained(self, model: str, **settings: Any) -> str:
        kept_row(self.out / "study.json", {"data": str(self.data.resolve()), "minutes": self.minutes}, dict)
        run, curve = self.folder / "models" / model, self.folder / "curves" / f"{model}.json"
        common = {"sources": self.sources, "target": parse_names(self.target)[0], "minutes": self.minutes}
        # These would help any network, so none gets them.
        common |= {"variety": 0.0, "augmentation": 0.0, "reconstruction": "smooth_l1", "blend": False}
        common |= {"edge_weight": 0.0, "lesion_weight": 0.0, "cache_dir": self.out / "cache"} | PATCHES
        common["force"] = True  # A study's scans are named rightly, even those of unusual contrast.
        common["schedule#_target_"] = "contrast_study.curves.FairSchedule"
        common["train#handlers"] = [{"_target_": "contrast_study.curves.Curve", "path": str(curve)}]
        if not (run / "models/model.pt").exists():
            mrsynth.train("contrast", self.data, run, overwrite=True, **common | settings)
        return model


def run_command(main: Callable[..., None]) -> None:
    logging.basicConfig(format="%(message)s")
    log.setLevel(logging.INFO)
    try:
        typer.run(main)
    except mrsynth.MrsynthError as error:
        raise SystemExit(f"Error: {error}") from None
