"""The two installed bundles."""

from importlib.resources import files
from os import PathLike
from pathlib import Path

BUNDLES = {"contrast": "contrastive_synthesis", "phase": "phase_bicyclegan"}
OVERLAYS = {"contrast": ("paper", "ixi", "ct", "multi_gpu_train"), "phase": ("paper", "multi_gpu_train")}
"""Of each one's `train.json`."""


def shipped_bundle(kind: str) -> Path:
    """The folder of the installed bundle for "contrast" or "phase"."""
    return Path(str(files(BUNDLES[kind])))


def model_folder(model: str | PathLike[str], kind: str | None = None) -> Path:
    """A finished run; or else a shipped bundle, by its name, its kind, or as "shipped" where the kind is known."""
    kinds = {"shipped": kind, **{name: key for key, bundle in BUNDLES.items() for name in (key, bundle)}}
    is_run = Path(model, "configs/metadata.json").exists()
    return shipped_bundle(named) if not is_run and (named := kinds.get(str(model))) else Path(model)
