"""Finding files, and writing them so that they appear whole or not at all."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import MrsynthError, require_choice


def walk(root: Path) -> Iterator[tuple[Path, list[Path]]]:
    """Each folder with its files, in order, without what is hidden and without BIDS derivatives."""
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "derivatives")
        yield Path(folder), [Path(folder, name) for name in sorted(files) if not name.startswith(".")]


def refuse_existing(paths: Iterable[Path], overwrite: bool) -> None:
    require_choice("overwrite", overwrite, (True, False))
    for path in paths:
        if path.exists() and not overwrite:
            raise MrsynthError(f"{path} exists. Choose another folder, or pass --overwrite.")


@contextmanager
def replacing(path: Path, writer: str = "") -> Iterator[Path]:
    """Yield a hidden path of the same name, which takes the place of `path` once the block has ended well.

    Files written beside the hidden path move with it, and before it. Writing again clears what a kill left behind.
    Processes that may write one path at the same time each give their own `writer`.
    """
    folder = path.with_name(f".partial-{writer}{path.name}")
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder / path.name
        for partial in sorted(folder.iterdir(), key=lambda partial: partial.name == path.name):
            if partial.is_dir() and path.is_dir():
                path.replace(folder / ".replaced")
            partial.replace(path.with_name(partial.name))
    except OSError as error:  # a full disk names no file, and other errors would name the hidden one
        raise OSError(error.errno, error.strerror or str(error), str(path)) from error
    finally:
        shutil.rmtree(folder)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")
