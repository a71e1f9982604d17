"""What every file of raw data offers, whatever its format."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import torch
from torch import Tensor

from ..common.errors import MrsynthError
from ..io.parameters import ScanParameters, sequence_in
from .fourier import centred, cropped_readout


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever is wrong with a file of raw data into one message."""
    try:
        yield
    except (OSError, EOFError, LookupError, ValueError, TypeError, ElementTree.ParseError) as error:
        raise MrsynthError(f"{path} cannot be read as multi-coil data ({error}). Check its layout.") from error


@dataclass
class Description:
    """`shape` is the image's (readout, phase encoding) without oversampling, and `pixel` its pixel in mm.

    `record` is that of a file which mrsynth made.
    """

    slices: int
    coils: int
    shape: tuple[int, ...]
    pixel: tuple[float, ...] = (1.0, 1.0)
    echoes: int = 1
    parameters: list[ScanParameters] = field(default_factory=list)
    patient: str = ""
    record: dict[str, Any] | None = None

    def parameters_of(self, echo: int) -> ScanParameters:
        return self.parameters[min(echo, len(self.parameters) - 1)] if self.parameters else ScanParameters()

    def follow(self, header: ElementTree.Element) -> None:
        """Take the image's size and the scan's parameters from an ISMRMRD header, as far as it states them."""

        def recon(element: str, defaults: Any) -> list[float]:
            texts = (header.findtext(f".//{{*}}reconSpace/{{*}}{element}/{{*}}{axis}") for axis in "xy")
            return [float(text or 0) or default for text, default in zip(texts, defaults, strict=True)]

        matrix = [int(size) for size in recon("matrixSize", self.shape)]
        self.shape = tuple(np.minimum(matrix, self.shape).tolist())
        self.pixel = tuple(np.divide(recon("fieldOfView_mm", matrix), matrix).tolist())
        stated = {
            "PulseSequenceType": sequence_in(header.findtext(".//{*}sequence_type")),
            "MagneticFieldStrength": header.findtext(".//{*}systemFieldStrength_T") or None,
        }
        times = [float(time.text or 0) / 1000 for time in header.iterfind(".//{*}sequenceParameters/{*}TE")]
        self.parameters = [ScanParameters.of_sidecar(stated | {"EchoTime": time}) for time in times or [0]]


class RawFile:
    """One scan, read a slice at a time. It keeps no file open, so a data loader's workers can share it."""

    description: Description

    def __init__(self, path: Path) -> None:
        self.path = path

    def kspace(self, index: int, echo: int = 0) -> Tensor:
        """(coil, readout, phase encoding) without readout oversampling. Lines that were not acquired are zero."""
        with reading(self.path):
            return cropped_readout(as_complex(self._kspace(index, echo)), self.description.shape[0])

    def maps(self, index: int) -> Tensor | None:
        """The coil maps that the file holds, on the image's matrix."""
        with reading(self.path):
            stored = self._maps(index)
            if stored is None:
                return None
            maps = as_complex(np.asarray(stored, np.complex64) if stored.dtype.kind == "f" else stored)
            return centred(maps, np.minimum(maps.shape[1:], self.description.shape).tolist())

    def image(self, index: int, echo: int) -> Tensor | None:
        """The coil-combined complex image, if the file holds one."""
        return None

    def noise(self) -> Tensor | None:
        """The (coil, sample) of a noise scan, if the file holds one."""
        return None

    def full_kspace(self, index: int, echo: int = 0) -> Tensor:
        """`kspace`, which may lack its outer lines and its corners, but nothing between."""
        kspace = self.kspace(index, echo)
        if _is_undersampled((kspace != 0).any(0)):
            raise self.undersampled()
        return kspace

    def undersampled(self) -> MrsynthError:
        return MrsynthError(f"{self.path} is undersampled, as fastMRI's test files are. Give full k-space.")

    def _kspace(self, index: int, echo: int) -> np.ndarray:
        raise NotImplementedError

    def _maps(self, index: int) -> np.ndarray | None:
        raise NotImplementedError


def as_complex(values: np.ndarray) -> Tensor:
    if values.dtype.kind != "c":
        raise ValueError(f"it holds {values.dtype}, not complex numbers")
    return torch.from_numpy(np.nan_to_num(np.array(values, np.complex64, order="C"), copy=False, posinf=0, neginf=0))


def is_kspace(values: Tensor) -> bool:
    """K-space has a sharp peak, and most of its energy in the central quarter of each axis. Maps are flat."""
    power = values.abs().double().square().sum(0)
    centre = power[tuple(slice(3 * size // 8, 5 * size // 8 + 1) for size in power.shape)]
    return bool(centre.sum() > 0.3 * power.sum() and power.max() > 10 * power[power > 0].mean())


def calibration_width(sampled: Tensor, most: int) -> int:
    """The side of the largest centred square, up to `most`, that a pattern (rows, columns) samples in full."""
    widths = range(min(most, *sampled.shape), 0, -1)
    return next((width for width in widths if centred(sampled, (width, width)).all()), 0)


def partitions_to_slices(kspace: np.ndarray) -> np.ndarray:
    """Transform the first axis of 3D k-space (partition, coil, readout, phase encoding) into slices.

    If it is undersampled, the result is too: only its full centre is used, which is what calibration needs.
    """
    sampled = torch.from_numpy(np.stack([partition.any((0, 1)) for partition in kspace]))
    kept = np.ones_like(sampled.numpy())
    if _is_undersampled(sampled):
        width = calibration_width(sampled, max(sampled.shape))
        kept = centred(torch.ones(width, width, dtype=torch.bool), sampled.shape).numpy()
        kept[:, int(sampled.any(0).nonzero()[0])] = True  # By this outer line, `full_kspace` sees the gap.
    slices = np.empty(kspace.shape, np.complex64)
    for coil in range(kspace.shape[1]):
        shifted = np.fft.ifftshift(kspace[:, coil] * kept[:, None], 0)
        slices[:, coil] = np.fft.fftshift(np.fft.ifft(shifted, axis=0, norm="ortho"), 0)
    return slices


def _is_undersampled(sampled: Tensor) -> bool:
    """Whether a pattern (rows, columns) skips a row or a column, or lacks more than an ellipse's corners."""
    rows, columns = (sampled.any(axis).nonzero()[:, 0] for axis in (1, 0))
    has_gaps = any((acquired.diff() > 1).any() for acquired in (rows, columns))
    return has_gaps or bool(sampled[rows][:, columns].float().mean() < 0.7)
