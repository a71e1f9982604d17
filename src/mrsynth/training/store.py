"""Prepared scans on disk, so that training neither decompresses nor holds them all in memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from ..errors import MrsynthError
from ..progress import progress_bar

Item = TypeVar("Item")


class Store(list[np.ndarray]):
    """One array for each item, mapped from a nameless file that vanishes with the process.

    Items that cannot be prepared are all named in one error. `near` picks the disk, since the system's temporary
    folder is often small, or in memory.
    """

    def __init__(self, items: Sequence[Item], prepare: Callable[[Item], Tensor], near: Path | None) -> None:
        layouts, problems = [], []

        def attempt(item: Item) -> Tensor:
            try:
                return prepare(item)
            except MrsynthError as error:
                problems.append(str(error))
                return torch.empty(0)

        folder = near and next(folder for folder in (near.absolute(), *near.absolute().parents) if folder.is_dir())
        workers = min(torch.get_num_threads(), 8)
        with TemporaryFile(dir=folder) as file, ThreadPoolExecutor(workers) as pool, progress_bar() as bar:
            for start in bar.track(range(0, len(items), workers), description="Reading scans"):
                for prepared in pool.map(attempt, items[start : start + workers]):
                    array = prepared.numpy()
                    layouts.append((array.shape, array.dtype, file.tell()))
                    file.write(array.tobytes())
            if problems:
                raise MrsynthError("\n".join(sorted(problems)))
            file.write(b"\0")  # an empty file cannot be mapped
            file.flush()
            mapped = np.memmap(file, mode="r")
        super().__init__(np.ndarray(shape, dtype, mapped, offset) for shape, dtype, offset in layouts)
