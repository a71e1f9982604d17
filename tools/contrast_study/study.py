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
from mrsynth.common.progress import log
from mrsynth.evaluation.tables import Row, kept_row

from . import rivals

Data = Annotated[Path, typer.Argument(help="A folder of subjects, with train, val and test splits.")]
Out = Annotated[Path, typer.Option(help="Holds the models, the finished rows and the tables, by task.")]
Sources = Annotated[str, typer.Option(metavar="A,B")]
Minutes = Annotated[float, typer.Option(help="To train each model.")]


def _rival(batch: int, patch: int, rate: float, **size: int) -> dict[str, Any]:
    return {"batch_size": batch, "patch_size": patch, "learning_rate": rate, "network_def#size": size}


CANDIDATES = {
    "pix2pix": {
        "published": _rival(2, 256, 2e-4, width=64, levels=8),
        "half": _rival(4, 64, 1e-3, width=32, levels=5),
        "quarter": _rival(8, 64, 2e-3, width=16, levels=5),
    },
    "MM-Syns": {
        "published": _rival(16, 64, 1e-4, width=32),
        "half": _rival(4, 64, 1e-3, width=16),
        "quarter": _rival(4, 64, 2e-3, width=8),
    },
    "Hi-Net": {
        "published": _rival(4, 128, 1e-3, width=32),
        "half": _rival(4, 64, 1e-3, width=16),
        "quarter": _rival(4, 64, 2e-3, width=8),
    },
}
"""The published networks need hours. Narrower ones on smaller patches, at higher rates, get further in minutes."""
SMALL_NETWORK = {"network_def#slices": 3, "network_def#widths": [32, 48, 64, 96]}
"""Ours in a narrower size than the default, as the rivals are."""


@dataclass(frozen=True)
class Study:
    data: Path
    out: Path
    sources: str
    target: str
    minutes: float

    @property
    def folder(self) -> Path:
        return self.out / f"{'+'.join(parse_names(self.sources))} to {parse_names(self.target)[0]}"

    def ours(self, matching: str = "double", seed: int = 0) -> str:
        return self._trained(f"{matching} seed{seed}", matching=matching, seed=seed, **SMALL_NETWORK)

    def fine_tuned(self, origin: str) -> str:
        return self._trained(f"from {Path(origin).name}", pretrained=origin)

    def rival(self, name: str) -> str:
        """A rival in the setting that `val` chose, on the first task that was run in this folder."""
        if name == "cubic":
            settings = {"minutes": None, "epochs": 1, "epoch_steps": 300, "learning_rate": 1e-9}
            return self._trained_rival(name, name, settings)

        def choose() -> Row:
            tried = {size: self.sized_rival(name, size) for size in sizes}
            return {"size": max(sizes, key=lambda size: self.curve(tried[size])[-1]["psnr"])}

        sizes = list(CANDIDATES[name])
        size = kept_row(self.out / "chosen" / f"{name}.json", {"minutes": self.minutes}, choose)["size"]
        return self.sized_rival(name, size)

    def sized_rival(self, name: str, size: str) -> str:
        return self._trained_rival(name, f"{name} {size}", CANDIDATES[name][size])

    def methods(self) -> dict[str, str]:
        """The model of each method, trained if need be."""
        return {name: self.rival(name) for name in ("cubic", *CANDIDATES)} | {"mrsynth": self.ours()}

    def curve(self, model: str) -> list[Row]:
        if not (path := self.folder / "curves" / f"{model}.json").exists():
            raise mrsynth.MrsynthError(f"{self.data} has no val split to choose the rivals' settings on. Add one.")
        return json.loads(path.read_bytes())

    def scores(self, model: str) -> Row:
        """What `mrsynth evaluate contrast` finds on `test`, with the number of training steps."""

        def evaluate() -> Row:
            run, report = self.folder / "models" / model, self.folder / "reports" / model
            steps = json.loads((run / "configs/metadata.json").read_bytes())["training"]["steps"]
            return {"steps": steps, **mrsynth.evaluate_contrast(self.data, report, model=run, overwrite=True)}

        return kept_row(self.folder / "rows" / f"{model}.json", {}, evaluate)

    def _trained_rival(self, name: str, model: str, settings: dict[str, Any]) -> str:
        overlay = Path(rivals.__file__).with_name("rival.json")
        return self._trained(model, overlays=[overlay], **{"network_def#name": name}, **settings)

    def _trained(self, model: str, **settings: Any) -> str:
        kept_row(self.out / "study.json", {"data": str(self.data.resolve()), "minutes": self.minutes}, dict)
        run, curve = self.folder / "models" / model, self.folder / "curves" / f"{model}.json"
        common = {"sources": self.sources, "target": parse_names(self.target)[0], "minutes": self.minutes}
        # These would help any network, so none gets them.
        common |= {"variety": 0.0, "augmentation": 0.0, "reconstruction": "smooth_l1", "blend": False}
        common |= {"edge_weight": 0.0, "lesion_weight": 0.0}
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
