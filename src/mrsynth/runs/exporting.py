"""A bundle's network as a torch.export program and as ONNX, for slices of any size."""

import io
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.export import Dim, ExportedProgram
from torch.fx.experimental import _config as shape_config

from ..common.errors import MrsynthError
from ..common.settings import validated
from ..io.files import refuse_existing, write_bytes

IMAGE_AXES = {0: "batch", 2: "height", 3: "width"}
FREE_AXES = {"image": IMAGE_AXES, "z": {0: "batch"}, "pred": IMAGE_AXES}


@validated
def export(
    network: Any, channels: int, out: Path, *, formats: Sequence[Literal["pt2", "onnx"]], overwrite: bool
) -> list[Path]:
    """The inputs are `image` and, for a network that has a `latent`, `z`. The output is `pred`."""
    if "onnx" in formats and not find_spec("onnxscript"):
        raise MrsynthError('ONNX needs an extra: pip install ".[onnx]" in mrsynth\'s folder. Or pass --format pt2.')
    paths = {name: out / f"model.{name}" for name in formats}
    refuse_existing(paths.values(), overwrite)
    inputs = {"image": torch.zeros(2, channels, 67, 93)}
    if hasattr(network, "latent"):
        inputs["z"] = torch.zeros(2, network.latent)
    program = _program(network.to(memory_format=torch.contiguous_format), inputs)
    contents = {name: _pt2(program) if name == "pt2" else _onnx(program, list(inputs)) for name in paths}
    for name, path in paths.items():
        write_bytes(path, contents[name])
    return list(paths.values())


def _program(network: nn.Module, inputs: dict[str, Tensor]) -> ExportedProgram:
    free = tuple(dict.fromkeys(FREE_AXES[name], Dim.DYNAMIC) for name in inputs)
    # By default the program would refuse any size whose strides compare unlike the example's, such as an unpadded one.
    with shape_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        return torch.export.export(network, tuple(inputs.values()), dynamic_shapes=free)


def _pt2(program: ExportedProgram) -> bytes:
    packed = io.BytesIO()
    torch.export.save(program, packed)
    return packed.getvalue()


def _onnx(program: ExportedProgram, names: list[str]) -> bytes:
    converted = torch.onnx.export(program, input_names=names, output_names=["pred"], verbose=False)
    assert converted is not None
    model = converted.model_proto
    for tensor in (*model.graph.input, *model.graph.output):
        for axis, name in FREE_AXES[tensor.name].items():
            tensor.type.tensor_type.shape.dim[axis].dim_param = name
    return model.SerializeToString()
