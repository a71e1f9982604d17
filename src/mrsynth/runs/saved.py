"""A trained model, read from its folder: settings and weights, and never code."""

import hashlib
from collections.abc import Iterable, Mapping
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..common.errors import MrsynthError
from ..common.settings import Settings
from ..io.tensors import read_tensors
from ..nn.blueprints import Blueprint
from ..nn.devices import place
from .bundle import Bundle
from .folder import config_path, escaped, read_config, unescaped
from .migration import FORMAT_VERSION, migrated_config
from .records import TrainingRecord

LOCAL_SETTINGS = {
    *("bundle_root", "dataset_dir", "inputs", "magnitude", "like", "predictions", "train_on", "pretrained"),
    *("output_dir", "output_file", "cache_dir", "device", "resume", "overwrite"),
}
"""These belong to one command on one machine. A run does not keep them, and they are not read from one."""


def weights_path(root: Path, name: str = "model") -> Path:
    return root / "models" / f"{name}.pt"


def model_id(root: Path) -> str:
    """What outputs call their model: the start of the SHA-256 of its weights."""
    return hashlib.sha256(weights_path(root).read_bytes()).hexdigest()[:12]


class SavedModel:
    """The default `root` is the bundle's own folder. The classes of `parts` may be built beside the bundle's own."""

    def __init__(self, bundle: Bundle, root: str | PathLike[str] | None = None, parts: Iterable[object] = ()) -> None:
        self.bundle, self.root = bundle, bundle.root if root is None else bundle.folder_of(str(root))
        self.classes = bundle.parts | {type(part).__name__: type(part) for part in parts}
        self.metadata = read_config(self.root, "metadata")
        name, self.format_version = self.metadata.get("name"), self.metadata.get("format_version", 0)
        if name != bundle.name:
            raise MrsynthError(f"{self.root} holds {name}. Give a {bundle.name} model, or use this one's own configs.")
        if self.format_version not in range(1, FORMAT_VERSION + 1):
            raise MrsynthError(
                f"{self.root} has format {self.format_version}, and this release reads up to {FORMAT_VERSION}. "
                "Upgrade mrsynth."
            )

    @cached_property
    def id(self) -> str:
        return model_id(self.root)

    @cached_property
    def record(self) -> TrainingRecord:
        return TrainingRecord.read(self.root)

    def config(self, name: str) -> dict[str, Any]:
        """One of the run's configs in today's format, with the bundle's own defaults for the local settings."""
        defaults = read_config(self.bundle.root, name)
        is_there = name in ("inference", "train") or config_path(self.root, name).exists()
        stored = read_config(self.root, name) if is_there else {}
        config = migrated_config(stored, defaults, self.bundle, self.format_version)
        return (config or defaults) | {key: defaults[key] for key in defaults.keys() & LOCAL_SETTINGS}

    def settings[Kind: Settings](self, kind: type[Kind], given: Mapping[str, Any] | None = None) -> Kind:
        """The run's own values, with the `given` ones in their place."""
        values = {key: value for name in kind.configs for key, value in self.config(name).items()}
        wanted = [key for key in kind.names() if key in values and key not in ("device", *(given or {}))]
        return kind.of(**{key: self._plain(key, values[key]) for key in wanted}, **(given or {}))

    def blueprint(self, key: str, config: str = "inference") -> Blueprint:
        """The class is chosen by its name, among those that are known, so no module path is part of a run's format."""
        values = self.config(config)
        name = str(values[key].get("_target_")).rpartition(".")[2] if isinstance(values.get(key), dict) else None
        if name not in self.classes:
            raise MrsynthError(
                f"The {key} of {self.root} is {name}, which mrsynth does not have. "
                "If you trust the run, use python -m monai.bundle run on its own config."
            )
        given = {argument: value for argument, value in values[key].items() if not argument.startswith("_")}
        arguments = {k: self._plain(k, values.get(k) if value == f"@{k}" else value) for k, value in given.items()}
        return Blueprint.of_class(self.classes[name], arguments)

    def load(self, key: str, device: torch.device | str, file: str = "model") -> Any:
        """The network that `key` describes, with all of its weights and ready for inference."""
        with torch.random.fork_rng(devices=[]):  # Drawing first weights would disturb the caller's random numbers.
            network: nn.Module = self.blueprint(key).build()
        path = weights_path(self.root, file)
        weights = read_tensors(path)
        try:
            network.load_state_dict(weights)
        except (RuntimeError, TypeError, AttributeError) as error:
            raise MrsynthError(
                f"The weights in {path} do not fit the network in the config. Use the config that was saved with them."
            ) from error
        if not all(weight.isfinite().all() for weight in network.parameters()):
            raise MrsynthError(f"The weights in {path} are not all finite. Copy them again from their run.")
        return place(network, device).eval()

    def check_learnt(self, **running: Any) -> None:
        """Refuse a running config that differs from the stored one in what the weights were trained with."""
        stored = self.config("inference")
        for key, value in running.items():
            is_part = isinstance(stored[key], dict)
            if Blueprint.of(value) != self.blueprint(key) if is_part else escaped(value) != stored[key]:
                remedy = "For the size of k-space, set target_matrix." * (key == "matrix")
                raise MrsynthError(
                    f"{key} is what the model in {self.root} learnt, and cannot be changed. "
                    + (remedy or f"Use {config_path(self.root, 'inference')} as it is.")
                )

    def _plain(self, key: str, value: Any) -> Any:
        try:
            return unescaped(value)
        except ValueError:
            raise MrsynthError(
                f"{key} in the configs of {self.root} is code, which mrsynth does not run. Write its value there."
            ) from None
