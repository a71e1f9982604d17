"""Several processes under torchrun. Alone, each function does what a single process needs."""

import os

import torch
import torch.distributed as dist
from torch import Tensor

from ..nn.devices import choose_device


def own_share() -> slice:
    """This process's part of a folder's jobs."""
    return slice(int(os.environ.get("RANK", 0)), None, launched()) if launched() > 1 else slice(None)


def launched() -> int:
    """How many processes torchrun started."""
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def join(device: torch.device | str) -> None:
    if launched() > 1 and not dist.is_initialized():
        is_cuda = torch.device(device).type == "cuda"
        if is_cuda:
            torch.cuda.set_device(choose_device(device))
        dist.init_process_group("cpu:gloo,cuda:nccl" if is_cuda else "gloo")


def wait_for_all() -> None:
    """A barrier among the processors, which leaves the GPUs alone."""
    largest(0)


def leave() -> None:
    if dist.is_initialized():
        dist.barrier()
        dist.destroy_process_group()


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def ranks() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def largest(*values: float) -> list[float]:
    """Each value's maximum over the ranks, so that all take the same decision."""
    agreed = torch.tensor(values, dtype=torch.float64)
    if ranks() > 1:
        dist.all_reduce(agreed, dist.ReduceOp.MAX)
    return agreed.tolist()


def exchanged[Value](value: Value) -> list[Value]:
    """Each rank's value, in the order of the ranks."""
    values = [value] * ranks()
    if ranks() > 1:
        dist.all_gather_object(values, value)
    return values


def gathered(features: Tensor) -> Tensor:
    """The batches of all ranks as one.

    Each rank passes on only its own rows' gradient, enlarged so that DistributedDataParallel's mean is their sum.
    """
    if ranks() == 1:
        return features
    parts = [torch.empty_like(features, memory_format=torch.contiguous_format) for _ in range(ranks())]
    dist.all_gather(parts, features.detach().contiguous())
    parts[rank()] = features.detach() + ranks() * (features - features.detach())
    return torch.cat(parts)
