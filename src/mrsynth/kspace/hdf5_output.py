"""A new HDF5 file that survives a full disk. HDF5 itself cannot close a file after a failed write, and may crash."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import h5py


class Disk(io.FileIO):
    """A file that hides its first error from HDF5, and keeps all later writes in memory until it is closed."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.error: OSError | None = None
        self.unwritten: list[tuple[int, bytes]] = []

    def check(self) -> None:
        """Raise the hidden error. Call this after each large write, so that little is kept in memory."""
        if self.error:
            raise self.error

    def write(self, data: Any) -> int:
        start, rest = self.tell(), memoryview(data).cast("B")
        size = len(rest)
        try:
            while rest and not self.error:
                rest = rest[super().write(rest) :]
        except OSError as error:
            self.error = error.with_traceback(None)
        if rest:
            self.unwritten.append((start + size - len(rest), bytes(rest)))
            self.seek(start + size)
        return size

    def readinto(self, buffer: Any) -> int:
        start, view = self.tell(), memoryview(buffer).cast("B")
        found = super().readinto(view) or 0
        view[found:] = bytes(len(view) - found)
        for offset, data in self.unwritten:
            first, end = max(start, offset), min(start + len(view), offset + len(data))
            if first < end:
                view[first - start : end - start] = data[first - offset : end - offset]
        self.seek(start + len(view))
        return len(view)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return size or 0


@contextmanager
def new_hdf5(path: Path) -> Iterator[tuple[h5py.File, Disk]]:
    """The open file and its disk. An error of the disk is raised once the file is closed, at the latest."""
    with Disk(path) as disk:
        with h5py.File(disk, "w") as file:
            yield file, disk
        disk.check()
