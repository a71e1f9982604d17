"""Finding the subjects of a data folder, and the split that each belongs to."""

import hashlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from .errors import MrsynthError
from .names import LABELS, OTHER_NAMES, VOLUME_SUFFIX, contrast_name, magnitude_names, split_name, stem
from .progress import log
from .volumes import is_synthetic

SPLITS = ("train", "val", "test")
BIDS_SESSION = re.compile(r"sub-[a-zA-Z0-9]+(_ses-[a-zA-Z0-9]+)?(?=_)")
COHORT = 20
"""Folders that hold more examinations than this, on average, are cohorts such as HGG and LGG rather than people."""


@dataclass(frozen=True)
class Subject:
    """Scans that show the same anatomy, by contrast. `name` is a relative path, unique in its data folder."""

    name: Path
    scans: dict[str, Path] = field(default_factory=dict)
    person: str = ""
    split: str = "train"


Member = TypeVar("Member", bound=Subject)


def data_folder(data: str | Path | None) -> Path:
    if data is None:
        raise MrsynthError("No input was given. Pass --dataset_dir with a folder of subjects.")
    if not Path(str(data)).is_dir():
        raise MrsynthError(f"{data} is not a folder. Give a folder of subjects.")
    return Path(str(data))


def is_acquired(path: Path) -> bool:
    """Whether a file is a volume, and neither a label nor our own output."""
    return bool(VOLUME_SUFFIX.search(path.name)) and split_name(stem(path))[1] not in LABELS and not is_synthetic(path)


def acquired_volumes(data: str | Path | None) -> tuple[Path, list[Path]]:
    """The data folder and every acquired volume below it."""
    root = data_folder(data)
    paths = list(filter(is_acquired, visible_files(root)))
    if not paths:
        raise MrsynthError(
            f"No subjects found in {root}. Expected NIfTI files such as SUBJECT/SUBJECT_t1.nii.gz; "
            "labels and mrsynth's own outputs do not count."
        )
    return root, paths


def find_subjects(data: str | Path | None) -> list[Subject]:
    """Group volumes by folder and by the start of their name; its last word is the contrast."""
    root, paths = acquired_volumes(data)
    subjects: dict[Path, Subject] = {}
    for path in paths:
        if magnitude_names(stem(path)):
            continue
        name, contrast = _subject_and_contrast(root, path)
        first = subjects.setdefault(name, Subject(name)).scans.setdefault(contrast, path)
        if first != path:
            if not BIDS_SESSION.match(path.name):
                raise MrsynthError(f"{first} and {path} are both the {contrast} of one subject. Keep one.")
            log.warning("Leaving out %s: %s is the %s of that session.", path, first.name, contrast)
    return assign_splits(list(subjects.values()))


def _subject_and_contrast(root: Path, path: Path) -> tuple[Path, str]:
    prefix, contrast = split_name(stem(path))
    if contrast not in OTHER_NAMES and contrast_name(path.parent.name) in OTHER_NAMES:
        prefix, contrast = stem(path), contrast_name(path.parent.name)  # as in T2/SUBJECT.nii.gz
    # A folder named after the contrast, such as IXI-T2, does not tell subjects apart.
    parts = [part for part in path.relative_to(root).parent.parts if split_name(part)[1] != contrast]
    if session := BIDS_SESSION.match(path.name):
        prefix, parts = session[0], list(takewhile(lambda part: not part.startswith("sub-"), parts))
    if prefix and parts[-1:] != [prefix]:
        parts.append(prefix)
    return Path(*parts or [root.resolve().name]), contrast


def split_of(folder: str) -> str:
    """The split that a folder's name ends in, as `train` and `multicoil_train` do; or nothing."""
    word = split_name(folder)[1]
    return word if word in SPLITS else ""


def assign_splits(subjects: list[Member]) -> list[Member]:
    """Follow `train`, `val` and `test` folders. Without them, hold out a tenth of the people twice, by their names."""
    folders = [split_of(subject.name.parts[0]) for subject in subjects]
    people = _people([subject.name for subject in subjects], depth=1 + any(folders))
    people = [subject.person or person for subject, person in zip(subjects, people, strict=True)]
    if any(folders):
        splits = folders
    else:
        shuffled = sorted(set(people), key=lambda person: hashlib.sha256(os.fsencode(person)).digest())
        tenth = len(shuffled) // 10
        held_out = dict(zip(shuffled, ["val"] * tenth + ["test"] * tenth, strict=False))
        splits = [held_out.get(person, "train") for person in people]
    return [replace(s, person=person, split=split) for s, person, split in zip(subjects, people, splits, strict=True)]


def in_split(subjects: list[Member], split: str) -> list[Member]:
    chosen = [subject for subject in subjects if subject.split == split]
    if split == "train" and not chosen:
        raise MrsynthError("No subjects found for training: the data has a val or test folder, but nothing in train.")
    return chosen


def _people(names: list[Path], depth: int) -> list[str]:
    """Sessions and runs of one person share a BIDS label, or else the first folder that is not a whole cohort."""
    labels = [re.search(r"sub-[a-zA-Z0-9]+", str(name)) for name in names]
    people = [label[0] if label else str(Path(*name.parts[:depth])) for name, label in zip(names, labels, strict=True)]
    are_cohorts = len(set(people)) == 1 or len(people) > COHORT * len(set(people))
    return _people(names, depth + 1) if are_cohorts and any(len(name.parts) > depth for name in names) else people


def visible_files(root: Path) -> Iterator[Path]:
    for folder, folders, files in os.walk(root, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "derivatives")
        yield from (Path(folder, name) for name in sorted(files) if not name.startswith("."))
