"""Files of tensors and plain values."""

import io
import pickle
from pathlib import Path
from typing import Any

import torch

from ..common.errors import MrsynthError


def read_tensors(path: Path) -> Any:
    """A file that holds code is refused, not run."""
    if not path.is_file():
        raise MrsynthError(f"{path} does not exist. Give a finished run, with its models folder.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise MrsynthError(f"{path} is damaged, or holds more than weights. Copy it again from its run.") from error


def tensor_bytes(content: object) -> bytes:
    """The caller writes these, since torch would report a full disk as an error of its own."""
    packed = io.BytesIO()
    torch.save(content, packed)
    return packed.getvalue()
