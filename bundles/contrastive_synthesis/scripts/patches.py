"""Training batches: patches of neighbouring slices, each with a random choice of sources."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.errors import MrsynthError, require_number
from mrsynth.geometry import Slicing
from mrsynth.records import TrainingRecord
from mrsynth.splits import Subject
from mrsynth.training.cache import Cache, Notes, cache_folder, content_of
from mrsynth.training.stage import Batch
from mrsynth.volumes import read_grid

from .preparation import Preparation
from .tasks import Task


def usual_pixel(subjects: Sequence[Subject], plane: str | None) -> float:
    """The median pixel size of the subjects' finest scans, in mm."""
    pixels = []
    for subject in subjects:
        with suppress(MrsynthError):  # reading the scans reports this, with every other problem
            pixels += [_pixel(path, plane) for path in list(_finest_first(subject.scans).values())[:1]]
    return round(float(np.median(pixels or [1.0])), 3)


class Patches:
    """A share `variety` of patches lies in another plane, and as many have distant neighbours as thick slices do."""

    def __init__(
        self,
        data: Sequence[Subject],
        task: Task,
        preparation: Preparation,
        scratch: str,
        batch_size: int,
        patch_size: int,
        slices: int,
        variety: float = 0.0,
        cache_dir: str | None = None,
    ) -> None:
        require_number("batch_size", batch_size, 2, whole=True)
        require_number("patch_size", patch_size, 16, whole=True)
        require_number("variety", variety, 0, 1)
        self.data = [subject for subject in data if subject.problem or task.can_train_on(subject)]
        if not self.data and any(subject.split == "train" for subject in data):
            raise MrsynthError("No subjects found that have both the sources and a target. Choose other contrasts.")
        self.task, self.preparation, self.folder = task, preparation, cache_folder(cache_dir, scratch)
        self.batch_size, self.size, self.slices, self.variety = batch_size, patch_size, slices, variety

    def __len__(self) -> int:
        return len(self.data)

    def facts(self) -> dict[str, Any]:
        return {
            "network_def#contrasts": list(self.task.contrasts),
            "trained_sources": list(self.task.sources),
            "trained_targets": list(self.task.targets),
            "pixel": self.preparation.pixel,
        }

    def record(self) -> TrainingRecord:
        notes = self.store.notes
        fingerprints = (mark for note in notes for mark in note["fingerprints"])
        return TrainingRecord.of(self.data, fingerprints, sum(note["stripped"] for note in notes) >= 0.9 * len(notes))

    @cached_property
    def store(self) -> Cache:
        return Cache(self.data, self._describe, self._prepare, self.folder)

    def draw(self, seed: int) -> Batch:
        """`image` is (batch, contrasts, slices, size, size); `given` and `wanted` are (batch, contrasts)."""
        random = np.random.default_rng(seed)
        chosen = random.integers(len(self.store), size=self.batch_size)
        roles = torch.tensor([self._roles(self.data[index], random) for index in chosen])
        image = torch.from_numpy(np.stack([self._patch(index, random) for index in chosen]))
        return {"image": image, "given": roles[:, 0], "wanted": roles[:, 1]}

    def _scans(self, subject: Subject) -> dict[str, Path]:
        return _finest_first(subject.pick(name for name in subject.scans if name in self.task.contrasts))

    def _describe(self, subject: Subject) -> object:
        scans = [(name, content_of(path)) for name, path in self._scans(subject).items()]
        return type(self.preparation), vars(self.preparation), scans

    def _prepare(self, subject: Subject) -> tuple[Tensor, Notes]:
        examination = self.preparation.examine(self._scans(subject))
        image, placement = self.preparation.prepare(examination)
        return image.half(), {
            "fingerprints": [scan.fingerprint for scan in examination.scans.values()],
            "stripped": examination.is_stripped,
            "isotropic": self.preparation.is_thin(placement),  # only these show the other planes sharply
        }

    def _roles(self, subject: Subject, random: np.random.Generator) -> list[list[bool]]:
        given = self.task.possible_sources(subject.scans)
        if not self.task.sources:
            most = len(given) if self.task.targets else len(given) - 1
            given = list(random.permutation(given)[: 1 + random.binomial(most - 1, 0.5)])
        wanted = {*(self.task.targets or self.task.contrasts)} & {*subject.scans} - {*given}
        return [[name in names for name in self.task.contrasts] for names in (given, wanted)]

    def _patch(self, index: int, random: np.random.Generator) -> np.ndarray:
        volume, isotropic, gap = self.store[index], self.store.notes[index]["isotropic"], 1
        if isotropic and random.random() < self.variety:
            volume = np.moveaxis(volume, random.integers(2, 4), 1)
        if isotropic and random.random() < self.variety:
            gap = int(random.integers(2, 6))
        # Of a few random voxels, the patch is centred on the first that every scan covers, or most do.
        centres = random.integers(volume.shape[1:], size=(16, 3))
        middle, row, column = centres[np.count_nonzero(volume[:, *centres.T], axis=0).argmax()]
        top, left = np.minimum(
            [row - self.size // 2, column - self.size // 2], np.subtract(volume.shape[2:], self.size)
        ).clip(0)
        neighbours = middle + gap * random.choice([-1, 1]) * (np.arange(self.slices) - self.slices // 2)
        crop = volume[:, neighbours.clip(0, volume.shape[1] - 1), top : top + self.size, left : left + self.size]
        patch = np.zeros((*crop.shape[:2], self.size, self.size), crop.dtype)
        patch[..., : crop.shape[2], : crop.shape[3]] = crop[..., :: random.choice([-1, 1])]
        return patch


def _finest_first(scans: dict[str, Path]) -> dict[str, Path]:
    return dict(sorted(scans.items(), key=lambda scan: round(read_grid(scan[1]).spacing.prod(), 3)))


def _pixel(path: Path, plane: str | None) -> float:
    return float(Slicing.of(read_grid(path), plane).spacing[1:].mean())
