"""The coils and the noise that a simulated scanner gives each sample."""

import copy
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from ..common.errors import MrsynthError
from ..common.seeds import derive_seed
from .coils import Coils, LoopArray
from .covariance import read_covariance, simulated_covariance
from .encoding import Encoding
from .frame import Frame
from .given_maps import GivenCoils, MapsFile
from .input_noise import InputNoise
from .noise import CoilNoise
from .opening import raw_files
from .settings import ScannerSettings

USUAL_COILS = 8
USUAL_SNR = 40.0
"""An input that shows no noise gets this SNR."""


@dataclass(frozen=True)
class NoiseBudget:
    """What one scan allows, in units of its peak.

    `own` is its `counted` noise on the target matrix, and `white` the part of that which coil noise can stand for.
    """

    signal: float
    counted: InputNoise
    own: float
    white: float
    snr: tuple[float, float]
    origin: str


@dataclass(frozen=True)
class Setup:
    coils: Coils
    noise: CoilNoise
    record: dict[str, Any]


class Receiver:
    """The coils and their noise. From a folder of maps, each sample draws one file."""

    def __init__(self, settings: ScannerSettings) -> None:
        maps, maps_from, noise_covariance = settings.maps, settings.maps_from, settings.noise_covariance
        self.snr, self.phase_encode, self.counts = settings.snr, settings.phase_encode, settings.coils
        self.frame = Frame(settings.target_matrix, settings.readout_oversampling, settings.partial_fourier)
        self.counts_input_noise = settings.input_noise == "counted" and self.snr != (math.inf, math.inf)
        self.inputs: list[Path] = []
        self.covariance_kind = noise_covariance
        self.covariance: Tensor | None = None
        if noise_covariance not in ("simulated", "white"):
            self._read_covariance(Path(noise_covariance))
        path = maps_from if maps is None else maps
        self.kind = "simulated" if path is None else "ESPIRiT" if maps is None else "given"
        self.files = [] if path is None else self._open_maps(path, estimate=maps is None)

    def by_default(self, coils: int) -> "Receiver":
        """A copy that has this many coils, unless the settings give a number."""
        receiver = copy.copy(self)
        receiver.counts = self.counts or (coils, coils)
        return receiver

    def protect(self, output: Path) -> None:
        """Refuse an output that would replace an input, itself or by the `_maps` that BART files come with."""
        written = output.resolve()
        for given in self.inputs:
            if (given.parent, given.stem.removesuffix("_maps")) == (written.parent, written.stem):
                raise MrsynthError(f"{given} is an input. Choose another folder for the output.")

    def budget(self, magnitude: Tensor, encoding: Encoding, found: InputNoise, name: str) -> NoiseBudget:
        """The budget of a scan that has the noise `found`. A range of SNRs is cut to what the scan allows."""
        counted = found if self.counts_input_noise else InputNoise()
        signal, gain = counted.tissue_mean(magnitude), self.frame.noise_gain(encoding.shape[1:])
        # Shrinking drops the outer k-space, and with it white noise before any smooth noise.
        white = counted.finest * gain
        own = math.sqrt(counted.level**2 - counted.finest**2 + white**2)
        most = signal / own if own else math.inf
        if self.snr is None:
            snr = most if counted.is_shown else min(most, USUAL_SNR)
            return NoiseBudget(signal, counted, own, white, (snr, snr), "input" if snr == most else "default")
        if self.snr[0] > most:
            raise MrsynthError(
                f"{name} has an SNR of {math.floor(10 * most) / 10:g}, so its k-space cannot have {self.snr[0]:g}. "
                "Give a lower snr, or leave it out to keep the input's."
            )
        return NoiseBudget(signal, counted, own, white, (self.snr[0], min(self.snr[1], most)), "setting")

    def setup(self, encoding: Encoding, budget: NoiseBudget, seed: int, peak: float = 1.0) -> Setup:
        """One sample's coils on a grid, and its noise for an image in units of `peak`."""
        random = np.random.default_rng(derive_seed(seed, "setup"))
        coils: Coils
        if self.files:
            coils = GivenCoils(self.files[random.integers(len(self.files))], encoding)
        else:
            fewest, most = self.counts or (USUAL_COILS, USUAL_COILS)
            coils = LoopArray(int(random.integers(fewest, most, endpoint=True)), encoding, seed)
        low, high = budget.snr
        snr = low if low == high else low * (high / low) ** random.random()
        covariance = self.covariance
        if self.covariance_kind == "simulated":
            covariance = simulated_covariance(len(coils), derive_seed(seed, "covariance"))
        # Smooth noise cannot be told from anatomy, so it stays in the tissue and counts towards the SNR.
        level = math.sqrt(max((budget.signal / snr) ** 2 - budget.own**2, 0) + budget.white**2)
        noise = CoilNoise(peak * level, covariance, peak * budget.white)
        record = {
            "maps": self.kind,
            "snr": snr if noise.level else None,
            "snr_from": budget.origin,
            "input_snr": budget.signal / budget.own if budget.own else None,
            "noise_std": noise.level,
            "noise_covariance": self.covariance_kind,
        }
        return Setup(coils, noise, record)

    def _read_covariance(self, path: Path) -> None:
        if not path.exists() and not path.with_suffix(".cfl").exists():
            raise MrsynthError(f"noise_covariance must be simulated, white or a file, and {path} does not exist.")
        self.covariance_kind, self.covariance = "given", read_covariance(path)
        count = len(self.covariance)
        if self.counts and not self.counts[0] <= count <= self.counts[1]:
            raise MrsynthError(f"{path} has {count} coils, not {_named(self.counts)}. Leave coils out.")
        self.counts = count, count
        self.inputs.append(path.resolve())

    def _open_maps(self, path: Path, estimate: bool) -> list[MapsFile]:
        """Those of the files whose number of coils is wanted."""
        fewest, most = self.counts or (1, math.inf)
        paths = raw_files(path, holds_maps=not estimate)
        self.inputs += [file.resolve() for file in paths]
        found = [MapsFile(file, estimate, int(fewest) if fewest == most else None) for file in paths]
        files = [file for file in found if fewest <= file.coils <= most]
        if not files:
            counts = " or ".join(map(str, sorted({file.coils for file in found})))
            remedy = "Leave coils out." if self.covariance is None else "Give the noise of the same coils."
            raise MrsynthError(f"{path} has {counts} coils, not {_named((fewest, most))}. {remedy}")
        for file in files:
            file.check()
        files[0].slice(files[0].slices // 2)  # A missing SigPy or centre then stops the run at once.
        return files


def _named(counts: tuple[float, float]) -> str:
    return " to ".join(f"{count:g}" for count in dict.fromkeys(counts))
