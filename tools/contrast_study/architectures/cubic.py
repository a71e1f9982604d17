"""A voxelwise cubic."""

from itertools import combinations_with_replacement

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .common import CEILING, Architecture


class Cubic(Architecture):
    """The floor: a cubic in each voxel's own sources, solved by least squares over all patches so far."""

    def __init__(self, sources: int) -> None:
        super().__init__()
        self.terms = list(combinations_with_replacement(range(sources + 1), 3))
        self.coefficients = nn.Parameter(torch.zeros(len(self.terms)))
        self.register_buffer("moments", torch.zeros(len(self.terms), len(self.terms) + 1, dtype=torch.float64))

    def forward(self, sources: Tensor) -> Tensor:
        return (self._monomials(sources) @ self.coefficients)[:, None]

    def loss(self, sources: Tensor, target: Tensor, judge: nn.Module) -> Tensor:
        if self.training:
            rows = torch.cat([self._monomials(sources), target.movedim(1, -1)], -1)[target[:, 0] > 0].double()
            self.moments += rows[:, :-1].T @ rows
            self.coefficients.data = (self.moments[:, :-1].pinverse() @ self.moments[:, -1]).float()
        return F.mse_loss(self(sources), target)

    def _monomials(self, sources: Tensor) -> Tensor:
        factors = F.pad(sources.clamp(max=CEILING).movedim(1, -1), [0, 1], value=1)
        return factors[..., torch.tensor(self.terms)].prod(-1)
