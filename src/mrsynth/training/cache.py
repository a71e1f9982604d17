"""Prepared scans on disk, named by a hash of all that they were made from, so that no entry is ever stale."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from isal.isal_zlib import crc32
from torch import Tensor

from .. import distributed
from ..errors import MrsynthError
from ..files import replacing
from ..shipped import BUNDLES
from .store import prepare_each

OWN_FOLDER = ".mrsynth-cache"
"""In a run, where no `cache_dir` is given."""
Notes = dict[str, Any]


def cache_folder(cache_dir: str | None, run: str) -> Path:
    if cache_dir is None:
        return Path(str(run), OWN_FOLDER)
    if not isinstance(cache_dir, str | PathLike) or not cache_dir:
        raise MrsynthError(f"cache_dir must be a folder's path, as in ./prepared, not {cache_dir!r}.")
    folder = Path(cache_dir).expanduser()
    if OWN_FOLDER in folder.parts or folder.is_file():
        raise MrsynthError(f"{folder} is a file, or a run's own cache. Give another folder as cache_dir.")
    return folder


class Cache:
    """An array and its `notes` for each item. `describe` must return all that decides what `prepare` makes of one.

    An array is mapped only while it is in use, so memory does not grow with their number.
    """

    def __init__[Item](
        self,
        items: Iterable[Item],
        describe: Callable[[Item], object],
        prepare: Callable[[Item], tuple[Tensor, Notes]],
        folder: Path,
    ) -> None:
        def entry(item: Item) -> tuple[Path, Notes]:
            description = describe(item)
            path = folder / f"{hashlib.sha256(repr((_code(), description)).encode()).hexdigest()}.npy"
            with suppress(OSError, ValueError, EOFError, KeyError):  # absent, or damaged
                kept = json.loads(path.with_suffix(".json").read_bytes())
                if crc32(np.load(path).data) == kept["checksum"]:
                    return path, kept["notes"]
            prepared, notes = prepare(item)
            if describe(item) != description:
                raise MrsynthError(f"{getattr(item, 'name', item)} changed while it was read. Start again.")
            _keep(prepared.contiguous().numpy(), notes, path)
            return path, notes

        # Each rank starts at its own share, and then finds the others' done.
        items = list(items)
        start = len(items) * distributed.rank() // distributed.ranks()
        entries = list(prepare_each(items[start:] + items[:start], entry))
        entries = entries[len(items) - start :] + entries[: len(items) - start]
        self.paths, self.notes = [path for path, _ in entries], [notes for _, notes in entries]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.asarray(np.load(self.paths[index], mmap_mode="r"))

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))


def _keep(array: np.ndarray, notes: Notes, path: Path) -> None:
    try:
        with replacing(path) as partial:
            partial.with_suffix(".json").write_text(json.dumps({"checksum": crc32(array.data), "notes": notes}))
            np.save(partial, array)
    except OSError as error:
        cause = f"{error.strerror}. The prepared scans go there, unless cache_dir names another folder"
        raise OSError(error.errno, cause, str(path.parent)) from error


@cache
def _code() -> str:
    """Another release, or an edit, may prepare scans in another way."""
    own, *bundles = (Path(str(files(package))) for package in ("mrsynth", *BUNDLES.values()))
    paths = [own / "brain/weights.pt", *(path for root in (own, *bundles) for path in sorted(root.rglob("*.py")))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
