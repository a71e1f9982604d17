"""The phases that a reconstructor may be trained on. Each gives the phase of one square slice."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mrsynth.physics import TURN, noise_level, phase_noise
from mrsynth.verbs import bundle_result
from phase_bicyclegan.scripts.networks import shim_basis
from phase_bicyclegan.scripts.preparation import TISSUE

Phase = Callable[[Tensor, Tensor, torch.Generator], Tensor]
"""Takes the magnitude, the measured phase and a random stream."""


def measured(magnitude: Tensor, phase: Tensor, generator: torch.Generator) -> Tensor:
    return phase


def zero(magnitude: Tensor, phase: Tensor, generator: torch.Generator) -> Tensor:
    return torch.zeros_like(magnitude)


@dataclass(frozen=True)
class Polynomial:
    """A random polynomial of degree 5, with the same offset and noise as the models' phase."""

    strength: float

    def __call__(self, magnitude: Tensor, phase: Tensor, generator: torch.Generator) -> Tensor:
        basis = shim_basis(magnitude[None, None], degree=5)
        field = self.strength * torch.tensordot(torch.randn(len(basis), generator=generator), basis, 1)
        noise = phase_noise(magnitude, noise_level(magnitude, magnitude > TISSUE), generator)
        return field + TURN * torch.rand((), generator=generator) + noise


class ModelPhase:
    """A random sample of a run, or of the shipped model, as the product's own data set draws it."""

    def __init__(self, run: Path | None) -> None:
        self.draw = bundle_result("phase", run, ["kspace"], "slice_phase", device="cpu")

    def __call__(self, magnitude: Tensor, phase: Tensor, generator: torch.Generator) -> Tensor:
        return self.draw(magnitude, (self.draw.matrix,) * 2, noise_level(magnitude, magnitude > TISSUE), generator)
