"""Prepared scans that need not outlive the process."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor

from ..errors import MrsynthError
from ..hardware import release_memory
from ..progress import progress_bar


def prepare_each[Item, Prepared](items: Sequence[Item], prepare: Callable[[Item], Prepared]) -> Iterator[Prepared]:
    """A few at a time, in order. Items that cannot be prepared are all named in one error, at the end."""

    def attempt(item: Item) -> Prepared | None:
        try:
            return prepare(item)
        except MrsynthError as error:
            problems.append(str(error))
            return None

    problems = list[str]()
    workers = min(max(torch.get_num_threads() // 4, 1), 8)  # each spreads its scans over threads too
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
            file.write(b"\0")  # an empty file cannot be mapped
            file.flush()
            mapped = np.memmap(file, mode="r")
        super().__init__(np.ndarray(shape, dtype, mapped, offset) for shape, dtype, offset in layouts)
