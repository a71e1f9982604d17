"""Training batches: patches of neighbouring slices, each with a random choice of sources."""

from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.imaging.geometry import Slicing
from mrsynth.io.volumes import content_of, read_grid, read_volume
from mrsynth.runs.records import TrainingRecord
from mrsynth.training.cache import Cache, Notes
from mrsynth.training.crops import Crops, Window
from mrsynth.training.stage import Batch

from ..grids import best_grid_first
from ..preparation import Preparation
from ..tasks import Task
from .cohorts import chances, cohort_of

CENTRES = 500
"""How many voxels of a subject's head, and of its lesions, are kept for patches to lie around."""
ON_LESIONS = 0.15
"""The share of a labelled subject's patches that lie around a lesion."""


def usual_pixel(subjects: Sequence[Subject], plane: str | None) -> float:
    """The median pixel size of the subjects' finest scans, in mm."""
    pixels = []
    for subject in subjects:
        with suppress(MrsynthError):  # Reading the scans reports this, with every other problem.
            pixels += [_pixel(path, plane) for path in list(best_grid_first(subject.scans).values())[:1]]
    return round(float(np.median(pixels or [1.0])), 3)


class Patches:
    """A share `variety` of patches lies in another plane, and as many have distant neighbours as thick slices do."""

    def __init__(
        self,
        data: Sequence[Subject],
        task: Task,
        preparation: Preparation,
        cache: Path,
        batch_size: int,
        patch_size: int,
        slices: int,
        variety: float = 0.0,
        device: torch.device | str = "cpu",
    ) -> None:
        self.data = [subject for subject in data if subject.problem or task.can_train_on(subject)]
        if not self.data and any(subject.split == "train" for subject in data):
            raise MrsynthError("No subjects found that have both the sources and a target. Choose other contrasts.")
        self.task, self.preparation, self.folder = task, preparation, cache
        self.batch_size, self.size, self.slices, self.variety = batch_size, patch_size, slices, variety
        self.device = torch.device(device)

    def __len__(self) -> int:
        return len(self.data)

    def facts(self) -> dict[str, Any]:
        return {
            "network_def#contrasts": list(self.task.contrasts),
            "network_def#uncertainty": True,
            "trained_sources": list(self.task.sources),
            "trained_targets": list(self.task.targets),
            "pixel": self.preparation.pixel,
        }

    def record(self) -> TrainingRecord:
        notes = self.store.notes
        fingerprints = (mark for note in notes for mark in note["fingerprints"])
        stripped = self.chances @ [note["stripped"] for note in notes] if notes else 0
        return TrainingRecord.of(fingerprints, bool(stripped >= 0.9))

    @cached_property
    def store(self) -> Cache:
        """Each subject as (contrasts + 1, slices, rows, columns). The last channel marks labelled lesions."""
        return Cache(self.data, self._describe, self._prepare, self.folder)

    @cached_property
    def crops(self) -> Crops:
        return Crops(self.store, self.device)

    @cached_property
    def chances(self) -> np.ndarray:
        return chances(list(map(cohort_of, self.data, self.store.notes)))

    def draw(self, seed: int) -> Batch:
        """`image` is (batch, contrasts, slices, size, size), and `labels` the middle slice's (batch, 1, size, size).

        `given` and `wanted` are (batch, contrasts), and `gap` (batch) is the distance between slices in pixels.
        """
        random = np.random.default_rng(seed)
        chosen = random.choice(len(self.store), self.batch_size, p=self.chances)
        roles = torch.tensor([self._roles(self.data[index], random) for index in chosen])
        gaps, windows = zip(*(self._place(index, random) for index in chosen), strict=True)
        patches = self.crops.cut(windows, self.size)
        return {
            "image": patches[:, :-1],
            "labels": patches[:, -1:, self.slices // 2],
            "given": roles[:, 0],
            "wanted": roles[:, 1],
            "gap": torch.tensor(gaps),
        }

    def _scans(self, subject: Subject) -> dict[str, Path]:
        return best_grid_first(subject.pick(name for name in subject.scans if name in self.task.contrasts))

    def _describe(self, subject: Subject) -> object:
        scans = [(name, content_of(path)) for name, path in self._scans(subject).items()]
        labels = {kind: content_of(path) for kind, path in subject.labels.items()}
        return vars(self.preparation), scans, labels, subject.is_listed

    def _prepare(self, subject: Subject) -> tuple[Tensor, Notes]:
        examination = self.preparation.examine(self._scans(subject), subject)
        image, placement = self.preparation.prepare(examination)
        lesions = torch.zeros(image.shape[1:], dtype=torch.bool)
        if "lesion" in subject.labels:
            labels = examination.placed(read_volume(subject.labels["lesion"]))
            lesions = self.preparation.prepare_mask(labels, placement)
        prepared = torch.cat([image.half(), lesions[None]])
        return prepared, centres_of(prepared.numpy()) | {
            "fingerprints": [scan.fingerprint for scan in examination.scans.values()],
            "stripped": examination.is_stripped or placement.brain_extracted,
            "isotropic": self.preparation.is_thin(placement),  # Only these show the other planes sharply.
            "gap": float(placement.slicing.spacing[0] / self.preparation.pixel),
        }

    def _roles(self, subject: Subject, random: np.random.Generator) -> list[list[bool]]:
        given = self.task.possible_sources(subject.scans)
        if not self.task.sources:
            most = len(given) if self.task.targets else len(given) - 1
            given = list(random.permutation(given)[: 1 + random.binomial(most - 1, 0.5)])
        wanted = {*(self.task.targets or self.task.contrasts)} & {*subject.scans} - {*given}
        return [[name in names for name in self.task.contrasts] for names in (given, wanted)]

    def _place(self, index: int, random: np.random.Generator) -> tuple[float, Window]:
        """A patch's gap between slices, and where it lies."""
        notes, shape = self.store.notes[index], self.crops.shapes[index][1:]
        axes, stride = [0, 1, 2], 1
        if notes["isotropic"] and random.random() < self.variety:
            axes.insert(0, axes.pop(random.integers(1, 3)))
        if notes["isotropic"] and random.random() < self.variety:
            stride = int(random.integers(2, 6))
        centres = notes["lesions" if notes["lesions"] and random.random() < ON_LESIONS else "tissue"]
        centre = np.unravel_index(centres[random.integers(len(centres))], shape)
        directions = 1 - 2 * random.integers(2, size=2)
        neighbours = centre[axes[0]] + stride * directions[0] * (np.arange(self.slices) - self.slices // 2)
        top, left = (
            max(min(centre[axis] - self.size // 2 + shift, shape[axis] - self.size), 0)
            for axis, shift in zip(axes[1:], random.integers(-8, 8, 2), strict=True)
        )
        order, slices = [0, *(1 + axis for axis in axes)], neighbours.clip(0, shape[axes[0]] - 1)
        return stride * notes["gap"], Window(index, order, slices, top, left, directions[1] < 0)


def centres_of(prepared: np.ndarray) -> Notes:
    """Random voxels of the `tissue` that most scans cover, and of the `lesions`, as indices in a flattened volume."""
    covering, random = (prepared[:-1].view(np.int16) > 0).sum(0, dtype=np.uint8), np.random.default_rng(0)
    places = {"tissue": np.flatnonzero(covering == covering.max()), "lesions": np.flatnonzero(prepared[-1] > 0)}
    return {name: random.choice(found, min(CENTRES, len(found))).tolist() for name, found in places.items()}


def _pixel(path: Path, plane: str | None) -> float:
    return float(Slicing.of(read_grid(path), plane).spacing[1:].mean())
