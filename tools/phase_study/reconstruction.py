"""Training the product's VarNet on one kind of phase, and scoring it on measured phase under simulated coils."""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from phases import Phase, Scanned, measured

from mrsynth.cohorts.splits import SPLITS
from mrsynth.cohorts.subjects import in_split
from mrsynth.common.errors import MrsynthError
from mrsynth.common.seeds import derive_seed, random_stream
from mrsynth.imaging.physics import TISSUE
from mrsynth.io.files import replacing
from mrsynth.kspace.coils import LoopArray
from mrsynth.kspace.encoding import Encoding
from mrsynth.kspace.noise import CoilNoise
from mrsynth.nn.devices import choose_device
from mrsynth.training.cache import OWN_FOLDER
from phase_bicyclegan.scripts.evaluation import varnet
from phase_bicyclegan.scripts.pairs import find_pairs
from phase_bicyclegan.scripts.training.slices import Slices, usual_matrix

COILS = 4
ADDED_NOISE = 1 / 40
"""Of tissue's mean. Measured phase brings noise that cannot be taken out, so every row gets the same on top."""


class Study:
    """For one seed, every row has the same first weights, slices, maps, noise and masks. Only the phase differs."""

    def __init__(self, data: Path, out: Path, steps: int) -> None:
        self.data, self.out, self.steps, self.device = data, out, steps, choose_device()
        pairs = find_pairs(data)
        self.matrix = usual_matrix(in_split(pairs, "train"), None)
        self.splits = {name: Slices(in_split(pairs, name), self.matrix, None, out / OWN_FOLDER, 1) for name in SPLITS}
        if not all(map(len, self.splits.values())):
            raise MrsynthError(f"{data} needs train, val and test folders, or at least ten subjects.")

    @cached_property
    def encoding(self) -> Encoding:
        """One coronal slice, encoded from left to right."""
        return Encoding((1, self.matrix, self.matrix), np.eye(4)[:, [1, 2, 0, 3]], (1, 2, 0))

    def row(self, name: str, phase: Phase, acceleration: int, seed: int) -> dict[str, Any]:
        taught = self._slices("train")

        def example(step: int) -> varnet.Example:
            scanned = self._scanned("train", *taught[derive_seed(seed, step) % len(taught)])
            return self._example(scanned, phase, acceleration, seed, step)

        network = varnet.train(example, self.steps, seed, self.device)
        if seed == 0:
            places = self._slices("test")
            shown = self._example(self._scanned("test", *places[len(places) // 2]), measured, acceleration, "picture")
            with replacing(self.out / "pictures" / f"{name} R{acceleration}.npy") as partial:
                np.save(partial, varnet.reconstruct(network, shown))
        return {split: self.score(network, split, acceleration) for split in ("val", "test")}

    def score(self, network: varnet.VarNet, split: str, acceleration: int) -> dict[str, float]:
        """Means over the split's slices, which have their measured phase."""
        examples = (
            self._example(self._scanned(split, *place), measured, acceleration, "score", place)
            for place in self._slices(split)
        )
        return {name: round(value, 4) for name, value in varnet.score(network, examples).items()}

    def _slices(self, split: str) -> list[tuple[int, int]]:
        volumes = self.splits[split].store
        return [(number, index) for number, volume in enumerate(volumes) for index in range(len(volume))]

    def _scanned(self, split: str, number: int, index: int) -> Scanned:
        magnitude, phase, _ = torch.tensor(self.splits[split].store[number][index]).float()
        return Scanned(magnitude, phase, self.splits[split].parameters[number])

    def _example(self, scanned: Scanned, phase: Phase, acceleration: int, *seed: object) -> varnet.Example:
        image = torch.polar(scanned.magnitude, phase(scanned, random_stream(*seed, "phase")))
        maps = LoopArray(COILS, self.encoding, derive_seed(*seed, "coils")).maps(0)
        noise = CoilNoise(ADDED_NOISE * float(scanned.magnitude[scanned.magnitude > TISSUE].mean()))
        kspace, _ = noise.added(image, maps, random_stream(*seed, "noise"))
        return varnet.undersampled(kspace, acceleration, *seed)
