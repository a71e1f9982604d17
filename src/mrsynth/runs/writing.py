"""Writing a bundle that stands alone, from a model's settings and weights and from the code that is running."""

import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..common.errors import MrsynthError
from ..io.files import json_bytes, replacing, write_bytes
from ..io.tensors import read_tensors
from ..nn.blueprints import Blueprint
from . import records
from .bundle import Bundle
from .carried_code import (
    CARRIED_LIBRARY,
    PACKAGE_MODULE,
    code_files,
    files_below,
    package_modules,
    package_name,
    standing_alone,
)
from .folder import config_path, escaped, read_config, unescaped
from .saved import LOCAL_SETTINGS, SavedModel, weights_path

Files = dict[Path, bytes]
"""Contents by their path in a bundle."""

METADATA, WEIGHTS = config_path(Path(), "metadata"), weights_path(Path())
OF_THE_CODE = ("format_version", "monai_version", "pytorch_version", "numpy_version", "supported_apps")
"""The keys of the metadata that describe the code, and not the model."""


def bundle_files(
    bundle: Bundle, values: Mapping[str, Mapping[str, Any]], metadata: dict[str, Any], own: Files
) -> Files:
    """`values` holds settings and blueprints by the name of their config, and `own` the weights and the documents."""
    files = code_files(bundle)
    package = package_name(bundle, files | {WEIGHTS: own[WEIGHTS]})
    files |= {Path(f"{package}.py"): PACKAGE_MODULE, Path("LICENSE"): (bundle.root / "LICENSE").read_bytes()} | own
    for path, content in files_below(bundle.root / "configs").items():
        if path.suffix == ".json":
            config = _filled(json.loads(content), values.get(path.stem, {}))
            content = json_bytes(standing_alone(config, bundle, package))
        files["configs" / path] = content
    running = read_config(bundle.root, "metadata")
    needed = {name: version for name, version in running["required_packages_version"].items() if name != "mrsynth"}
    metadata = metadata | {key: running[key] for key in OF_THE_CODE} | {"required_packages_version": needed}
    return files | {METADATA: json_bytes(metadata)}


def rewritten(model: SavedModel) -> Files:
    """A model of any format as a bundle of today's, with its documents and any configs of its maker's own."""
    read_tensors(weights_path(model.root))
    own = stored_files(model.root, "configs", "docs", "models")
    own.pop(Path("configs/label_train.json"), None)  # Formats 2 to 4 had this config, which nothing reads now.
    if records.FILE in own:
        own[records.FILE] = model.record.as_bytes()
    values: dict[str, dict[str, Any]] = {}
    for name in ("inference", "train", "kspace", "evaluate", "evaluate_kspace"):
        if config_path(model.bundle.root, name).exists():
            values[name] = _stored_values(model, name)
    return bundle_files(model.bundle, values, model.metadata, own)


def training_overlay(model: SavedModel) -> dict[str, Any]:
    """The settings and networks that made a model, as entries of this release's `train.json`."""
    values = _stored_values(model, "train")
    config = _filled(read_config(model.bundle.root, "train"), values)
    return {key: value for key, value in config.items() if key in values.keys() - LOCAL_SETTINGS}


def stored_files(root: Path, *folders: str) -> Files:
    files = {folder / path: content for folder in folders for path, content in files_below(root / folder).items()}
    return files | {path.relative_to(root): path.read_bytes() for path in root.glob("LICENSE")}


def refuse_foreign_scripts(folder: Path) -> None:
    """A bundle's code replaces the whole of `scripts`, so that folder must be a bundle's."""
    if (folder / "scripts").exists() and not (folder / CARRIED_LIBRARY).is_dir():
        raise MrsynthError(f"{folder / 'scripts'} is in the way of the bundle's code. Choose another folder.")


def write_bundle(files: Files, folder: Path) -> None:
    """The weights are written last, and so mark a complete bundle."""
    refuse_foreign_scripts(folder)
    with replacing(folder / "scripts") as scripts:
        for path in (path for path in files if path.parts[0] == "scripts"):
            (scripts.parent / path).parent.mkdir(parents=True, exist_ok=True)
            (scripts.parent / path).write_bytes(files[path])
    for module in package_modules(folder):
        module.unlink()
    for path in sorted((path for path in files if path.parts[0] != "scripts"), key=lambda path: path == WEIGHTS):
        write_bytes(folder / path, files[path])


def _stored_values(model: SavedModel, name: str) -> dict[str, Any]:
    """The settings and blueprints of one config, without its wiring."""
    values: dict[str, Any] = {}
    for key, value in model.config(name).items():
        if key.endswith("_def") or key == "representation":
            values[key] = model.blueprint(key, name)
        elif key not in ("initialize", "imports", "displayable_configs"):
            with suppress(ValueError):
                values[key] = unescaped(value)
    return values


def _filled(config: dict[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """The config with these values. An argument that refers to the setting of the same name goes on doing so."""
    for key in (key for key in list(config) if key in values and key not in LOCAL_SETTINGS):
        if not isinstance(part := values[key], Blueprint):
            config[key] = escaped(part)
    for key, part in values.items():
        if isinstance(part, Blueprint) and key in config:
            shared = {name: value for name, value in config[key].items() if value == f"@{name}"}
            config |= {name: part.arguments[name] for name in shared}
            target = f"{part.kind.__module__}.{part.kind.__qualname__}"
            config[key] = {"_target_": target, **escaped(part.arguments), **shared}
    return config
