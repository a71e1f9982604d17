"""The batch of each training step."""

import sys
from collections.abc import Callable

import torch
from torch.utils.data import DataLoader, Dataset

from .stage import Batch, Batches

GPU_WORKERS = 4


class StepBatches(Dataset[Batch]):
    """Its index is the step, so a resumed training draws the batches that an unbroken one would have."""

    def __init__(self, dataset: Batches, seed_of: Callable[[int], int]) -> None:
        self.dataset, self.seed_of = dataset, seed_of

    def __getitem__(self, step: int) -> Batch:
        return self.dataset.draw(self.seed_of(step))


def step_loader(dataset: Batches, seed_of: Callable[[int], int], first: int, device: torch.device) -> DataLoader[Batch]:
    """Workers draw ahead only for a GPU, and only if the batches are not cut on it. A CPU would gain nothing."""
    is_ahead = device.type == "cuda" and sys.platform == "linux" and all(x.is_cpu for x in dataset.draw(0).values())
    return DataLoader(
        StepBatches(dataset, seed_of),
        batch_size=None,
        sampler=range(first, sys.maxsize),
        num_workers=GPU_WORKERS * is_ahead,
        multiprocessing_context="fork" if is_ahead else None,  # A spawned worker would run the caller's script again.
        pin_memory=is_ahead,
    )
