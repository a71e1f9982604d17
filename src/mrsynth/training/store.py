"""Prepared scans that need not outlive the process."""

import os
import weakref
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.context import get_spawning_popen
from multiprocessing.reduction import DupFd
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..common.errors import MrsynthError
from ..common.progress import progress_bar
from ..nn.batching import release_memory


def prepare_each[Item, Prepared](items: Sequence[Item], prepare: Callable[[Item], Prepared]) -> Iterator[Prepared]:
    """A few at a time, in order. Items that cannot be prepared are all named in one error, at the end."""

    def attempt(item: Item) -> Prepared | None:
        try:
            return prepare(item)
        except MrsynthError as error:
            problems.append(str(error))
            return None

    problems = list[str]()
    workers = min(max(torch.get_num_threads() // 4, 1), 8)  # Each worker spreads its scans over threads too.
    with ThreadPoolExecutor(workers) as pool, progress_bar() as bar:
        for start in bar.track(range(0, len(items), workers), description="Reading scans"):
            yield from (done for done in pool.map(attempt, items[start : start + workers]) if done is not None)
            release_memory()
    if problems:
        raise MrsynthError("\n".join(sorted(problems)))


class Store(list[np.ndarray]):
    """One array for each item, mapped from a nameless file that vanishes with the process."""

    def __init__[Item](self, items: Sequence[Item], prepare: Callable[[Item], Tensor]) -> None:
        layouts = []
        with TemporaryFile() as file:
            for prepared in prepare_each(items, prepare):
                array = prepared.numpy()
                layouts.append((array.shape, array.dtype, file.tell()))
                file.write(array.tobytes())
            file.write(b"\0")  # An empty file cannot be mapped.
            file.flush()
            self._map(os.dup(file.fileno()), layouts)

    def _map(self, descriptor: int, layouts: list[Any]) -> None:
        self.descriptor, self.layouts = descriptor, layouts
        weakref.finalize(self, os.close, descriptor)
        with open(descriptor, "rb", closefd=False) as file:
            mapped = np.memmap(file, mode="r")
        self[:] = (np.ndarray(shape, dtype, mapped, offset) for shape, dtype, offset in layouts)

    def __reduce__(self) -> tuple[Any, ...]:
        """A data loader's worker maps the same file, where a copy would cost it the whole archive's memory."""
        if get_spawning_popen() is None:
            return list, (list(self),)
        return _shared_store, (DupFd(self.descriptor), self.layouts)


def _shared_store(descriptor: Any, layouts: list[Any]) -> Store:
    store = Store.__new__(Store)
    store._map(descriptor.detach(), layouts)
    return store
