"""Prepared scans on disk, so that training neither decompresses nor holds them all in memory."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import torch
from torch import Tensor

from ..progress import progress_bar
from ..subjects import Subject


class Store(Sequence[np.ndarray]):
    """One float16 array for each subject, mapped from a nameless file that vanishes with the process."""

    def __init__(self, subjects: Sequence[Subject], prepare: Callable[[Subject], Tensor], near: Path) -> None:
        """`near` picks the disk: the system's temporary folder is often small, or in memory."""
        self.arrays: list[np.ndarray] = []
        if not subjects:
            return
        shapes = []
        folder = next(folder for folder in (near.absolute(), *near.absolute().parents) if folder.is_dir())
        workers = min(torch.get_num_threads(), 8)
        with TemporaryFile(dir=folder) as file, ThreadPoolExecutor(workers) as pool, progress_bar() as bar:
            for start in bar.track(range(0, len(subjects), workers), description="Reading scans"):
                for prepared in pool.map(prepare, subjects[start : start + workers]):
                    file.write(prepared.half().numpy().tobytes())
                    shapes.append(prepared.shape)
            file.flush()
            values = np.memmap(file, np.float16, mode="r").view(np.ndarray)
        parts = np.split(values, np.cumsum([shape.numel() for shape in shapes])[:-1])
        self.arrays = [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    def __len__(self) -> int:
        return len(self.arrays)

    def __getitem__(self, index: int) -> np.ndarray:  # type: ignore[override]
        return self.arrays[index]
