"""BART's pairs of `.cfl` and `.hdr` files."""

import json
from pathlib import Path

import numpy as np

from .acquisition import Acquisition

DIMENSIONS = 16
READOUT, PHASE, PARTITION, COIL, SLICE = 0, 1, 2, 3, 13


def write_bart(acquisition: Acquisition, path: Path) -> None:
    """K-space in `NAME.cfl` and maps in `NAME_maps.cfl`. The record is a comment in each header."""
    maps_path = path.with_stem(f"{path.stem}_maps")
    with path.open("wb") as kspace_file, maps_path.open("wb") as maps_file:
        for kspace, maps in acquisition.slices():
            kspace_file.write(kspace.mT.contiguous().numpy().data)
            maps_file.write(maps.mT.contiguous().numpy().data)
    sizes = dict(zip((SLICE, COIL, READOUT, PHASE), acquisition.shape, strict=True))
    dimensions = " ".join(str(sizes.get(axis, 1)) for axis in range(DIMENSIONS))
    for data in (path, maps_path):
        data.with_suffix(".hdr").write_text(
            f"# Dimensions\n{dimensions}\n# mrsynth\n{json.dumps(acquisition.record)}\n"
        )


def read_cfl(path: Path) -> np.ndarray:
    """Map a pair as (slice, coil, readout, phase encoding). Of several sets of maps, this is the first.

    A single plane may lie in any two of BART's three spatial dimensions.
    """
    lines = path.with_suffix(".hdr").read_text(encoding="utf-8").splitlines()
    sizes = [int(size) for size in lines[lines.index("# Dimensions") + 1].split()]
    sizes += [1] * (DIMENSIONS - len(sizes))
    mapped = np.memmap(path.with_suffix(".cfl"), np.complex64, "r", shape=tuple(sizes), order="F")
    array = mapped[tuple(slice(None) if axis <= COIL or axis == SLICE else 0 for axis in range(DIMENSIONS))]
    across = next((axis for axis in (PARTITION, READOUT, PHASE) if sizes[axis] == 1), PARTITION)
    array = np.moveaxis(array, (-1, across, COIL), (0, 1, 2))
    return array.reshape(-1, *array.shape[2:])
