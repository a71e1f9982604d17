"""The config files in a model's folder, read as data. Nothing in them is evaluated."""

import ast
import json
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import MrsynthError

CHECKPOINT = "checkpoint.pt"


def config_path(root: Path, name: str) -> Path:
    return root / "configs" / f"{name}.json"


def read_config(root: Path, name: str) -> dict[str, Any]:
    path = config_path(root, name)
    if not path.is_file() and (root / CHECKPOINT).is_file():
        raise MrsynthError(f"{root} has not finished training. Repeat its command with --resume.")
    if not path.is_file():
        raise MrsynthError(f"{root} is not a trained bundle: it has no configs/{path.name}. Give a finished run.")
    try:
        return dict(json.loads(path.read_bytes()).items())
    except (ValueError, AttributeError) as error:
        raise MrsynthError(f"{path} is not a JSON config ({error}).") from error


def escaped(value: Any) -> Any:
    """A value in a form that MONAI cannot mistake for an expression, a reference, a macro or an id."""
    if isinstance(value, Mapping):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [escaped(item) for item in value]
    if isinstance(value, np.generic):
        return escaped(value.item())
    if isinstance(value, os.PathLike):
        return escaped(os.fspath(value))
    if isinstance(value, str) and re.search("[$@%#]", value):
        return "$" + re.sub("[@%#]", lambda sign: rf"\x{ord(sign[0]):x}", repr(value))
    return value


def unescaped(value: Any) -> Any:
    """The inverse of `escaped`. It raises `ValueError` for a value that MONAI would compute."""
    if isinstance(value, list):
        return [unescaped(item) for item in value]
    if isinstance(value, dict) and "_target_" not in value:
        return {key: unescaped(item) for key, item in value.items()}
    if isinstance(value, dict) or (isinstance(value, str) and value.startswith(("@", "%"))):
        raise ValueError(value)
    try:
        return ast.literal_eval(value[1:]) if isinstance(value, str) and value.startswith("$") else value
    except SyntaxError as error:
        raise ValueError(value) from error
