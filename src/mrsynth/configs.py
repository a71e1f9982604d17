"""What MONAI leaves to a bundle's config: finding its own folder, and refusing settings that it does not have."""

import difflib
import inspect
import json
import os
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.resources import files
from pathlib import Path
from pydoc import locate
from typing import Any

import numpy as np
from monai.bundle import ConfigComponent, ConfigParser, ConfigWorkflow

from .errors import MrsynthError, print_without_traceback

FORMAT_VERSION = 4
"""Of a bundle's configs and weights together. Each format so far only adds settings to the one before."""


def calling_workflow() -> ConfigWorkflow:
    """The workflow that is evaluating the current expression. MONAI hands a config no reference to it."""
    frame = inspect.currentframe()
    while frame is not None:
        if isinstance(workflow := frame.f_locals.get("self"), ConfigWorkflow):
            return workflow
        frame = frame.f_back
    raise MrsynthError("This config was parsed outside a workflow and cannot find its own folder. Set bundle_root.")


def override(settings: Mapping[str, Any]) -> None:
    """Change the running config, from its `initialize`."""
    parser = calling_workflow().parser
    parser.update(dict(settings))
    parser.parse(reset=True)


def own_root() -> str:
    """The bundle whose config is running: the only default that cannot be another model's folder."""
    return str(calling_workflow().config_root_path.resolve().parent)


def read_config(bundle_root: str | Path, name: str) -> dict[str, Any]:
    path = Path(str(bundle_root), "configs", name)
    if not path.is_file() and Path(str(bundle_root), "checkpoint.pt").is_file():
        raise MrsynthError(f"{bundle_root} has not finished training. Repeat its command with --resume.")
    if not path.is_file():
        raise MrsynthError(f"{bundle_root} is not a trained bundle: it has no configs/{name}. Give a finished run.")
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise MrsynthError(f"{path} is not valid JSON ({error}).") from error


def check_bundle(bundle_root: str | Path, bundle: str) -> None:
    """Refuse a folder that holds another kind of bundle, or one from a later release."""
    metadata = read_config(bundle_root, "metadata.json")
    if metadata.get("name") != bundle:
        raise MrsynthError(
            f"{bundle_root} holds {metadata.get('name')}. Give a {bundle} model, or use this one's own configs."
        )
    if metadata.get("format_version") not in range(1, FORMAT_VERSION + 1):
        raise MrsynthError(
            f"{bundle_root} has format {metadata.get('format_version')}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade mrsynth."
        )


def check_learnt(bundle_root: str | Path, *ids: str) -> None:
    """Refuse another bundle's weights if they were trained under other `ids`, even where their shapes would fit."""
    config, theirs = calling_workflow().parser, read_config(bundle_root, "inference.json")
    if not Path(str(bundle_root)).samefile(own_root()) and (
        differing := [key for key in ids if config[key] != theirs[key]]
    ):
        raise MrsynthError(
            f"The weights in {bundle_root} do not fit this config's {differing[0]}. "
            f"Use {Path(str(bundle_root), 'configs/inference.json')}."
        )


def plain_errors() -> None:
    """Under `python -m monai.bundle`, end on one message rather than on nested tracebacks."""
    if sys.modules["__main__"].__package__ == "monai.bundle":
        sys.excepthook = print_without_traceback


def check_settings(bundle_root: str | Path, *names: str) -> None:
    """Refuse an override that nothing reads. MONAI accepts any, so a misspelt one would be ignored."""
    workflow = calling_workflow()
    config = workflow.parser.get()
    referenced = re.findall(r"[@%](\w+)", repr(config))
    entries = [workflow.init_id, workflow.run_id, workflow.final_id, "_meta_", *referenced]
    roots, metadata = [Path(str(bundle_root))], config.get("_meta_", {})
    if metadata.get("format_version") == FORMAT_VERSION:  # which a migrated config has, though its files have not
        roots.insert(0, Path(str(files(metadata["name"]))))
    paths = (root / "configs" / name for name in names for root in roots)
    original = ConfigParser.load_config_files([str(path) for path in paths if path.exists()])
    for key, known in _unknown_keys(config, dict.fromkeys(entries) | original):
        close = difflib.get_close_matches(key.rpartition("#")[2], known, n=1)
        remedy = f"Did you mean {close[0]}?" if close else f"The settings are at the top of configs/{names[-1]}."
        raise MrsynthError(f"There is no setting {key}. {remedy}")


def _unknown_keys(config: Any, original: Any, prefix: str = "") -> Iterator[tuple[str, list[str]]]:
    """Each key that is neither an argument of its component nor in the original config, with those that are."""
    if not isinstance(config, dict):
        return
    original = original if isinstance(original, dict) else {}
    known = _arguments(config["_target_"]) if "_target_" in config else list(original)
    for key, value in config.items():
        if known and key not in known:
            yield prefix + key, known
        yield from _unknown_keys(value, original.get(key), f"{prefix}{key}#")


def _arguments(target: str) -> list[str]:
    """The keys that a component takes; none where that cannot be told."""
    component = locate(target) if "." in target else None
    if not callable(component):
        return []
    parameters = inspect.signature(component).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return []
    return [*parameters, *ConfigComponent.non_arg_keys]


def literal(value: Any) -> Any:
    """A value as an override that MONAI cannot mistake for an expression, a reference, a macro or an id."""
    if isinstance(value, Mapping):
        return {key: literal(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [literal(item) for item in value]
    if isinstance(value, np.generic):
        return literal(value.item())
    if isinstance(value, os.PathLike):
        return literal(os.fspath(value))
    if isinstance(value, str) and re.search("[$@%#]", value):
        return "$" + re.sub("[@%#]", lambda sign: rf"\x{ord(sign[0]):x}", repr(value))
    return value
