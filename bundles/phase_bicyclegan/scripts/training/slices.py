"""Training batches: whole slices of magnitude with their measured phase."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import log
from mrsynth.imaging.physics import DETAIL_OF_NOISE, NOISE_FLOOR, TISSUE, noise_level, steps, wrap
from mrsynth.io.parameters import SEQUENCES, SPIN_ECHO, ScanParameters
from mrsynth.nn.batching import slabs
from mrsynth.runs.records import TrainingRecord
from mrsynth.training.cache import Cache, Notes
from mrsynth.training.stage import Batch

from ..conditions import USUAL_FIELD_STRENGTH, condition
from ..pairs import Pair
from ..preparation import MagnitudeScan

MAX_STEP = 0.4
"""Where the typical step is more radians a pixel than this, wraps are too dense to tell from noise."""


def usual_matrix(pairs: Sequence[Pair], plane: str | None) -> int:
    """The median of the slices' longer sides, as a multiple of 16 from 64 to 256."""
    sides = []
    for pair in pairs:
        with suppress(MrsynthError):  # Reading the scans reports this, with every other problem.
            sides.append(pair.longer_side(plane))
    return int(np.clip(16 * np.rint(np.median(sides or [0]) / 16), 64, 256))


class Slices:
    """Draws each person equally often, however many runs and echoes were acquired of them.

    `shares` weights the people under each named folder instead. `sequence` is that of scans that state none, which
    otherwise teach both. `kept_facts` take the place of those that the data would give.
    """

    def __init__(
        self,
        data: Sequence[Pair],
        matrix: int,
        plane: str | None,
        cache: Path,
        batch_size: int,
        force: bool = False,
        sequence: str | None = None,
        shares: Mapping[str, float] | None = None,
        kept_facts: Mapping[str, Any] | None = None,
    ) -> None:
        self.sequence, self.shares, self.kept_facts = sequence, shares, kept_facts or {}
        self.data, self.matrix, self.plane = data, matrix, plane
        self.folder, self.batch_size, self.force = cache, batch_size, force

    def __len__(self) -> int:
        return len({pair.person for pair in self.data})

    def facts(self) -> dict[str, Any]:
        used = [self.parameters[index] for volumes in self.people for index in volumes]
        times = [scan.echo_time for scan in used if scan.echo_time and scan.sequence != SPIN_ECHO]
        # A scan that states no field strength must later be given the one that such scans were trained with.
        fields = [scan.field_strength or 0 for scan in used]
        return {
            "matrix": self.matrix,
            "trained_sequences": [name for name in SEQUENCES if any(scan.sequence in (name, None) for scan in used)],
            "trained_echo_times": sorted(set(times)),
            "usual_echo_time": round(float(np.median(times)), 3) if times else None,
            "usual_field_strength": median_high(fields) if all(fields) else USUAL_FIELD_STRENGTH,
            **self.kept_facts,
        }

    def record(self) -> TrainingRecord:
        return TrainingRecord.of(note["fingerprint"] for note in self.store.notes)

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

    @cached_property
    def parameters(self) -> list[ScanParameters]:
        return [pair.parameters().completed(ScanParameters(self.sequence)) for pair in self.data]

    @cached_property
    def chances(self) -> np.ndarray | None:
        """The chance of each of `people`, or None where they are equal."""
        if not self.shares:
            return None
        names = [self.data[volumes[0]].name for volumes in self.people]
        folders = [next((part for part in name.parts if part in self.shares), "") for name in names]
        if "" in folders:
            raise MrsynthError(f"{names[folders.index('')]} is in none of the folders of shares. Give it a share.")
        chances = np.array([self.shares[folder] / folders.count(folder) for folder in folders])
        return chances / chances.sum()

    def draw(self, seed: int) -> Batch:
        """`magnitude`, `phase` and `weight` are (batch, 1, matrix, matrix)."""
        random = np.random.default_rng(seed)
        slices, conditions = [], []
        for person in random.choice(len(self.people), self.batch_size, p=self.chances):
            index = int(random.choice(self.people[person]))
            volume = self.store[index]
            slices.append(volume[random.integers(len(volume))])
            either = ScanParameters(SEQUENCES[random.integers(len(SEQUENCES))])
            conditions.append(condition(self.parameters[index].completed(either)))
        magnitude, phase, weight = torch.from_numpy(np.stack(slices)).float().split(1, 1)
        noise = torch.tensor([_noise_of(*images) for images in zip(magnitude, phase, strict=True)]).view(-1, 1, 1, 1)
        images = {"magnitude": magnitude, "phase": phase, "weight": weight}
        return images | {"noise": noise, "conditions": torch.stack(conditions)}

    def _prepare(self, pair: Pair) -> tuple[Tensor, Notes]:
        magnitude, phase = pair.sources()
        scan = MagnitudeScan.read(magnitude, self.plane, self.force)
        slices = scan.example(*scan.read_phase(phase), self.matrix)
        usable = torch.cat([_are_usable(*slices[part, 1:].split(1, 1)) for part in slabs(slices[:, 0].shape)])
        return slices.half()[usable], {"fingerprint": scan.fingerprint}


def _are_usable(phase: Tensor, weight: Tensor) -> Tensor:
    """Whether each slice (slices, 1, matrix, matrix) has some tissue, in which most steps are gentle."""
    tissue = weight > 0.5
    area, gentle = tissue.count_nonzero((1, 2, 3)), (wrap(steps(phase)).abs_() < MAX_STEP) & tissue
    return (area > 0.02 * tissue[0].numel()) & (gentle.count_nonzero((1, 2, 3)) > area)


def _noise_of(magnitude: Tensor, phase: Tensor) -> float:
    """Anatomy inflates the estimate from the magnitude and that from the phase, so the lower one is the better."""
    tissue = magnitude > TISSUE
    detail = wrap(phase.diff(dim=-1)).diff(dim=-1).diff(n=2, dim=-2) * magnitude[..., 1:-1, 1:-1]
    of_phase = float(detail[tissue[..., 1:-1, 1:-1]].abs().median().nan_to_num()) / DETAIL_OF_NOISE
    return min(noise_level(magnitude, tissue), max(of_phase, NOISE_FLOOR))
