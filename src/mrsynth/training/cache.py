"""Prepared scans on disk, named by a hash of all that they were made from, so that no entry is ever stale."""

import hashlib
import json
import uuid
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from .. import distributed
from ..errors import MrsynthError
from ..files import replacing
from ..formats.opening import reading
from ..shipped import BUNDLES
from ..volumes import read_volume
from .store import Item, prepare_each

OWN_FOLDER = ".cache"
"""In a run, where no `cache_dir` is given."""
SELF_CONTAINED = (".nii", ".nii.gz", ".mgz", ".mgh", ".mha", ".nrrd")
Notes = dict[str, Any]


def cache_folder(cache_dir: str | None, run: str) -> Path:
    folder = Path(str(run), OWN_FOLDER) if cache_dir is None else Path(str(cache_dir)).expanduser()
    if folder.exists() and not folder.is_dir():
        raise MrsynthError(f"{folder} is a file. Give a folder as cache_dir.")
    return folder


def content_of(path: Path, part: str = "magnitude") -> str:
    """Changes with a scan's name, header or voxels, whatever its time stamps say."""
    if path.is_file() and path.name.lower().endswith(SELF_CONTAINED):
        with reading(path), path.open("rb") as file:
            return path.name + hashlib.file_digest(file, "sha256").hexdigest()
    volume = read_volume(path, part)
    header = path.name, volume.grid.shape, volume.grid.affine.tolist(), volume.grid.stored.extra.get("person")
    return repr(header) + hashlib.sha256(volume.voxels.numpy().ravel("F").data).hexdigest()


class Cache:
    """An array and its `notes` for each item. `describe` must return all that decides what `prepare` makes of one.

    An array is mapped only while it is in use, so memory does not grow with their number.
    """

    def __init__(
        self,
        items: Iterable[Item],
        describe: Callable[[Item], object],
        prepare: Callable[[Item], tuple[Tensor, Notes]],
        folder: Path,
    ) -> None:
        def entry(item: Item) -> tuple[Path, Notes]:
            description = describe(item)
            path = folder / f"{hashlib.sha256(repr((_code(), description)).encode()).hexdigest()}.npy"
            with suppress(OSError, ValueError, EOFError):  # absent, or cut short
                np.load(path, mmap_mode="r")
                return path, json.loads(path.with_suffix(".json").read_bytes())
            array, notes = prepare(item)
            if describe(item) != description:
                raise MrsynthError(f"{getattr(item, 'name', item)} changed while it was read. Start again.")
            with replacing(path, writer=uuid.uuid4().hex) as partial:
                partial.with_suffix(".json").write_text(json.dumps(notes))
                np.save(partial, array.numpy())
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


@cache
def _code() -> str:
    """Another release, or an edit, may prepare scans in another way."""
    own, *bundles = (Path(str(files(package))) for package in ("mrsynth", *BUNDLES.values()))
    paths = [own / "brain/weights.pt", *(path for root in (own, *bundles) for path in sorted(root.rglob("*.py")))]
    return hashlib.sha256(b"".join(path.read_bytes() for path in paths)).hexdigest()
