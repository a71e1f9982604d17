"""Running a bundle's config from Python, whichever release wrote it."""

import json
import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path
from typing import Any

import torch
import yaml
from monai.bundle import ConfigParser, ConfigWorkflow

from .configs import FORMAT_VERSION, check_bundle, literal, read_config
from .errors import MrsynthError

EARLIER_FORMATS = "earlier_formats.json"
"""In a shipped bundle: for each later setting whose default would change what an older run makes, the value that
keeps it as it was, by config id."""


def run_config(
    bundle: str, root: Path, configs: Sequence[str | Path], settings: Mapping[str, Any], run_id: str = "run"
) -> Any:
    """Do what `python -m monai.bundle run` does, with `settings` as plain values. Returns what `run_id` stands for.

    `configs` are paths, or the names of the bundle's own. One that an earlier release lacked is the shipped one.
    """
    check_bundle(root, bundle)
    shipped = Path(str(files(bundle)))
    paths = [config if isinstance(config, Path) else _own(config, root, shipped) for config in configs]
    with _leaving_no_trace(seeds_gpus="train" in configs):
        try:
            workflow = ConfigWorkflow([str(path) for path in paths], logging_file=False, run_id=run_id)
        except (ValueError, yaml.YAMLError) as error:
            raise MrsynthError(f"{paths[-1]} is not a JSON or YAML config ({error}).") from error
        if read_config(root, "metadata.json")["format_version"] < FORMAT_VERSION:
            current = ConfigParser.load_config_files([str(_own(str(config), shipped, shipped)) for config in configs])
            current.pop("displayable_configs", None)  # MONAI Label reads these from the run's own file.
            as_before = ConfigParser(current)
            for key, value in json.loads((shipped / EARLIER_FORMATS).read_bytes()).items():
                if key in as_before:
                    as_before[key] = value
            _add_later_settings(workflow.parser.get(), as_before.get())
            workflow.parser["_meta_#format_version"] = FORMAT_VERSION
        for key, value in settings.items():
            try:
                workflow.parser[key] = literal(value)
            except (KeyError, ValueError, TypeError, IndexError) as error:
                raise MrsynthError(f"There is no setting {key}.") from error
        workflow.initialize()
        result = workflow.run()[0]
        workflow.finalize()
        return result


def _own(name: str, root: Path, shipped: Path) -> Path:
    path = root / "configs" / f"{name}.json"
    return path if path.exists() or name == "inference" else shipped / path.relative_to(root)


def _add_later_settings(stored: Any, current: Any) -> None:
    """The migration: a stored config gets the keys that its components have gained since, and keeps all its own."""
    if isinstance(stored, list) and isinstance(current, list):
        for pair in zip(stored, current, strict=False):
            _add_later_settings(*pair)
    elif isinstance(stored, dict) and isinstance(current, dict) and stored.get("_target_") == current.get("_target_"):
        for key, value in current.items():
            _add_later_settings(stored.setdefault(key, value), value)


@contextmanager
def _leaving_no_trace(seeds_gpus: bool) -> Iterator[None]:
    """MONAI would log to the caller's output and extend `sys.path`, and training would reseed torch."""
    logger = logging.getLogger("monai.bundle.workflows")
    was_disabled, logger.disabled, path = logger.disabled, True, sys.path.copy()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count()) if seeds_gpus else []):
            yield
    finally:
        logger.disabled, sys.path[:] = was_disabled, path
