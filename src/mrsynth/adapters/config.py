"""The entry of a config that MONAI runs. It refuses the mistakes that MONAI would pass over in silence.

MONAI accepts any override, so a misspelt setting would be ignored, and it prints each error inside nested tracebacks.
It has no hook for either, which is why this module looks up the parser that is calling it.
"""

import inspect
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from pydoc import locate
from typing import Any

from monai.bundle import ConfigComponent, ConfigParser, ConfigWorkflow

from ..common.errors import MrsynthError, unknown_setting, user_errors
from ..runs.saved import model_id, weights_path
from .callers import calling_object

READ_BY_MONAI = {
    *("_meta_", "imports", "initialize", "finalize", "run", "training", "inference", "displayable_configs"),
    *("network", "preprocessing", "inferer", "postprocessing", "evaluator", "dataset", "handlers"),
    *("train", "validate", "trainer"),
}


def run(engine: str) -> Any:
    """Build the object that has the id `engine`, and run it."""
    parser = calling_object(ConfigParser)
    assert parser is not None
    is_command = getattr(sys.modules["__main__"], "__package__", None) == "monai.bundle"
    try:
        with user_errors():
            _refuse_unknown_keys(parser.get())
            _refuse_other_weights(parser)
            return parser.get_parsed_content(engine).run()
    except (MrsynthError, KeyboardInterrupt) as error:
        if is_command:
            sys.exit(f"Error: {error}" if isinstance(error, MrsynthError) else 130)
        raise


def _refuse_unknown_keys(config: dict[str, Any]) -> None:
    """A key is known if something refers to it, if MONAI reads it, or if it is an argument of its component."""
    referred = {part for found in re.findall(r"[@%]([\w:]+)", repr(config)) for part in found.split("::")}
    wiring = {"": config} | {f"{key}#": config[key] for key in ("train", "validate") if key in config}
    sections = [(prefix, section, referred | READ_BY_MONAI) for prefix, section in wiring.items()]
    for prefix, section, known in (*sections, *_components(config)):
        for key in section:
            if key not in known:
                raise unknown_setting(prefix + key, known)


def _components(config: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, dict[str, Any], set[str]]]:
    """Each component whose arguments can be told, with its id and those arguments."""
    if callable(component := locate(str(config.get("_target_")))):
        parameters = inspect.signature(component).parameters
        if all(parameter.kind is not parameter.VAR_KEYWORD for parameter in parameters.values()):
            yield prefix, config, {*parameters, *ConfigComponent.non_arg_keys}
    for key, value in config.items():
        if isinstance(value, dict):
            yield from _components(value, f"{prefix}{key}#")


def _refuse_other_weights(parser: ConfigParser) -> None:
    """By default the weights are those beside the code. A copy of a bundle that shares its code may hold others."""
    workflow = calling_object(ConfigWorkflow)
    if workflow and "model" in parser and isinstance(parser["bundle_root"], dict):
        own, used = workflow.config_root_path.resolve().parent, Path(parser.get_parsed_content("bundle_root"))
        if all(weights_path(root).is_file() for root in (own, used)) and model_id(own) != model_id(used):
            raise MrsynthError(
                f"This config runs the code in {used}, which has other weights. Set bundle_root to {own}."
            )
