"""Training batches: whole slices of magnitude with their measured phase."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.errors import MrsynthError, require_number
from mrsynth.physics import noise_level, steps, wrap
from mrsynth.progress import log
from mrsynth.records import TrainingRecord
from mrsynth.training.cache import Cache, Notes, cache_folder
from mrsynth.training.stage import Batch

from .pairs import Pair
from .preparation import TISSUE, Scan

MAX_STEP = 0.4
"""In radians a pixel. Where the typical step is larger, wraps are too dense to tell from noise."""


def usual_matrix(pairs: Sequence[Pair], plane: str | None) -> int:
    """The median of the slices' longer sides, as a multiple of 16 from 64 to 256."""
    sides = []
    for pair in pairs:
        with suppress(MrsynthError):  # reading the scans reports this, with every other problem
            sides.append(pair.longer_side(plane))
    return int(np.clip(16 * np.rint(np.median(sides or [0]) / 16), 64, 256))


class Slices:
    """Draws each person equally often, however many runs and echoes were acquired of them."""

    def __init__(
        self,
        data: Sequence[Pair],
        matrix: int,
        plane: str | None,
        scratch: str,
        batch_size: int,
        force: bool = False,
        cache_dir: str | None = None,
    ) -> None:
        require_number("matrix", matrix, 64, 1024, whole=True)
        require_number("batch_size", batch_size, 1, whole=True)
        self.data, self.matrix, self.plane = data, matrix, plane
        self.folder, self.batch_size, self.force = cache_folder(cache_dir, scratch), batch_size, force

    def __len__(self) -> int:
        return len({pair.person for pair in self.data})

    def facts(self) -> dict[str, Any]:
        used = (pair for pair, slices in zip(self.data, self.store, strict=True) if len(slices))
        times = [time for pair in used if (time := pair.echo_time())]
        usual = round(float(np.median(times)), 3) if times else None
        return {"matrix": self.matrix, "trained_echo_times": sorted(set(times)), "usual_echo_time": usual}

    def record(self) -> TrainingRecord:
        return TrainingRecord.of(self.data, (note["fingerprint"] for note in self.store.notes))

    @cached_property
    def store(self) -> Cache:
        settings = self.matrix, self.plane, self.force
        return Cache(self.data, lambda pair: (settings, pair.content()), self._prepare, self.folder)

    @cached_property
    def people(self) -> list[list[int]]:
        """The places in the store of each person's volumes that have a slice to learn from."""
        people = defaultdict(list)
        for index, pair in enumerate(self.data):
            if len(self.store[index]):
                people[pair.person].append(index)
        if not people:
            raise MrsynthError(f"{self.data[0].name} and its like show no phase in tissue, only noise.")
        if unused := sum(not len(slices) for slices in self.store):
            log.info("Leaving out %d of %d images, whose phase is too steep or too noisy.", unused, len(self.store))
        return list(people.values())

    def draw(self, seed: int) -> Batch:
        """`magnitude`, `phase` and `weight` are (batch, 1, matrix, matrix)."""
        random = np.random.default_rng(seed)
        slices = []
        for index in random.integers(len(self.people), size=self.batch_size):
            volume = self.store[self.people[index][random.integers(len(self.people[index]))]]
            slices.append(volume[random.integers(len(volume))])
        magnitude, phase, weight = torch.from_numpy(np.stack(slices)).float().split(1, 1)
        noise = torch.tensor([noise_level(image, image > TISSUE) for image in magnitude])
        return {"magnitude": magnitude, "phase": phase, "weight": weight, "noise": noise.view(-1, 1, 1, 1)}

    def _prepare(self, pair: Pair) -> tuple[Tensor, Notes]:
        magnitude, phase = pair.sources()
        scan = Scan.read(magnitude, self.plane, self.force)
        slices = scan.example(*scan.read_phase(phase), self.matrix)
        tissue = slices[:, 2:] > 0.5
        typical_step = torch.where(tissue, wrap(steps(slices[:, 1:2])).abs(), torch.nan).flatten(1).nanmedian(1).values
        usable = (tissue.float().mean((1, 2, 3)) > 0.02) & (typical_step < MAX_STEP)
        return slices[usable].half(), {"fingerprint": scan.fingerprint}
