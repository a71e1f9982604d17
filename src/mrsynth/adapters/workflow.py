"""Running a training config from Python, as `python -m monai.bundle run` does."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import yaml
from monai.bundle import ConfigWorkflow

from ..common.errors import MrsynthError, unknown_setting


def run_config(paths: Sequence[Path], overrides: Mapping[str, Any]) -> None:
    """Later files are laid over earlier ones. `overrides` come last, and are config entries by their id."""
    with _leaving_no_trace():
        try:
            workflow = ConfigWorkflow([str(path) for path in paths], logging_file=False)
        except (ValueError, yaml.YAMLError) as error:
            raise MrsynthError(f"{paths[-1]} is not a JSON or YAML config ({error}).") from error
        for key, value in overrides.items():
            try:
                workflow.parser[key] = value
            except (KeyError, ValueError, TypeError, IndexError) as error:
                raise unknown_setting(key, ()) from error
        workflow.initialize()
        workflow.run()
        workflow.finalize()


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """MONAI would log to the caller's output and extend `sys.path`, and training would reseed torch."""
    logger = logging.getLogger("monai.bundle.workflows")
    was_disabled, logger.disabled, path = logger.disabled, True, sys.path.copy()
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
            yield
    finally:
        logger.disabled, sys.path[:] = was_disabled, path
