"""Writing files so that they appear whole or not at all."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a hidden path of the same name, which takes the place of `path` once the block has ended well.

    Files written beside the hidden path move with it, and before it. Writing again clears what a kill left behind.
    """
    folder = path.with_name(f".partial-{path.name}")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder / path.name
        for partial in sorted(folder.iterdir(), key=lambda partial: partial.name == path.name):
            partial.replace(path.with_name(partial.name))
    finally:
        shutil.rmtree(folder)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=2) + "\n")
