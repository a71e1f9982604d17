"""The slices of measured k-space that an evaluation looks at."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import nibabel as nib
import numpy as np
import torch
from torch import Tensor

from mrsynth.cohorts.splits import split_of
from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import log
from mrsynth.kspace.fourier import centred, fft2c, ifft2c, rss
from mrsynth.kspace.opening import open_raw, raw_files
from mrsynth.kspace.raw import as_image, measured_kspace
from mrsynth.kspace.raw_file import RawFile

SLICES_PER_SCAN = 8
MOST_TESTED_SCANS, MOST_TAUGHT_SCANS = 12, 100
ENOUGH_SLICES = 16
"""From so many slices on, half of the people are held out for training."""


@dataclass(frozen=True)
class MeasuredScan:
    """Some slices of a file's first echo, spread evenly over its inner three fifths."""

    name: str
    file: RawFile
    slices: list[int]

    @classmethod
    def open(cls, path: Path, name: str) -> Self:
        file = open_raw(path)
        count = file.description.slices
        inner = range(count // 5, count - count // 5) if count > SLICES_PER_SCAN else range(count)
        places = np.linspace(0, len(inner) - 1, min(len(inner), SLICES_PER_SCAN)).round().astype(int)
        measured_kspace(file, count // 2)
        slices = [inner[place] for place in places if file.kspace(inner[place]).any()]
        if not slices:
            raise MrsynthError(f"{path} holds only zeros. Give measured k-space.")
        return cls(name + " (made by mrsynth, not measured)" * (file.description.record is not None), file, slices)

    @property
    def person(self) -> str:
        return self.file.description.patient or str(self.file.path)

    def kspace(self, number: int) -> Tensor:
        """The k-space of one of `slices`, without oversampling on either axis."""
        kspace, shape = measured_kspace(self.file, self.slices[number]), self.file.description.shape
        return kspace if kspace.shape[1:] == shape else fft2c(centred(ifft2c(kspace), shape))

    def magnitude(self) -> nib.Nifti1Image:
        """The root sum of squares, as an archive would have kept it."""
        images = [rss(ifft2c(self.kspace(number))) for number in range(len(self.slices))]
        return as_image(torch.stack(images), self.file)


def find_measured(data: Path | None, split: str | None) -> tuple[list[MeasuredScan], list[MeasuredScan]]:
    """The scans to test on, and other people's to train on. Too few scans are all tested."""
    if data is None or not data.exists():
        raise MrsynthError(f"{data} does not exist. Give a file of measured k-space, or a folder of them.")
    root = data
    names = {path: path.relative_to(root) if root.is_dir() else Path(path.name) for path in raw_files(root)}
    splits = {path: split_of(name.parts[0]) if len(name.parts) > 1 else "" for path, name in names.items()}

    def opened(paths: Sequence[Path], most: int) -> list[MeasuredScan]:
        if len(paths) > most:
            log.info("Using %d of %d scans, evenly spread by name.", most, len(paths))
        places = np.linspace(0, len(paths) - 1, min(len(paths), most)).round().astype(int)
        return [MeasuredScan.open(paths[place], names[paths[place]].as_posix()) for place in places]

    training = [path for path in names if splits[path] == "train" != split]
    if training and split is None:
        split = next((name for name in ("test", "val") if name in splits.values()), None)
    if split is None:
        return _halved(opened(list(names), 2 * MOST_TESTED_SCANS))
    if not (chosen := [path for path in names if splits[path] == split]):
        raise MrsynthError(f"No k-space found in the {split} split of {data}. Leave --split out.")
    tested = opened(chosen, MOST_TESTED_SCANS)
    people = {scan.person for scan in tested}
    return tested, [scan for scan in opened(training, MOST_TAUGHT_SCANS) if scan.person not in people]


def _halved(scans: list[MeasuredScan]) -> tuple[list[MeasuredScan], list[MeasuredScan]]:
    people = list(dict.fromkeys(scan.person for scan in scans))
    if sum(len(scan.slices) for scan in scans) < ENOUGH_SLICES:
        return scans, []
    return [s for s in scans if s.person in people[::2]], [s for s in scans if s.person in people[1::2]]
