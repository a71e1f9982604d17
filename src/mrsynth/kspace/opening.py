"""From a path to the reader of its format."""

import re
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np

from ..common.errors import MrsynthError
from ..io.files import walk
from .array_files import ArrayFile
from .hdf5_files import FastMriFile, SkmTeaFile
from .ismrmrd_file import IsmrmrdFile, ismrmrd_group
from .raw_file import RawFile, reading

HDF5_SUFFIXES, BART_SUFFIXES = (".h5", ".mrd", ".ismrmrd"), (".cfl", ".hdr", "")
_MAPS = re.compile(r"(^|[-_])(maps?|mps|sens|csm)$", re.IGNORECASE)


def open_raw(path: Path, holds_maps: bool = False, coils: int | None = None) -> RawFile:
    """`holds_maps` and `coils` are hints for the formats that describe neither."""
    with reading(path):
        if path.suffix.lower() in (".npy", *BART_SUFFIXES):
            return ArrayFile(path, holds_maps, coils)
        if path.suffix.lower() not in HDF5_SUFFIXES:
            raise MrsynthError(f"{path} is no kind of file that holds coils. Give .npy, .cfl, .mrd or .h5.")
        with h5py.File(path, "r") as file:
            group = ismrmrd_group(file)
            is_skm_tea = any(name in file and file[name].ndim == 5 for name in ("kspace", "target", "maps"))
        return IsmrmrdFile(path, group) if group else SkmTeaFile(path) if is_skm_tea else FastMriFile(path)


def is_raw(path: Path, holds_maps: bool = False) -> bool:
    """Whether a file in a folder is one to read. Of arrays, the name tells maps from k-space, as in NAME_maps."""
    suffix = path.suffix.lower()
    if suffix not in (".npy", ".cfl") or bool(_MAPS.search(path.stem)) != holds_maps:
        return suffix in HDF5_SUFFIXES
    with suppress(OSError, EOFError, ValueError):  # Opening a damaged file reports it.
        if suffix == ".npy":
            array = np.load(path, mmap_mode="r")
            return array.dtype.kind == "c" and array.ndim in (3, 4)
    return True


def raw_files(path: Path, holds_maps: bool = False) -> list[Path]:
    """The one file that is given, or all those under a folder."""
    if not path.is_dir():
        return [path]
    found = [file for _, files in walk(path) for file in files if is_raw(file, holds_maps)]
    if not found:
        wanted = "maps, in .h5 or .mrd files or named NAME_maps" if holds_maps else "k-space: .h5, .mrd, .cfl or .npy"
        raise MrsynthError(f"{path} holds no raw data. Give a folder of {wanted}.")
    return found
