"""A trained phase model."""

from collections.abc import Iterable
from os import PathLike

import torch

from mrsynth.runs.saved import SavedModel

from .bundle import BUNDLE
from .networks import Generator
from .representations import Representation
from .sampling import Sampler
from .settings import Learnt, PhaseSettings


class PhaseModel(SavedModel):
    def __init__(self, root: str | PathLike[str] | None = None, parts: Iterable[object] = ()) -> None:
        super().__init__(BUNDLE, root, parts)
        self.learnt = self.settings(Learnt)
        self.representation: Representation = self.blueprint("representation").build()

    def network(self, device: torch.device | str) -> Generator:
        return self.load("network_def", device)

    def sampler(self, settings: PhaseSettings, network: Generator) -> Sampler:
        return Sampler(settings, self.learnt, network, self.representation.is_field, self.id)

    def fixed_network(self, sequence: str | None) -> Generator:
        """For export: the generator of one sequence, at its usual echo time and field strength."""
        network, settings = self.network("cpu"), self.settings(PhaseSettings, {"sequence": sequence})
        network.default_condition = self.sampler(settings, network).usual_condition()
        return network
