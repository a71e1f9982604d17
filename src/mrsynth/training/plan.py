"""What a training starts from: a model to fine-tune, a checkpoint, or nothing."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import torch

from ..common.errors import MrsynthError
from ..io.tensors import read_tensors
from ..nn.blueprints import Blueprint
from ..runs.bundle import Bundle
from ..runs.folder import CHECKPOINT
from ..runs.saved import SavedModel
from .settings import TrainingSettings


class Plan[OwnSettings: TrainingSettings](ABC):
    """`parts` are the config's networks by their key. They are built anew from `blueprints`, under the seed.

    `origin` is the model to fine-tune, whose architecture takes the place of the config's. `earlier_checkpoint` is
    the one to resume if it is of formats 1 to 3, which hold no settings, so that its architecture must be read from it.
    """

    def __init__(self, bundle: Bundle, settings: OwnSettings, parts: Mapping[str, object]) -> None:
        self.bundle, self.settings = bundle, settings
        self.blueprints = {key: Blueprint.of(part) for key, part in parts.items()}
        path = settings.output_dir / CHECKPOINT
        checkpoint = read_tensors(path) if settings.resume and path.is_file() else {}
        self.earlier_checkpoint: dict[str, Any] = {} if checkpoint.get("settings") else checkpoint
        self.origin: SavedModel | None = None
        # The shipped model is no longer the one that an earlier checkpoint started from.
        if settings.pretrained and not (self.earlier_checkpoint and bundle.is_shipped(settings.pretrained)):
            self.origin = SavedModel(bundle, settings.pretrained, parts.values())
            self._inherit(self.origin, SavedModel(bundle, parts=parts.values()))
        torch.manual_seed(settings.seed)

    @abstractmethod
    def inference_values(self) -> dict[str, Any]:
        """The settings that the run's inference config takes from its training."""

    def _inherit(self, origin: SavedModel, own: SavedModel) -> None:
        if origin.root.resolve() == self.settings.output_dir.resolve():
            raise MrsynthError(f"{origin.root} is the model to start from. Choose another folder for the run.")
        for key, given in self.blueprints.items():
            default, self.blueprints[key] = own.blueprint(key, "train"), origin.blueprint(key, "train")
            allowed = [_flat(default), _flat(self.blueprints[key])]
            if any(all(other.get(name) != value for other in allowed) for name, value in _flat(given).items()):
                raise MrsynthError(f"{key} comes from the model that training starts from. Leave it as it is.")


def _flat(blueprint: Blueprint) -> dict[str, Any]:
    return {"class": blueprint.kind, **blueprint.arguments}
