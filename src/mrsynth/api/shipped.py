"""The two installed bundles."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.resources import files
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from ..common.errors import MrsynthError

if TYPE_CHECKING:
    from ..runs.bundle import Bundle

BUNDLES = {"contrast": "contrastive_synthesis", "phase": "phase_bicyclegan"}

Location = str | PathLike[str]


def shipped_bundle(kind: str) -> Path:
    """The folder of the installed bundle for "contrast" or "phase"."""
    return Path(str(files(BUNDLES[kind])))


def bundle_of(kind: str) -> "Bundle":
    if kind not in BUNDLES:
        raise MrsynthError(f"kind should be {' or '.join(BUNDLES)}, not {kind!r}.")
    with quick_imports():
        return import_module(f"{BUNDLES[kind]}.scripts.bundle").BUNDLE


@contextmanager
def quick_imports() -> Iterator[None]:
    """Importing torch makes a million objects, which the garbage collector would search again and again."""
    if not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The objects now count as old, and are searched seldom.
        gc.enable()
