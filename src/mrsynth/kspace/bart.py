"""BART's pairs of `.cfl` and `.hdr` files."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from .acquisition import Acquisition

DIMENSIONS = 16
READOUT, PHASE, PARTITION, COIL, SLICE = 0, 1, 2, 3, 13


def write_bart(acquisition: Acquisition, path: Path) -> None:
    """K-space in `NAME.cfl` and maps in `NAME_maps.cfl`. The record is a comment in each header."""
    maps_path = beside(path, "maps")
    with path.open("wb") as kspace_file, maps_path.open("wb") as maps_file:
        for kspace, maps, _ in acquisition.slices():
            kspace_file.write(kspace.mT.contiguous().numpy().data)
            maps_file.write(maps.mT.contiguous().numpy().data)
    sizes = dict(zip((SLICE, COIL, READOUT, PHASE), acquisition.shape, strict=True))
    dimensions = " ".join(str(sizes.get(axis, 1)) for axis in range(DIMENSIONS))
    for data in (path, maps_path):
        data.with_suffix(".hdr").write_text(
            f"# Dimensions\n{dimensions}\n# mrsynth\n{json.dumps(acquisition.record)}\n"
        )


def beside(path: Path, content: str) -> Path:
    return path.with_name(f"{path.stem}_{content}.cfl")


def spatial_sizes(path: Path) -> list[int]:
    return _sizes(path)[:COIL]


def read_record(path: Path) -> dict[str, Any] | None:
    """That of a file which mrsynth wrote."""
    return json.loads(_section(path, "mrsynth") or "null")


def _section(path: Path, name: str) -> str:
    lines = path.with_suffix(".hdr").read_text(encoding="utf-8").splitlines()
    return lines[lines.index(f"# {name}") + 1] if f"# {name}" in lines else ""


def _sizes(path: Path) -> list[int]:
    sizes = [int(size) for size in _section(path, "Dimensions").split()]
    if not sizes:
        raise ValueError("its header has no dimensions")
    return sizes + [1] * (DIMENSIONS - len(sizes))


def map_cfl(path: Path) -> np.ndarray:
    """A pair with all of BART's dimensions."""
    return np.memmap(path.with_suffix(".cfl"), np.complex64, "r", shape=tuple(_sizes(path)), order="F")


def read_cfl(path: Path) -> np.ndarray:
    """Map a pair as (slice, coil, readout, phase encoding). Of several sets of maps, this is the first.

    A single plane may lie in any two of BART's three spatial dimensions.
    """
    sizes = _sizes(path)
    mapped = map_cfl(path)
    array = mapped[tuple(slice(None) if axis <= COIL or axis == SLICE else 0 for axis in range(DIMENSIONS))]
    across = next((axis for axis in (PARTITION, READOUT, PHASE) if sizes[axis] == 1), PARTITION)
    array = np.moveaxis(array, (-1, across, COIL), (0, 1, 2))
    return array.reshape(-1, *array.shape[2:])
