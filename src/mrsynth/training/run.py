"""A run's folder: a checkpoint while it trains, and a complete bundle when it has finished."""

import copy
import io
import json
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from monai.bundle import ConfigParser
from torch import nn

from .. import distributed
from ..configs import calling_workflow, literal, read_config
from ..errors import MrsynthError, require_choice
from ..files import refuse_existing, replacing, write_json, write_text
from ..progress import log
from ..records import FILE, TrainingRecord
from ..shipped import BUNDLES, shipped_bundle
from ..weights import model_id, read_tensors, weights_path
from .cache import OWN_FOLDER

LOCAL_SETTINGS = (
    "bundle_root",
    "dataset_dir",
    "output_dir",
    "cache_dir",
    "pretrained",
    "device",
    "resume",
    "overwrite",
)
"""These belong to one command on one machine, so a run does not keep them."""
LOCK = ".training.lock"
BUNDLE_PARTS = ("models/model.pt", "configs", "docs/README.md", "LICENSE")
COMMANDS = ("imports", "initialize", "training")
"""Overlays extend these for one way of launching."""


class Run:
    """`shared` lists the ids that the run's inference config takes from the training config."""

    def __init__(self, bundle_root: str, output_dir: str, shared: list[str], resume: bool, overwrite: bool) -> None:
        require_choice("resume", resume, (True, False))
        require_choice("overwrite", overwrite, (True, False))
        self.origin, self.folder = Path(str(bundle_root)), Path(str(output_dir))
        self.shared, self.resume, self.overwrite = shared, resume, overwrite
        self.checkpoint_path, self.is_finished = self.folder / "checkpoint.pt", False

    def claim(self) -> None:
        """Make sure, before any work, that no earlier result is in the way."""
        self.parser = calling_workflow().parser
        try:
            json.dumps(self._settings())
        except TypeError as error:
            raise MrsynthError(f"The run could not save its settings ({error}). Give objects by _target_.") from error
        if distributed.launched() != distributed.ranks():
            raise MrsynthError(
                "Under torchrun, lay multi_gpu_train.json over train.json, or pass --overlay multi_gpu_train."
            )
        if self.folder.exists() and not self.folder.is_dir():
            raise MrsynthError(f"{self.folder} is a file. Give a folder for the run.")
        if self.folder.resolve() == self.origin.resolve():
            raise MrsynthError(f"{self.folder} is the bundle whose config is running. Choose another folder.")
        self._refuse_earlier_results()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other trainings out of the folder. The first rank holds the lock for all."""
        if distributed.rank():
            yield
            return
        was_there, lock = self.folder.exists(), FileLock(self.folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise MrsynthError(f"Another training is writing to {self.folder}. Choose another folder.") from error
        try:
            self._refuse_earlier_results()  # Another training may have ended since the claim.
            yield
        finally:
            with suppress(OSError):  # Windows cannot remove an open file.
                (self.folder / LOCK).unlink()
            lock.release()
            if not was_there and not any(self.folder.iterdir()):
                self.folder.rmdir()

    def checkpoint(self) -> dict[str, Any] | None:
        return read_tensors(self.checkpoint_path) if self.resume else None

    def keep(self, checkpoint: dict[str, Any]) -> None:
        _save(checkpoint, self.checkpoint_path)
        self._clear_earlier_run()

    def settings(self) -> dict[str, str]:
        """What a resumed training must share with the first: each setting as text, and the model that it began from."""
        origin = self.parser.get_parsed_content("pretrained")
        return {key: json.dumps(value) for key, value in self._settings().items()} | {
            "pretrained": json.dumps(origin and model_id(origin))
        }

    def _refuse_earlier_results(self) -> None:
        if self.checkpoint_path.exists():
            if not (self.resume or self.overwrite):
                raise MrsynthError(f"{self.folder} holds an unfinished run. Continue it with --resume, or --overwrite.")
        elif self.resume:
            raise MrsynthError(f"{self.folder} holds no checkpoint to resume: it has finished, or never began.")
        else:
            refuse_existing((self.folder / name for name in BUNDLE_PARTS), self.overwrite)

    def _clear_earlier_run(self) -> None:
        """An overwritten run goes once this one has something to show, and its weights go first."""
        weights_path(self.folder).unlink(missing_ok=True)
        shipped = {path.name for kind in BUNDLES for path in (shipped_bundle(kind) / "configs").iterdir()}
        parts = ["models/encoder.pt", FILE, *(f"configs/{name}" for name in shipped)]
        for name in parts:
            (self.folder / name).unlink(missing_ok=True)

    def drop_cache(self) -> None:
        """It holds the scans, so it stays only for a checkpoint. After an error, other ranks may still be using it."""
        if not self.checkpoint_path.exists() and (self.is_finished or distributed.ranks() == 1):
            shutil.rmtree(self.folder / OWN_FOLDER, ignore_errors=True)

    def finish(
        self, networks: Mapping[str, nn.Module], facts: dict[str, Any], summary: dict[str, Any], record: TrainingRecord
    ) -> None:
        """Write the bundle. `facts` are config values learnt from the data; `summary` describes the training."""
        configs = self._configs(facts, summary)
        self._clear_earlier_run()
        for path in (self.origin / "LICENSE", *(self.origin / "configs").iterdir()):
            if path.name not in configs:
                with replacing(self.folder / path.relative_to(self.origin)) as partial:
                    shutil.copyfile(path, partial)
        for name, config in configs.items():
            write_json(self.folder / "configs" / name, config)
        write_text(self.folder / "docs/README.md", _model_card(configs["metadata.json"]))
        record.write(self.folder)
        for name, network in sorted(networks.items(), key=lambda item: item[0] == "model"):  # which marks the end
            weights = {key: value.cpu().contiguous() for key, value in network.state_dict().items()}
            _save(weights, weights_path(self.folder, name))
        self.checkpoint_path.unlink(missing_ok=True)
        self.is_finished = True
        log.info("The trained bundle is in %s", self.folder)

    def _settings(self) -> dict[str, Any]:
        """The running config, without what belongs to this command alone."""
        original = read_config(self.origin, "train.json")
        local = {key: original[key] for key in (*LOCAL_SETTINGS, *COMMANDS) if key in original}
        return {key: value for key, value in self.parser.get().items() if key not in ("_meta_", "finalize")} | local

    def _configs(self, facts: dict[str, Any], summary: dict[str, Any]) -> dict[str, Any]:
        train = ConfigParser(copy.deepcopy(self._settings()))
        inference = ConfigParser(read_config(self.origin, "inference.json"))
        inference.update({key: self._inlined(key) for key in self.shared})
        inference.update(literal(facts))
        train.update({key: literal(value) for key, value in facts.items() if key.startswith("network_def#")})

        metadata = read_config(self.origin, "metadata.json")
        metadata |= {f"{name}_version": version(name) for name in ("monai", "numpy")}
        metadata["pytorch_version"] = version("torch").partition("+")[0]
        metadata["data_source"] = f"The {summary['subjects']} training scans of whoever made this run."
        metadata["eval_metrics"] = {}
        metadata["training"] = summary | {key.rpartition("#")[2]: value for key, value in facts.items()}
        metadata["network_data_format"] = _with_channels(metadata["network_data_format"], inference["network_def"])
        return {"train.json": train.get(), "inference.json": inference.get(), "metadata.json": metadata}

    def _inlined(self, key: str) -> Any:
        """A config value with its references and expressions replaced by what they stand for."""
        value = self.parser[key]
        if isinstance(value, dict):
            return {name: self._inlined(f"{key}#{name}") for name in value}
        if isinstance(value, str) and value.startswith("$"):
            return literal(self.parser.get_parsed_content(key))
        return self._inlined(value[1:]) if isinstance(value, str) and value.startswith("@") else value


def _with_channels(data_format: dict[str, Any], network: dict[str, Any]) -> dict[str, Any]:
    """A network that names its contrasts has one output channel for each, and `slices` input channels."""
    if names := network.get("contrasts"):
        reach = network["slices"] // 2
        neighbours = [f"{name} slice {offset:+d}" for name in names for offset in range(-reach, reach + 1)]
        for tensor, channels in ((data_format["inputs"]["image"], neighbours), (data_format["outputs"]["pred"], names)):
            tensor |= {"num_channels": len(channels), "channel_def": dict(enumerate(channels))}
    return data_format


def _model_card(metadata: dict[str, Any]) -> str:
    rows = "".join(f"| {key} | {json.dumps(value)} |\n" for key, value in metadata["training"].items())
    return (
        f"# {metadata['name']}\n\n{metadata['description']}\n\n{metadata['intended_use']}\n\n"
        "The settings that made these weights are in `configs/train.json`. The losses below are the last epoch's.\n"
        "Before you share this model, add its training data with their credit and terms, and its scores.\n\n"
        f"| Training | |\n|---|---|\n{rows}"
    )


def _save(content: object, path: Path) -> None:
    packed = io.BytesIO()  # torch would report a full disk as an error of its own
    torch.save(content, packed)
    with replacing(path) as partial:
        partial.write_bytes(packed.getvalue())
