"""Finding files, and writing them so that they appear whole or not at all."""

import json
import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from ..common.errors import MrsynthError

NOT_RAW_DATA = ("derivatives", "sourcedata")
"""The folders in which BIDS keeps other forms of the same scans."""


def walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, in order, without what is hidden and without links that lead back up."""
    lineages = {str(root): {root.resolve(), *root.resolve().parents}}
    for folder, folders, files in os.walk(root, followlinks=True):
        above = lineages.pop(folder)
        below = {name: Path(folder, name).resolve() for name in sorted(folders) if not name.startswith(".")}
        folders[:] = (name for name, real in below.items() if real not in above and name not in NOT_RAW_DATA)
        lineages |= {os.path.join(folder, name): above | {below[name]} for name in folders}  # noqa: PTH118
        yield Path(folder), [Path(folder, name) for name in sorted(files) if not name.startswith(".")]


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    for path in paths:
        if path.exists() and not overwrite:
            raise MrsynthError(f"{path} exists. Choose another folder, or pass --overwrite.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path of the same name, which takes the place of `path` once the block has ended well.

    Files written beside the hidden path move with it, and before it.
    """
    try:
        with _own_folder(path.with_name(f".partial-{path.name}")) as folder:
            yield folder / path.name
            for partial in sorted(folder.iterdir(), key=lambda partial: partial.name == path.name):
                if partial.is_dir() and path.is_dir():
                    path.replace(folder / ".replaced")
                partial.replace(path.with_name(partial.name))
    except OSError as error:  # A full disk names no file, and other errors would name the hidden one.
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error


@contextmanager
def _own_folder(shared: Path) -> Iterator[Path]:
    """Each writer locks a folder of its own in `shared`. One whose lock is free was left by a kill, and is cleared."""
    folder = shared / uuid.uuid4().hex
    try:
        with FileLock(folder.with_suffix(".lock")):
            folder.mkdir()
            yield folder
    finally:
        for abandoned in {entry.with_suffix("") for entry in shared.glob("*")}:
            with suppress(Timeout, OSError):
                with FileLock(abandoned.with_suffix(".lock"), timeout=0):
                    shutil.rmtree(abandoned, ignore_errors=True)
                abandoned.with_suffix(".lock").unlink()
        with suppress(OSError):  # Another writer is still at work.
            shared.rmdir()


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))  # A file's name may not be UTF-8.


def json_bytes(content: object) -> bytes:
    return (json.dumps(content, indent=2) + "\n").encode()


def write_json(path: Path, content: object) -> None:
    write_bytes(path, json_bytes(content))
