"""A run's folder: a checkpoint while it trains, and a complete bundle when it has finished."""

import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import nn

from ..common.errors import MrsynthError
from ..common.progress import log
from ..io.files import refuse_existing, write_bytes
from ..io.tensors import read_tensors, tensor_bytes
from ..runs import records
from ..runs.carried_code import CARRIED_LIBRARY, package_modules
from ..runs.folder import CHECKPOINT, read_config
from ..runs.saved import LOCAL_SETTINGS, weights_path
from ..runs.writing import bundle_files, refuse_foreign_scripts, write_bundle
from . import distributed
from .cache import OWN_FOLDER
from .plan import Plan

LOCK = ".training.lock"
BUNDLE_PARTS = ("models/model.pt", "configs", "scripts", "docs/README.md", "LICENSE")


class Run:
    def __init__(self, plan: Plan[Any]) -> None:
        self.plan, self.settings, self.folder = plan, plan.settings, Path(plan.settings.output_dir)
        self.checkpoint_path, self.is_finished = self.folder / CHECKPOINT, False

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Refuse to replace earlier results, and keep other trainings out. The first rank holds the lock."""
        if distributed.launched() != distributed.ranks():
            raise MrsynthError(
                "Under torchrun, lay multi_gpu_train.json over train.json, or pass --overlay multi_gpu_train."
            )
        if self.folder.exists() and not self.folder.is_dir():
            raise MrsynthError(f"{self.folder} is a file. Give a folder for the run.")
        if self.folder.resolve() == self.plan.bundle.root.resolve():
            raise MrsynthError(f"{self.folder} is the bundle whose config is running. Choose another folder.")
        if distributed.rank():
            self._refuse_earlier_results()
            yield
            return
        was_there, lock = self.folder.exists(), FileLock(self.folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise MrsynthError(f"Another training is writing to {self.folder}. Choose another folder.") from error
        try:
            self._refuse_earlier_results()
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file.
                (self.folder / LOCK).unlink()
            lock.release()
            if not was_there and not any(self.folder.iterdir()):
                self.folder.rmdir()

    def checkpoint(self) -> dict[str, Any] | None:
        return read_tensors(self.checkpoint_path) if self.settings.resume else None

    def keep(self, checkpoint: dict[str, Any]) -> None:
        write_bytes(self.checkpoint_path, tensor_bytes(checkpoint))
        self._clear_earlier_run()

    def lasting_settings(self) -> dict[str, str]:
        """What a resumed training must share with the first, each as JSON: its settings, networks and origin."""
        values = {key: value for key, value in vars(self.settings).items() if key not in LOCAL_SETTINGS}
        values |= {key: [part.kind.__name__, part.arguments] for key, part in self.plan.blueprints.items()}
        values["pretrained"] = self.plan.origin and self.plan.origin.id
        return {key: json.dumps(value, sort_keys=True) for key, value in values.items()}

    def drop_cache(self) -> None:
        """It holds the scans, so it stays only for a checkpoint. After an error, other ranks may still be using it."""
        if not self.checkpoint_path.exists() and (self.is_finished or distributed.ranks() == 1):
            shutil.rmtree(self.folder / OWN_FOLDER, ignore_errors=True)

    def finish(
        self,
        networks: Mapping[str, nn.Module],
        facts: dict[str, Any],
        summary: dict[str, Any],
        record: records.TrainingRecord,
    ) -> None:
        """Write the bundle. `facts` are what inference must know of the data, and `summary` describes the training."""
        blueprints, metadata = self.plan.blueprints, self._metadata(facts, summary)
        own = {records.FILE: record.as_bytes(), Path("docs/README.md"): _model_card(metadata).encode()}
        for name, network in networks.items():
            weights = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
            own[weights_path(Path(), name)] = tensor_bytes(weights)
        values = {
            "train": vars(self.settings) | blueprints,
            "inference": self.plan.inference_values() | facts | blueprints,
        }
        files = bundle_files(self.plan.bundle, values, metadata, own)
        self._clear_earlier_run()
        write_bundle(files, self.folder)
        self.checkpoint_path.unlink(missing_ok=True)
        self.is_finished = True
        log.info("The trained bundle is in %s", self.folder)

    def _refuse_earlier_results(self) -> None:
        if self.checkpoint_path.exists():
            if not (self.settings.resume or self.settings.overwrite):
                raise MrsynthError(f"{self.folder} holds an unfinished run. Continue it with --resume, or --overwrite.")
        elif self.settings.resume:
            raise MrsynthError(f"{self.folder} holds no checkpoint to resume: it has finished, or never began.")
        else:
            refuse_existing((self.folder / name for name in BUNDLE_PARTS), self.settings.overwrite)
        refuse_foreign_scripts(self.folder)

    def _clear_earlier_run(self) -> None:
        """An overwritten run goes once this one has something to show, and its weights go first."""
        configs = [self.folder / "configs" / path.name for path in (self.plan.bundle.root / "configs").iterdir()]
        weights = [weights_path(self.folder, name) for name in ("model", "encoder")]
        for path in (*weights, self.folder / records.FILE, *configs, *package_modules(self.folder)):
            path.unlink(missing_ok=True)
        if (self.folder / CARRIED_LIBRARY).is_dir():
            shutil.rmtree(self.folder / "scripts")

    def _metadata(self, facts: dict[str, Any], summary: dict[str, Any]) -> dict[str, Any]:
        metadata = read_config(self.plan.bundle.root, "metadata")
        metadata["data_source"] = f"The {summary['subjects']} training scans of whoever made this run."
        metadata["eval_metrics"] = {}
        metadata["training"] = summary | {key.rpartition("#")[2]: value for key, value in facts.items()}
        _name_channels(metadata["network_data_format"], self.plan.blueprints["network_def"].arguments)
        return metadata


def _name_channels(data_format: dict[str, Any], network: dict[str, Any]) -> None:
    """A network that names its contrasts has one output channel for each, and `slices` input channels."""
    if names := network.get("contrasts"):
        reach = network["slices"] // 2
        neighbours = [f"{name} slice {offset:+d}" for name in names for offset in range(-reach, reach + 1)]
        for tensor, channels in ((data_format["inputs"]["image"], neighbours), (data_format["outputs"]["pred"], names)):
            tensor |= {"num_channels": len(channels), "channel_def": dict(enumerate(channels))}


def _model_card(metadata: dict[str, Any]) -> str:
    rows = "".join(f"| {key} | {json.dumps(value)} |\n" for key, value in metadata["training"].items())
    return (
        f"# {metadata['name']}\n\n{metadata['description']}\n\n{metadata['intended_use']}\n\n"
        "The settings that made these weights are in `configs/train.json`. The losses below are the last epoch's.\n"
        "Before you share this model, add its training data with their credit and terms, and its scores.\n\n"
        f"| Training | |\n|---|---|\n{rows}"
    )
