"""What a bundle tells the engine about its training."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from ..runs.records import TrainingRecord
from ..runs.saved import SavedModel
from .muon import Muon

Batch = dict[str, Tensor]


@dataclass
class Stage:
    """A part of the schedule, which lasts until the fraction `until` of it is done.

    `losses` returns the sum to minimise under the key "loss", and whatever else is worth reporting.
    """

    name: str
    until: float
    losses: Callable[[Batch], dict[str, Tensor]]
    optimizers: list[torch.optim.Optimizer]


class Method(nn.Module):
    """Holds every network that training needs. In evaluation mode it does not augment."""

    def stages(self) -> list[Stage]:
        raise NotImplementedError

    def products(self) -> Mapping[str, nn.Module]:
        """The networks that inference needs, by the name of their file."""
        raise NotImplementedError

    def forward(self, stage: Stage, batch: Batch) -> dict[str, Tensor]:
        """DistributedDataParallel shares the gradients of only what passes through here."""
        return stage.losses(batch)

    def start_from(self, origin: SavedModel) -> None:
        """Take over a finished run's weights."""
        for name, network in self.products().items():
            network.load_state_dict(
                origin.load("network_def" if name == "model" else f"{name}_def", "cpu", name).state_dict()
            )

    def restore(self, state: Mapping[str, Tensor]) -> None:
        """Take over a checkpoint's weights."""
        self.load_state_dict(state)

    def errors(self, batch: Batch) -> dict[str, Tensor]:
        """Figures by which a fine-tuned model is compared with its origin, where lower is better."""
        return {}

    def pictures(self, batch: Batch) -> Tensor | None:
        """Samples to look at, as (examples, views, height, width) from 0 to 1."""
        return None


class Batches(Protocol):
    """A data set that draws whole batches. The same seed gives the same batch."""

    def __len__(self) -> int:
        """The number of subjects."""

    def draw(self, seed: int) -> Batch: ...

    def facts(self) -> dict[str, Any]:
        """What inference must know about the data, by config id."""

    def record(self) -> TrainingRecord: ...


def optimizers(trunk: nn.Module, parameters: Iterable[nn.Parameter], rate: float) -> list[torch.optim.Optimizer]:
    """Muon for the convolutions of `trunk`, and AdamW for the other `parameters`."""
    kernels = dict.fromkeys(weight for weight in trunk.parameters() if weight.ndim == 4)
    others = [weight for weight in parameters if weight not in kernels]
    return [Muon(kernels, rate, weight_decay=0.05), torch.optim.AdamW(others, rate, (0.9, 0.99), weight_decay=0.05)]


@contextmanager
def frozen(network: nn.Module) -> Iterator[None]:
    """Gradients of what is computed here pass through the network, but not to its weights."""
    network.requires_grad_(False)
    try:
        yield
    finally:
        network.requires_grad_(True)
