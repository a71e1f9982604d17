"""The phases that a reconstructor may be trained on. Each gives the phase of one square slice."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from mrsynth.imaging.physics import TISSUE, TURN, noise_level, phase_noise
from mrsynth.io.parameters import ScanParameters
from phase_bicyclegan.scripts.inference.dataset import SlicePhase
from phase_bicyclegan.scripts.model import PhaseModel
from phase_bicyclegan.scripts.networks import shim_basis
from phase_bicyclegan.scripts.settings import PhaseSettings


@dataclass(frozen=True)
class Scanned:
    """A slice as it was measured."""

    magnitude: Tensor
    phase: Tensor
    parameters: ScanParameters

    @property
    def noise(self) -> float:
        return noise_level(self.magnitude, self.magnitude > TISSUE)


Phase = Callable[[Scanned, torch.Generator], Tensor]


def measured(scanned: Scanned, generator: torch.Generator) -> Tensor:
    return scanned.phase


def zero(scanned: Scanned, generator: torch.Generator) -> Tensor:
    return torch.zeros_like(scanned.magnitude)


@dataclass(frozen=True)
class Polynomial:
    """A random polynomial of degree 5, with the same offset and noise as the models' phase."""

    strength: float

    def __call__(self, scanned: Scanned, generator: torch.Generator) -> Tensor:
        basis = shim_basis(scanned.magnitude[None, None], degree=5)
        field = self.strength * torch.tensordot(torch.randn(len(basis), generator=generator), basis, 1)
        noise = phase_noise(scanned.magnitude, scanned.noise, generator)
        return field + TURN * torch.rand((), generator=generator) + noise


class ModelPhase:
    """A random sample of a run, or of the shipped model, as the product's own data set draws it."""

    def __init__(self, run: Path | None) -> None:
        model = PhaseModel(run)
        self.draw = SlicePhase(model, model.settings(PhaseSettings))

    def __call__(self, scanned: Scanned, generator: torch.Generator) -> Tensor:
        size, turn = (self.draw.matrix,) * 2, generator.initial_seed()
        return self.draw(scanned.magnitude, size, scanned.noise, generator, scanned.parameters, turn)[0]
