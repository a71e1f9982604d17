"""How much of a volume to work on at once, so that it stays in the processor's cache and memory stays bounded."""

import ctypes
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import torch
from torch import Tensor

PIXELS_PER_BATCH = {"cpu": 2**17, "cuda": 2**23}
"""On a CPU, batches whose features stay in the cache are the fastest."""
VOXELS_AT_ONCE = 2**26
MOST_THREADS = 4


def batches(indices: Tensor, pixels: int, device: torch.device | None = None) -> Sequence[Tensor]:
    """Split the indices of slices of `pixels` each into batches of a size that suits the device, or the CPU."""
    limit = PIXELS_PER_BATCH.get(device.type if device else "cpu", PIXELS_PER_BATCH["cpu"])
    return indices.split(max(1, limit // pixels))


def slabs(shape: Sequence[int]) -> list[slice]:
    """Runs of a stack's slices. Working on one at a time stays in the processor's cache, and copies no volume."""
    count = max(1, 2 * PIXELS_PER_BATCH["cpu"] // math.prod(shape[1:]))
    return [slice(start, start + count) for start in range(0, shape[0], count)]


def volume_pool(shapes: Iterable[Sequence[int]]) -> ThreadPoolExecutor:
    """Threads that work on one volume each: the fewer the larger the volumes, so that memory stays bounded."""
    largest = max(map(math.prod, shapes), default=1)
    return ThreadPoolExecutor(max(1, min(torch.get_num_threads(), MOST_THREADS, VOXELS_AT_ONCE // largest)))


def made_ahead[Result](make: Callable[[int], Result], count: int, shape: Sequence[int]) -> Iterator[Result]:
    """`make` of each index in turn. Threads work on the next few, each of this shape, while the caller uses one."""
    with volume_pool([shape]) as pool:
        waiting = deque(pool.submit(make, index) for index in range(min(count, MOST_THREADS)))
        for index in range(MOST_THREADS, MOST_THREADS + count):
            yield waiting.popleft().result()
            if index < count:
                waiting.append(pool.submit(make, index))


def release_memory() -> None:
    """glibc keeps what each thread has freed, which adds up over many scans."""
    with suppress(OSError):  # Other systems have no such library.
        ctypes.CDLL("libc.so.6").malloc_trim(0)
