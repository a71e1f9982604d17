"""Reading Cartesian ISMRMRD files."""

import json
import warnings
from functools import cache, cached_property
from pathlib import Path
from types import ModuleType
from xml.etree import ElementTree

import h5py
import numpy as np
from torch import Tensor

from ..common.errors import MrsynthError
from .raw_file import Description, RawFile, as_complex, partitions_to_slices, reading


@cache
def ismrmrd_package() -> ModuleType:
    """Importing it turns every warning on for the whole process, and then warns of its own code."""
    with warnings.catch_warnings(record=True):
        import ismrmrd
    return ismrmrd


def ismrmrd_group(file: h5py.File) -> str | None:
    """The name of the group that holds a header and acquisitions, which is usually "dataset"."""
    return next((name for name, item in file.items() if isinstance(item, h5py.Group) and "xml" in item), None)


def flag_bits(*flags: int) -> np.uint64:
    return np.uint64(sum(1 << (flag - 1) for flag in flags))


class IsmrmrdFile(RawFile):
    """Averages are averaged, and contrasts are echoes. Of repetitions, sets and cardiac phases, the first is read."""

    def __init__(self, path: Path, group: str) -> None:
        ismrmrd = ismrmrd_package()
        super().__init__(path)
        self.group = group
        with h5py.File(path, "r") as file:
            header = ElementTree.fromstring(file[group]["xml"][0])
            self.heads = heads = file[group]["data"].fields("head")[:]

        def flagged(*names: str) -> np.ndarray:
            return heads["flags"] & flag_bits(*(getattr(ismrmrd, f"ACQ_IS_{name}") for name in names)) > 0

        self.is_noise = flagged("NOISE_MEASUREMENT")
        self.is_reference = flagged("PARALLEL_CALIBRATION") & ~flagged("PARALLEL_CALIBRATION_AND_IMAGING")
        others = "NAVIGATION_DATA", "PHASECORR_DATA", "DUMMYSCAN_DATA", "HPFEEDBACK_DATA", "RTFEEDBACK_DATA"
        used = ~self.is_noise & ~flagged(*others, "SURFACECOILCORRECTIONSCAN_DATA") & (heads["encoding_space_ref"] == 0)
        for counter in ("repetition", "set", "phase"):
            used &= heads["idx"][counter] == heads["idx"][counter][used].min(initial=2**16 - 1)
        self.used = used
        self.is_cartesian = header.findtext(".//{*}trajectory", "cartesian") == "cartesian"
        self.is_cartesian &= not (flagged("REVERSE") & used).any()
        self._describe(header)

    def noise(self) -> Tensor | None:
        if not self.is_noise.any():
            return None
        with reading(self.path):
            return as_complex(np.concatenate(self._readouts(self.is_noise), 1))

    def _describe(self, header: ElementTree.Element) -> None:
        counters = self.heads["idx"][self.used]
        self.encoded = [
            int(header.findtext(f".//{{*}}encodedSpace/{{*}}matrixSize/{{*}}{axis}") or 1) for axis in "xyz"
        ]
        # A header's centre says where the first line lies in the matrix.
        self.offsets = [
            size // 2 - int(header.findtext(f".//{{*}}kspace_encoding_step_{step}/{{*}}center") or size // 2)
            for step, size in enumerate(self.encoded[1:], 1)
        ]
        self.slice_numbers, self.contrasts = np.unique(counters["slice"]), np.unique(counters["contrast"])
        self.partitions = self.encoded[2] if counters["kspace_encode_step_2"].any() else 1
        coils = int(self.heads["active_channels"][self.used if self.used.any() else self.is_noise].max())
        slices = len(self.slice_numbers) * self.partitions
        self.description = Description(slices, coils, tuple(self.encoded[:2]), echoes=len(self.contrasts))
        self.description.follow(header)
        for parameter in header.iterfind(".//{*}userParameterString"):
            if parameter.findtext("{*}name") == "mrsynth":
                self.description.record = json.loads(parameter.findtext("{*}value", ""))

    def _kspace(self, index: int, echo: int) -> np.ndarray:
        if not self.is_cartesian:
            raise MrsynthError(f"{self.path} is not sampled line by line in one direction. Give Cartesian k-space.")
        slab, partition = divmod(index, self.partitions)
        if self.partitions == 1:
            return self._gridded(slab, echo)[0]
        if (slab, echo) not in self._last_slab:
            self._last_slab.clear()
            self._last_slab[slab, echo] = partitions_to_slices(self._gridded(slab, echo))
        return self._last_slab[slab, echo][partition]

    @cached_property
    def _last_slab(self) -> dict[tuple[int, int], np.ndarray]:
        return {}

    def _gridded(self, slab: int, echo: int) -> np.ndarray:
        """(partition, coil, readout, phase encoding). Reference lines count only where the image lacks the line."""
        counters, (readout, lines, _) = self.heads["idx"], self.encoded
        chosen = self.used & (counters["slice"] == self.slice_numbers[slab])
        chosen &= counters["contrast"] == self.contrasts[echo]
        kspace = np.zeros((self.partitions, self.description.coils, readout, lines), np.complex64)
        weights = np.zeros((self.partitions, 1, 1, lines), np.float32)
        for number, samples in zip(np.flatnonzero(chosen), self._readouts(chosen), strict=True):
            head, weight = self.heads[number], 1e-6 if self.is_reference[number] else 1
            line = int(head["idx"]["kspace_encode_step_1"]) + self.offsets[0]
            partition = int(head["idx"]["kspace_encode_step_2"]) + self.offsets[1] if self.partitions > 1 else 0
            first = 0 if samples.shape[1] == readout else readout // 2 - int(head["center_sample"])
            if min(line, partition, first) < 0:
                raise ValueError("a readout lies outside the encoded matrix")
            kspace[partition, :, first : first + samples.shape[1], line] += weight * samples
            weights[partition, ..., line] += weight
        return kspace / np.where(weights > 0, weights, 1)

    def _readouts(self, chosen: np.ndarray) -> list[np.ndarray]:
        with h5py.File(self.path, "r") as file:
            rows = file[self.group]["data"][np.flatnonzero(chosen)]
        return [row["data"].view(np.complex64).reshape(row["head"]["active_channels"], -1) for row in rows]

    def _maps(self, index: int) -> np.ndarray | None:
        with h5py.File(self.path, "r") as file:
            stored = file[self.group].get("csm")
            if stored is None or len(stored) != self.description.slices:
                return None
            maps = stored[index]
        maps = maps["real"] + 1j * maps["imag"] if maps.dtype.names else maps
        # Releases up to 0.3.0, whose records name no sequence, wrote (coil, x, y).
        record = self.description.record
        return maps if record and "sequence" not in record else maps.swapaxes(1, 2)
