"""Training under MONAI Label, which gives images with their labels, and expects the served weights to improve."""

from datetime import datetime
from pathlib import Path
from typing import Any

from ...common.errors import MrsynthError
from ...common.progress import log
from ...io.files import json_bytes, write_bytes, write_json
from ...io.names import stem
from ...runs.folder import config_path, read_config
from ...runs.writing import METADATA, stored_files
from ...training.settings import TrainingSettings
from ..callers import argument_of
from .requests import volumes_of

EPOCH_STEPS = 100

Pairs = list[dict[str, str]] | None


class LabelTraining:
    """Without images from MONAI Label, `settings` are those given. With them, they fine-tune the served bundle.

    `sources` and `target` are what the images and their labels show, unless the request says.
    """

    def __init__(
        self, given: TrainingSettings, served: str, training: Pairs, validation: Pairs, sources: str, target: str
    ) -> None:
        self.settings, self.served, self.is_request = given, Path(str(served)), training is not None
        if training is None:
            return
        # MONAI Label hands on only the options that a bundle declares, and then fails on a request that lacks one.
        if (request := argument_of("run_single_gpu", "request")) is None:
            raise MrsynthError('Give a datalist\'s file as dataset_dir. From MONAI Label, send "multi_gpu": false.')
        sources, target = request.get("sources", sources), request.get("target", target)
        if not sources or not target:
            raise MrsynthError(
                'Say what the images and their labels show, as in {"sources": "t1ce,flair", "target": "t2"}.'
            )
        run = self.served / "runs" / f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
        lists = {"training": training, "validation": validation or []}
        datalist = {split: [_entry(pair, sources, target) for pair in pairs] for split, pairs in lists.items()}
        write_json(run.with_suffix(".json"), datalist)
        self.settings = given.changed(
            dataset_dir=run.with_suffix(".json"),
            output_dir=run,
            pretrained=self.served,
            keep_learnt=True,
            minutes=None,
            epoch_steps=request.get("epoch_steps", EPOCH_STEPS),
        )

    def publish(self) -> None:
        """Serve the finished run's weights and what it learnt. What they replace is kept inside the run."""
        if not self.is_request:
            return
        run = self.settings.output_dir
        files = stored_files(run, "models") | {METADATA: (run / METADATA).read_bytes()}
        served, learnt = (read_config(root, "inference") for root in (self.served, run))
        files[config_path(Path(), "inference")] = json_bytes(_with_values(served, learnt))
        for path, content in files.items():
            if (self.served / path).exists():
                write_bytes(run / "replaced" / path, (self.served / path).read_bytes())
            write_bytes(self.served / path, content)
        log.info("The server now uses these weights. The earlier ones are in %s", run / "replaced")


def _entry(pair: dict[str, str], sources: str, target: str) -> dict[str, str]:
    scans = {name: str(path) for name, path in volumes_of(Path(pair["image"]), sources).items()}
    return {"subject": stem(Path(pair["image"])), **scans, target: pair["label"]}


def _with_values(served: Any, learnt: Any) -> Any:
    """The run's config, with the served one's classes and its way of finding them."""
    if isinstance(served, dict) and isinstance(learnt, dict):
        own = {key: served[key] for key in served.keys() & {"_target_", "_requires_", "initialize", "transforms"}}
        return {key: _with_values(served.get(key), value) for key, value in learnt.items()} | own
    return learnt
