"""Prepared scans on disk, named by a hash of all that they were made from, so that no entry is ever stale."""

import hashlib
import inspect
import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numpy as np
from isal.isal_zlib import crc32
from torch import Tensor

from ..common.errors import MrsynthError
from ..io.files import replacing
from ..runs.carried_code import LIBRARY, files_below
from . import distributed
from .store import prepare_each

OWN_FOLDER = ".mrsynth-cache"
"""A run keeps its cache in this folder, unless `cache_dir` names another."""
Notes = dict[str, Any]
Entry = tuple[Path, Notes]


def cache_folder(cache_dir: Path | None, run: Path) -> Path:
    if cache_dir is None:
        return run / OWN_FOLDER
    folder = cache_dir.expanduser()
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
        code = _hash_of_code(Path(inspect.getfile(prepare)))

        def entry(item: Item) -> Entry:
            description = describe(item)
            path = folder / f"{hashlib.sha256(repr((code, description)).encode()).hexdigest()}.npy"
            with suppress(OSError, ValueError, EOFError, KeyError):  # The entry may be absent or damaged.
                kept = json.loads(path.with_suffix(".json").read_bytes())
                if crc32(np.load(path).data) == kept["checksum"]:
                    return path, kept["notes"]
            prepared, notes = prepare(item)
            if describe(item) != description:
                raise MrsynthError(f"{getattr(item, 'name', item)} changed while it was read. Start again.")
            _keep(prepared.contiguous().numpy(), notes, path)
            return path, notes

        entries = _shared_out(list(items), entry)
        self.paths, self.notes = [path for path, _ in entries], [notes for _, notes in entries]

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> np.ndarray:
        return np.asarray(np.load(self.paths[index], mmap_mode="r"))

    def __iter__(self) -> Iterator[np.ndarray]:
        return map(self.__getitem__, range(len(self)))


def _shared_out[Item](items: list[Item], entry: Callable[[Item], Entry]) -> list[Entry]:
    """Each rank checks or makes its own share. It takes the others' on trust, unless they lie on another disk."""
    own: list[Entry] | str
    try:
        own = list(prepare_each(items[distributed.rank() :: distributed.ranks()], entry))
    except MrsynthError as error:
        own = str(error)  # All ranks must learn of it, or they would wait for this one.
    shares = distributed.exchanged(own)
    if problems := [share for share in shares if isinstance(share, str)]:
        raise MrsynthError("\n".join(problems))
    entries = cast(list[Entry], [shares[index % len(shares)][index // len(shares)] for index in range(len(items))])
    return [made if made[0].exists() else entry(item) for item, made in zip(items, entries, strict=True)]


def _keep(array: np.ndarray, notes: Notes, path: Path) -> None:
    try:
        with replacing(path) as partial:
            partial.with_suffix(".json").write_text(json.dumps({"checksum": crc32(array.data), "notes": notes}))
            np.save(partial, array)
    except OSError as error:
        cause = f"{error.strerror}. The prepared scans go there, unless cache_dir names another folder"
        raise OSError(error.errno, cause, str(path.parent)) from error


@cache
def _hash_of_code(module: Path) -> str:
    """Hash this library and the bundle that holds the module, since another release may prepare scans otherwise."""
    folders = [LIBRARY, *(folder for folder in module.parents if folder.name == "scripts")]
    return hashlib.sha256(b"".join(code for folder in folders for code in files_below(folder).values())).hexdigest()
