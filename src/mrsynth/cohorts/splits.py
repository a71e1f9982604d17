"""A subject, the person whom it shows, and the split that keeps all of that person on one side."""

import hashlib
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from ..common.errors import MrsynthError
from ..io.names import split_name

Split = Literal["train", "val", "test"]
SPLITS = get_args(Split)
PERSON = re.compile(r"sub-[a-zA-Z0-9]+|BraTS-[A-Z]+-\d+|IXI\d+")
"""Labels that stay the same over a person's visits."""
COHORT = 20
"""Folders that hold more examinations than this, on average, are cohorts such as HGG and LGG rather than people."""


@dataclass(frozen=True)
class Subject:
    """Scans that show the same anatomy, by contrast. `name` is a relative path, unique in its data set.

    `labels` may hold "lesion" and "brain". `doubles` lists the further scans of a contrast that has several. `cohort`
    is what a datalist calls the subject's site or study, and `is_listed` says that a datalist named its scans.
    `is_split_drawn` says that the data gave no splits.
    """

    name: Path
    scans: dict[str, Path] = field(default_factory=dict)
    person: str = ""
    split: str = "train"
    labels: dict[str, Path] = field(default_factory=dict)
    doubles: dict[str, list[Path]] = field(default_factory=dict)
    problem: str = ""
    cohort: str = ""
    is_listed: bool = False
    is_split_drawn: bool = False

    @property
    def files(self) -> list[Path]:
        return [*self.scans.values(), *(path for paths in self.doubles.values() for path in paths)]

    def add(self, contrast: str, path: Path) -> None:
        if self.scans.setdefault(contrast, path) != path:
            self.doubles.setdefault(contrast, []).append(path)

    def pick(self, contrasts: Iterable[str]) -> dict[str, Path]:
        """These scans, if there is no doubt about which they are."""
        if self.problem:
            raise MrsynthError(self.problem)
        chosen = {name: self.scans[name] for name in contrasts}
        for name in chosen.keys() & self.doubles.keys():
            candidates = " and ".join(map(str, [chosen[name], *self.doubles[name]]))
            raise MrsynthError(f"{candidates} could each be the {name}. Keep one, or choose in a datalist.")
        return chosen


def split_of(folder: str) -> str:
    """The split that a folder's name ends in, as `train` and `multicoil_train` do; or nothing."""
    word = split_name(folder)[1]
    return word if word in SPLITS else ""


def assign_splits[Member: Subject](subjects: list[Member], given: list[str] | None = None) -> list[Member]:
    """Follow the `given` splits, or else split folders. Without any, hold out a tenth of the people twice, by name."""
    splits = [split_of(subject.name.parts[0]) for subject in subjects] if given is None else given
    people = _people([subject.name for subject in subjects], depth=1 + (given is None and any(splits)))
    people = [subject.person or person for subject, person in zip(subjects, people, strict=True)]
    if is_drawn := not any(splits):
        shuffled = sorted(set(people), key=lambda person: hashlib.sha256(os.fsencode(person)).digest())
        tenth = len(shuffled) // 10
        held_out = dict(zip(shuffled, ["val"] * tenth + ["test"] * tenth, strict=False))
        splits = [held_out.get(person, "train") for person in people]
    return [
        replace(subject, person=person, split=split, is_split_drawn=is_drawn)
        for subject, person, split in zip(subjects, people, splits, strict=True)
    ]


def leaks(subjects: Iterable[Subject]) -> dict[Path, str]:
    """The held-out subjects whose person or file is also in an earlier split, which only given splits can cause."""
    first: dict[object, Subject] = {}
    found = {}
    for subject in sorted((s for s in subjects if s.split), key=lambda subject: SPLITS.index(subject.split)):
        for mark in (subject.person, *(path.resolve() for path in subject.files)):
            if (other := first.setdefault(mark, subject)).split != subject.split:
                found[subject.name] = (
                    f"{subject.name} in {subject.split} is the same person as {other.name} in {other.split}."
                )
    return found


def held_out[Member: Subject](
    subjects: list[Member], split: str | None, was_trained_on: Callable[[Member], bool] = lambda _: False
) -> tuple[str | None, list[Member]]:
    """A split with its subjects. The default is `test`, or everyone where there is none.

    A drawn `test`, or else `val`, counts only for a model that trained on this data, as its first subjects show.
    """
    train, val, test = ([subject for subject in subjects if subject.split == name] for name in SPLITS)
    if split is None and test and not test[0].is_split_drawn:
        split = "test"
    elif split is None and (test or val) and any(map(was_trained_on, train[:3])):
        split = "test" if test else "val"
    if not (chosen := [subject for subject in subjects if split in (None, subject.split)]):
        raise MrsynthError(f"No subjects found in the {split} split. Leave --split out.")
    return split, chosen


def _people(names: list[Path], depth: int) -> list[str]:
    """Sessions and runs of one person share a label, or else the first folder that is not a whole cohort."""
    labels = [PERSON.search(str(name)) for name in names]
    people = [label[0] if label else str(Path(*name.parts[:depth])) for name, label in zip(names, labels, strict=True)]
    are_cohorts = len(set(people)) == 1 or len(people) > COHORT * len(set(people))
    return _people(names, depth + 1) if are_cohorts and any(len(name.parts) > depth for name in names) else people
