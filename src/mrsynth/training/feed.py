"""Batches that are ready before the step that needs them."""

from collections import deque
from collections.abc import Callable, Generator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import torch

from ..hardware import pinned
from .stage import Batch

AHEAD = 4
"""Batches."""


def feed(draw: Callable[[int], Batch], first_step: int, device: torch.device) -> Generator[Batch, None, None]:
    """The batch of each step in turn. Threads draw them, and pin them so that the copy to a GPU holds nothing up."""

    def ready(step: int) -> Batch:
        return {key: pinned(value, device) if value.is_cpu else value for key, value in draw(step).items()}

    waiting: deque[Future[Batch]] = deque()
    with ThreadPoolExecutor(1 if device.type == "cpu" else AHEAD) as pool:
        for step in count(first_step):
            waiting.append(pool.submit(ready, step))
            if len(waiting) > AHEAD:
                yield waiting.popleft().result()
