"""The commands that make models and hand them on."""

import json
import logging
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from ..api import models
from .options import Data, Device, Force, Overwrite, given, pairs

Finished = Annotated[str, Argument(metavar="RUN", help="A finished run; or contrast or phase, for a shipped model.")]
Folder = Annotated[Path, Option(metavar="DIR", help="Where to write.")]


class Kind(StrEnum):
    contrast = "contrast"
    phase = "phase"


def train(
    kind: Annotated[Kind, Argument(help="Which model to train.")],
    data: Data,
    out: Annotated[Path, Option(metavar="RUN", help="The folder that becomes the trained bundle.")],
    minutes: Annotated[float | None, Option(help="Fit the whole schedule into this time.")] = None,
    origin: Annotated[str | None, Option("--from", metavar="MODEL", help="Fine-tune a run, or shipped.")] = None,
    resume: Annotated[bool, Option("--resume", help="Continue from the run's checkpoint.")] = False,
    overlay: Annotated[
        list[str] | None, Option(metavar="FILE", help="A config to lay over; or paper, ixi, ct or multi_gpu_train.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="A setting of train.json. Repeatable.")
    ] = None,
    force: Force = False,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a model on your own scans."""
    settings = {
        key: text if key.endswith("_dir") else _value(text) for key, text in pairs(assignments, "--set").items()
    }
    flags = {"resume": resume or None, "force": force or None, "overwrite": overwrite or None}
    settings |= given({"minutes": minutes, "pretrained": origin, "device": device} | flags)
    models.train(kind.value, data, out, overlays=overlay or (), **settings)


def pack(
    model: Finished,
    out: Folder = Path(),
    name: Annotated[str | None, Option(help="What the download is called. Default: the run's folder.")] = None,
    version: Annotated[str | None, Option(metavar="1.0.0", help="Default: the version in its metadata.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Zip a model, with its checksum, for python -m monai.bundle download."""
    print(models.pack(model, out, name=name, version=version, overwrite=overwrite))


def export(
    model: Finished,
    out: Folder,
    format: Annotated[list[str] | None, Option(help="pt2 or onnx. Default: both.")] = None,
    sequence: Annotated[str | None, Option(help="Of a phase model. Default: gradient-echo.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a model's network as torch.export's .pt2 and as ONNX."""
    logging.getLogger("torch.onnx._internal.exporter._registration").disabled = True  # It misses torchvision.
    print(
        *models.export(model, out, overwrite=overwrite, **given({"formats": format or None}), sequence=sequence),
        sep="\n",
    )


def serve(
    studies: Annotated[Path, Option(metavar="DIR", help="MONAI Label's store of images.")] = Path("studies"),
    app: Annotated[Path, Option(metavar="DIR", help="Holds the served copies of the models.")] = Path("label-app"),
    port: int = 8000,
    model: Annotated[list[Path] | None, Option(metavar="RUN", help="A run to serve as well. Repeatable.")] = None,
) -> None:
    """Set up and start a MONAI Label server with both models, on 127.0.0.1."""
    models.serve(studies, app, port, model or [])


def _value(text: str) -> Any:
    """A number, list, true, false or null as JSON writes it; anything else is text."""
    try:
        return json.loads(text)
    except ValueError:
        return text
