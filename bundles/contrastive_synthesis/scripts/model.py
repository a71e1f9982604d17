"""A trained contrast model."""

from collections.abc import Iterable
from os import PathLike

import torch

from mrsynth.runs.saved import SavedModel

from .bundle import BUNDLE
from .networks import SynthesisNetwork
from .preparation import Preparation
from .settings import ContrastSettings, Learnt
from .tasks import Task


class ContrastModel(SavedModel):
    def __init__(self, root: str | PathLike[str] | None = None, parts: Iterable[object] = ()) -> None:
        super().__init__(BUNDLE, root, parts)
        self.learnt, architecture = self.settings(Learnt), self.blueprint("network_def").arguments
        self.task = Task(architecture["contrasts"], self.learnt.trained_sources, self.learnt.trained_targets)
        self.knows_uncertainty = bool(architecture.get("uncertainty"))

    def network(self, device: torch.device | str) -> SynthesisNetwork:
        return self.load("network_def", device)

    def preparation(self, settings: ContrastSettings) -> Preparation:
        """The skull is removed for a model that never saw one."""
        return Preparation(
            self.task.contrasts,
            self.learnt.pixel,
            self.learnt.hounsfield,
            settings.plane,
            force=settings.force,
            register=settings.register,
            strip=settings.strip and self.record.stripped,
        )
