"""The verbs that make models and hand them on."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NoReturn

from ..common.errors import MrsynthError, user_errors
from .shipped import BUNDLES, Location, bundle_of, quick_imports

if TYPE_CHECKING:
    from ..runs.saved import SavedModel

OVERLAYS = {"contrast": ("paper", "ixi", "ct", "multi_gpu_train"), "phase": ("paper", "multi_gpu_train")}
"""The configs that each bundle offers to lay over its `train.json`."""


def train(kind: str, data: Location, out: Location, *, overlays: Sequence[Location] = (), **settings: Any) -> Path:
    """Train a model, and return its folder: a complete bundle that `model=` accepts.

    Args:
        kind: "contrast" or "phase".
        data: A folder of subjects.
        out: The run's folder.
        overlays: Config files to lay over `train.json`. The bundle's own go by name, such as "paper" or "ct".
        settings: Of `train.json`, such as `minutes`, `resume`, `matching`, `latent`, and `pretrained`: a run to
            start from, or "shipped".
    """
    bundle, own = bundle_of(kind), OVERLAYS[kind]
    with quick_imports():
        from ..adapters.workflow import run_config
        from ..runs.folder import config_path, escaped
        from ..runs.saved import SavedModel
        from ..runs.writing import training_overlay

    paths, overrides = [config_path(bundle.root, "train")], dict[str, Any]()
    for overlay in overlays:
        path = config_path(bundle.root, str(overlay)) if overlay in own else Path(overlay)
        if not path.is_file():
            raise MrsynthError(f"The overlay {path} is not a file. Give a config, or {', '.join(own)}.")
        if path.name == "train.json" and path.with_name("metadata.json").is_file():
            # A run's own config gives its settings. Its wiring would run the code that it carries.
            overrides |= training_overlay(SavedModel(bundle, path.resolve().parents[1]))
        else:
            paths.append(path)
    with user_errors():
        run_config(paths, overrides | escaped(settings | {"dataset_dir": data, "output_dir": out}))
    return Path(out)


def pack(
    model: Location, out: Location, *, name: str | None = None, version: str | None = None, overwrite: bool = False
) -> Path:
    """Zip a run, or the shipped "contrast" or "phase", for MONAI's `download`. A checksum lies beside the result."""
    saved = _open_either(model)
    from ..runs import packing

    with user_errors():
        return packing.pack(saved, Path(out), name, version, overwrite)


def export(
    model: Location,
    out: Location,
    *,
    formats: Sequence[Literal["pt2", "onnx"]] = ("pt2", "onnx"),
    sequence: str | None = None,
    overwrite: bool = False,
) -> list[Path]:
    """Write the network of a run, or of the shipped "contrast" or "phase", as `model.pt2` and `model.onnx`.

    A phase network is fixed to one `sequence`, by default a gradient echo, at its usual echo time and field strength.
    """
    saved = _open_either(model)
    from phase_bicyclegan.scripts.model import PhaseModel

    from ..runs import exporting

    if saved.bundle.kind == "phase":
        network = PhaseModel(saved.root).fixed_network(sequence)
    elif sequence is None:
        network = saved.load("network_def", "cpu")
    else:
        raise MrsynthError("Only a phase model has a sequence. Leave it out.")
    channels = saved.metadata["network_data_format"]["inputs"]["image"]["num_channels"]
    with user_errors():
        return exporting.export(network, channels, Path(out), formats=formats, overwrite=overwrite)


def serve(studies: Path, app: Path, port: int, models: Sequence[Location]) -> NoReturn:
    """Become a MONAI Label server with the shipped models and these runs."""
    from ..adapters.label import server

    server.serve(studies, app, port, [_open_either(model) for model in (*BUNDLES, *models)])


def _open_either(model: Location) -> SavedModel:
    """A run of either bundle, or a shipped model by its kind or its name."""
    bundles = [bundle_of(kind) for kind in BUNDLES]
    from ..runs.folder import read_config
    from ..runs.saved import SavedModel

    named = [bundle for bundle in bundles if str(model) != "shipped" and bundle.is_shipped(str(model))]
    name = named[0].name if named else read_config(Path(model), "metadata").get("name")
    return SavedModel(next((bundle for bundle in bundles if bundle.name == name), bundles[0]), str(model))
