"""Loading a bundle's weights, strictly."""

import hashlib
import pickle
from pathlib import Path
from typing import Any

import torch

from .errors import MrsynthError
from .hardware import place


def weights_path(bundle_root: str | Path, name: str = "model") -> Path:
    return Path(str(bundle_root), "models", f"{name}.pt")


def read_tensors(path: Path) -> Any:
    """Read a file of tensors and plain values. One that holds code is refused, not run."""
    if not path.is_file():
        raise MrsynthError(f"{path} does not exist. Give a finished run, with its models folder.")
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, EOFError, OSError, LookupError, ValueError) as error:
        raise MrsynthError(f"{path} is damaged, or holds more than weights. Copy it again from its run.") from error


def load_weights[Network: torch.nn.Module](
    network: Network, bundle_root: str | Path, device: torch.device | str, name: str = "model"
) -> Network:
    """The network with all of its weights from the bundle, ready for inference."""
    path = weights_path(bundle_root, name)
    weights = read_tensors(path)
    try:
        network.load_state_dict(weights)
    except (RuntimeError, TypeError, AttributeError) as error:
        raise MrsynthError(
            f"The weights in {path} do not fit the network in the config. Use the config that was saved with them."
        ) from error
    if not all(weight.isfinite().all() for weight in network.parameters()):
        raise MrsynthError(f"The weights in {path} are not all finite. Copy them again from their run.")
    return place(network, device).eval()


def model_id(bundle_root: str | Path) -> str:
    """What outputs call their model: the start of the SHA-256 of its weights."""
    return hashlib.sha256(weights_path(bundle_root).read_bytes()).hexdigest()[:12]
