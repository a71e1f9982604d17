"""The Muon optimiser for convolutions."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence


def orthogonalize(matrices: list[Tensor]) -> list[Tensor]:
    """Bring every singular value of each matrix near one, by five quintic Newton-Schulz iterations.

    Matrices with the same short side go through together, padded with zeros, which stay zeros. The iteration
    is stable in bfloat16, so it may run under autocast.
    """
    is_tall = [len(matrix) > matrix.shape[1] for matrix in matrices]
    tall = [matrix if keeps else matrix.T for matrix, keeps in zip(matrices, is_tall, strict=True)]
    groups: dict[int, list[int]] = defaultdict(list)
    for index, matrix in enumerate(tall):
        groups[matrix.shape[1]].append(index)
    for members in groups.values():
        batch = pad_sequence([tall[index] for index in members], batch_first=True)
        batch = batch / (torch.linalg.matrix_norm(batch, keepdim=True) + 1e-12)
        for _ in range(5):
            gram = batch.mT @ batch
            batch = torch.baddbmm(batch, batch, torch.baddbmm(gram, gram, gram, beta=-4.775, alpha=2.0315), beta=3.4445)
        for index, padded in zip(members, batch.float(), strict=True):
            tall[index] = padded[: len(tall[index])]
    return [matrix if keeps else matrix.T for matrix, keeps in zip(tall, is_tall, strict=True)]


class Muon(torch.optim.Optimizer):
    """Nesterov momentum, orthogonalised per kernel (Jordan 2024) and scaled to share AdamW's rate (Liu 2025).

    `torch.optim.Muon` takes no convolutions, and computes in bfloat16, which many CPUs lack.
    """

    def __init__(self, kernels: Iterable[nn.Parameter], lr: float, weight_decay: float, momentum: float = 0.95) -> None:
        super().__init__(kernels, {"lr": lr, "weight_decay": weight_decay, "momentum": momentum})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            kernels, gradients = group["params"], [kernel.grad for kernel in group["params"]]
            for kernel in kernels:
                if "velocity" not in self.state[kernel]:
                    self.state[kernel]["velocity"] = torch.zeros_like(kernel)
            velocities = [self.state[kernel]["velocity"] for kernel in kernels]
            torch._foreach_lerp_(velocities, gradients, 1 - group["momentum"])
            torch._foreach_mul_(kernels, 1 - group["lr"] * group["weight_decay"])
            ahead = torch._foreach_lerp(gradients, velocities, group["momentum"])
            # With channels last, as the kernels lie in memory, flattening copies nothing.
            updates = orthogonalize([direction.movedim(1, -1).flatten(1) for direction in ahead])
            for kernel, update in zip(kernels, updates, strict=True):
                target = kernel.movedim(1, -1)
                target.sub_(update.view(target.shape), alpha=0.2 * group["lr"] * max(update.shape) ** 0.5)
