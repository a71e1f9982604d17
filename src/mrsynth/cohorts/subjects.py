"""The subjects of a data set: their scans by contrast, and their labels."""

import hashlib
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import groupby, takewhile
from pathlib import Path

from ..common.errors import MrsynthError
from ..common.progress import log
from ..io.dicom import IN_PARTS, Series
from ..io.names import OTHER_NAMES, contrast_name, label_kind, magnitude_names, split_name, stem
from .datalists import is_datalist, read_datalist
from .file_names import read_names
from .inventory import Inventory
from .splits import Subject, assign_splits, leaks

BIDS_SESSION = re.compile(r"sub-[a-zA-Z0-9]+(_ses-[a-zA-Z0-9]+)?(?=_)")
FIELD_MAP = re.compile(r"(^|/)fmap/sub-[^/]*$")
LOCALIZER = re.compile(r"(?<![a-z])(locali[sz]er|scout|survey)", re.IGNORECASE)


def find_subjects(data: str | Path | None) -> list[Subject]:
    """A datalist's subjects, or a folder's: files grouped by their folder and name, and DICOM by its study."""
    if is_datalist(data):
        return read_datalist(Path(str(data)))
    if Path(str(data), "dataset.json").is_file() and Path(str(data), "imagesTr").is_dir():
        return read_datalist(Path(str(data), "dataset.json"))
    found = Inventory.of(data)
    subjects = file_subjects(found.root, found.volumes) | dicom_subjects(found.root, found.series)
    _attach_labels(found, subjects)
    for folder, problem in found.unreadable.items():
        name = folder.relative_to(found.root) if folder != found.root else Path(folder.resolve().name)
        subjects[name] = replace(subjects.get(name, Subject(name)), problem=problem)
    if not subjects:
        raise MrsynthError(
            f"No subjects found in {found.root}. Expected files such as SUBJECT/SUBJECT_t1.nii.gz, or DICOM series "
            "in folders such as SUBJECT/T1; labels and mrsynth's own outputs do not count."
        )
    return assign_splits(list(subjects.values()))


def _attach_labels(found: Inventory, subjects: dict[Path, Subject]) -> None:
    """Labels belong to the subject that their name gives, or else to the only one whose scans lie beside them."""
    beside: dict[Path, dict[Path, Subject]] = defaultdict(dict)
    for subject in subjects.values():
        for file in subject.files:
            beside[file.parent][subject.name] = subject
    for path in found.labels:
        plain = re.sub(r"brain[-_]mask$", "brainmask", stem(path), flags=re.IGNORECASE)
        named = subjects.get(subject_and_contrast(found.root, path, *split_name(plain))[0])
        owners = [named] if named else list(beside[path.parent].values())
        # In a flat folder, another prefix is another subject, whose scans may be missing.
        if len(owners) == 1 and (kind := label_kind(stem(path))) and (named or _is_named_after(path.parent, owners[0])):
            owners[0].labels.setdefault(kind, path)


def _is_named_after(folder: Path, subject: Subject) -> bool:
    return subject.name.name == folder.resolve().name


def in_split[Member: Subject](subjects: list[Member], split: str) -> list[Member]:
    """A split's subjects, without anyone who is also in an earlier one."""
    chosen, doubled = [subject for subject in subjects if subject.split == split], leaks(subjects)
    for name in doubled.keys() & {subject.name for subject in chosen}:
        log.warning("%s Leaving it out of %s.", doubled[name], split)
    chosen = [subject for subject in chosen if subject.name not in doubled]
    if split == "train" and not chosen:
        raise MrsynthError("No subjects found for training: the data has a val or test split, but nothing in train.")
    return chosen


def file_subjects(root: Path, paths: list[Path]) -> dict[Path, Subject]:
    subjects: dict[Path, Subject] = {}
    scans = [path for path in paths if not magnitude_names(stem(path)) and not FIELD_MAP.search(path.as_posix())]
    named = dict(
        item for _, files in groupby(scans, lambda path: path.parent) for item in read_names(list(files)).items()
    )
    for path, reading in _without_localizers(named).items():
        name, contrast = subject_and_contrast(root, path, *reading)
        subject = subjects.setdefault(name, Subject(name))
        if contrast in subject.scans and BIDS_SESSION.match(path.name):
            log.info("Leaving out %s: %s is the %s of that session.", path, subject.scans[contrast].name, contrast)
        else:
            subject.add(contrast, path)
    return subjects


def _without_localizers(named: dict[Path, tuple[str, str]]) -> dict[Path, tuple[str, str]]:
    """A word such as scout is part of a subject's name if its folder has it too, or if several contrasts share it."""
    contrasts: dict[tuple[Path, str], set[str]] = defaultdict(set)
    for path, (prefix, contrast) in named.items():
        contrasts[path.parent, prefix] |= {contrast} & OTHER_NAMES.keys()
    kept = {}
    for path, (prefix, contrast) in named.items():
        is_subject = LOCALIZER.search(prefix) and (
            prefix == path.parent.name or len(contrasts[path.parent, prefix]) > 1
        )
        if is_subject or not LOCALIZER.search(path.name):
            kept[path] = prefix, contrast
        else:
            log.info("Leaving out %s, which is named as a localizer.", path)
    return kept


def subject_and_contrast(root: Path, path: Path, prefix: str, contrast: str) -> tuple[Path, str]:
    """A file's subject is its folder and the `prefix` of its name. The folder may name the contrast instead."""
    if contrast not in OTHER_NAMES and contrast_name(path.parent.name) in OTHER_NAMES:
        prefix, contrast = stem(path), contrast_name(path.parent.name)  # The path is like T2/SUBJECT.nii.gz.
    # A folder named after the contrast, such as IXI-T2, does not tell subjects apart.
    parts = [part for part in path.relative_to(root).parent.parts if split_name(part)[1] != contrast]
    if session := BIDS_SESSION.match(path.name):
        prefix, parts = session[0], list(takewhile(lambda part: not part.startswith("sub-"), parts))
    if prefix and parts[-1:] != [prefix]:
        parts.append(prefix)
    return Path(*parts or [root.resolve().name]), contrast


def dicom_subjects(root: Path, found: list[Series]) -> dict[Path, Subject]:
    """One subject for each study, named after the folder that holds all of it."""
    studies: dict[tuple[str, str], list[Series]] = {}
    for series in found:
        studies.setdefault((series.person, series.study), []).append(series)
    folders = {key: _common_folder(root, members) for key, members in studies.items()}
    uses, subjects = Counter(folders.values()), {}
    for key, members in studies.items():
        name = folders[key]
        if uses[name] > 1:
            name /= "study-" + hashlib.sha256(repr(key).encode()).hexdigest()[:8]
        subject = Subject(name if name.parts else Path(root.resolve().name), person=key[0])
        for series in sorted(members, key=lambda series: series.derived):
            is_reformat = series.derived and series.contrast in subject.scans
            if series.part == "magnitude" and series.contrast and not is_reformat:
                subject.add(series.contrast, series.path)
                if series.problem.startswith(IN_PARTS):  # Reading one of its folders alone would not show that.
                    subject = replace(subject, problem=f"{series.path} {series.problem}.")
        if subject.scans:
            subjects[subject.name] = subject
    return subjects


def _common_folder(root: Path, members: list[Series]) -> Path:
    folder = Path(os.path.commonpath([series.path.parent.relative_to(root) for series in members]))
    return folder.parent if contrast_name(folder.name) in OTHER_NAMES else folder
