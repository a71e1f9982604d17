"""A bundle's network as TorchScript and as ONNX, for slices of any size."""

import warnings
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch

from .errors import MrsynthError, require_choice
from .files import refuse_existing, replacing

SUFFIXES = {"torchscript": ".ts", "onnx": ".onnx"}
FREE = {0: "batch", 2: "height", 3: "width"}


def export(network: Any, channels: int, out: Path, formats: Sequence[str], overwrite: bool) -> list[Path]:
    """The inputs are `image` and, for a network that has a `latent`, `z`. The output is `pred`."""
    for name in formats:
        require_choice("format", name, tuple(SUFFIXES))
    if "onnx" in formats and not find_spec("onnx"):
        raise MrsynthError(
            'ONNX needs an extra: pip install ".[onnx]" in mrsynth\'s folder. Or pass --format torchscript.'
        )
    paths = {name: out / f"model{SUFFIXES[name]}" for name in formats}
    refuse_existing(paths.values(), overwrite)
    network, inputs = network.to(memory_format=torch.contiguous_format), {"image": torch.rand(2, channels, 67, 93)}
    if hasattr(network, "latent"):
        inputs["z"] = torch.zeros(2, network.latent)
    for name, path in paths.items():
        with replacing(path) as partial, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch deprecates both, but its newer exporter fixes the padding's size
            if name == "torchscript":
                torch.jit.script(network).save(str(partial))
            else:
                free = {"image": FREE, "pred": FREE} | ({"z": {0: "batch"}} if "z" in inputs else {})
                names: Any = {"input_names": list(inputs), "output_names": ["pred"], "dynamic_axes": free}
                torch.onnx.export(network, tuple(inputs.values()), partial, dynamo=False, **names)
    return list(paths.values())
