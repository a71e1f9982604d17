"""Reading BART's and NumPy's files, which do not say whether they hold k-space or maps."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from ..common.errors import MrsynthError
from ..io.parameters import ScanParameters
from .bart import beside, read_cfl, read_record, spatial_sizes
from .raw_file import Description, RawFile, partitions_to_slices

MAX_COILS = 128


class ArrayFile(RawFile):
    """`coils` settles which axis is the coils', where the content does not."""

    def __init__(self, path: Path, holds_maps: bool, coils: int | None = None) -> None:
        super().__init__(path)
        self.holds_maps, self.is_bart = holds_maps, path.suffix.lower() != ".npy"
        self.coils_first = self.is_3d = False
        stored = self._stored()
        if self.is_bart:
            self.is_3d = not holds_maps and min(spatial_sizes(path)) > 1 and _peaks_in_the_middle(stored)
        else:
            self._find_axes(stored, coils)
        slices, count, *shape = self._stored().shape
        self.description = Description(slices, count, tuple(shape))
        if self.is_bart and (record := read_record(path)):
            self._follow(record)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_transformed"}

    def _stored(self) -> np.ndarray:
        if self.is_bart:
            return read_cfl(self.path)
        stored = np.load(self.path, mmap_mode="r")
        stored = stored[None] if stored.ndim == 3 else stored
        return stored.swapaxes(0, 1) if self.coils_first else stored

    def _find_axes(self, stored: np.ndarray, coils: int | None) -> None:
        """Four axes are (slice, coil, ...) as in fastMRI, or (coil, z, ...) as in SigPy."""
        if stored.ndim == 4 and stored.dtype.kind in "cf" and len(stored) > 1:
            if self.holds_maps:
                self.coils_first = self._maps_have_coils_first(stored, coils)
            else:
                self.coils_first = self.is_3d = _peaks_in_the_middle(stored.swapaxes(0, 1))
                self.coils_first |= coils == len(stored) != stored.shape[1]
        count = stored.shape[0 if self.coils_first else 1] if stored.ndim == 4 else 0
        if not 0 < count <= MAX_COILS or stored.dtype.kind not in "cf" or min(stored.shape[2:]) < min(count, 33):
            raise MrsynthError(
                f"{self.path} holds {stored.dtype} of shape {np.load(self.path, mmap_mode='r').shape}. "
                "Expected complex (coil, readout, phase encoding), with or without slices in front."
            )

    def _maps_have_coils_first(self, maps: np.ndarray, coils: int | None) -> bool:
        """Neighbouring slices have nearly the same maps, and neighbouring coils do not."""
        if (coils == maps.shape[0]) != (coils == maps.shape[1]):
            return coils == maps.shape[0]
        strength = np.nan_to_num(np.abs(maps[:, :, :: 1 + maps.shape[2] // 24, :: 1 + maps.shape[3] // 24]))
        first, second = (_typical_change(np.moveaxis(strength, axis, 0)) for axis in (0, 1))
        if first > 2 * second or second > 2 * first or not strength.any():
            return first > second
        raise MrsynthError(
            f"{self.path} has the shape {maps.shape}, which could mean {maps.shape[0]} or {maps.shape[1]} coils. "
            "Say which with --coils."
        )

    def _follow(self, record: dict[str, Any]) -> None:
        description = self.description
        description.record, description.patient = record, record.get("scan", "")
        description.shape = tuple(record.get("matrix", description.shape))
        description.pixel = tuple(np.divide(record["field_of_view_mm"][:2], description.shape).tolist())
        keys = "sequence", "echo_time_ms", "field_strength_t"
        description.parameters = [ScanParameters(*map(record.get, keys))]

    @cached_property
    def _transformed(self) -> np.ndarray:
        return partitions_to_slices(self._stored())

    def _kspace(self, index: int, echo: int) -> np.ndarray:
        return (self._transformed if self.is_3d else self._stored())[index]

    def _maps(self, index: int) -> np.ndarray | None:
        if self.holds_maps:
            return self._stored()[index]
        if self.is_bart and (own := beside(self.path, "maps")).is_file() and not self.is_3d:
            maps = read_cfl(own)
            return maps[index] if maps.shape == self._stored().shape else None
        return None


def _peaks_in_the_middle(values: np.ndarray) -> bool:
    """Whether the first axis is one of k-space: its middle is far stronger than its outer parts."""
    count, rows, columns = len(values), *values.shape[2:]
    middle = values[:, :, max(rows // 2 - 4, 0) : rows // 2 + 4, max(columns // 2 - 4, 0) : columns // 2 + 4]
    energy = np.nan_to_num(np.abs(middle).astype(float) ** 2).sum((1, 2, 3))
    is_central = abs(int(energy.argmax()) - count // 2) <= max(1, count // 16)
    return bool(
        count > 3 and is_central and energy.max() > 10 * np.quantile(energy, 0.4) and energy.max() > 0.15 * energy.sum()
    )


def _typical_change(strength: np.ndarray) -> float:
    """Between neighbours along the first axis, where both have a value. An axis of one counts as half-way."""
    both = (strength[1:] > 0) & (strength[:-1] > 0)
    if not both.any():
        return 0.1
    return float(np.mean((np.abs(np.diff(strength, axis=0)) / (strength[1:] + strength[:-1] + 1e-30))[both]))
