"""Datalists: MONAI's JSON, and tables with a row for each subject. Paths are relative to the list."""

import csv
import io
import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..common.errors import MrsynthError
from ..common.progress import log
from ..io.names import LABELS, LESION_LABELS, OTHER_NAMES, VOLUME_SUFFIX, contrast_in, contrast_name, split_name, stem
from ..io.volumes import is_synthetic
from .splits import Subject, assign_splits

Entry = dict[str, Any]
SPLIT_NAMES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
SPLIT_NAMES |= {"val": "val", "valid": "val", "validation": "val"}
NAME_KEYS = ("subject", "subjectid", "participantid", "patient", "patientid", "case", "caseid", "id", "name")
SCAN_KEYS = {*OTHER_NAMES, "image", "magnitude", "phase"}
BY_SCAN = {"modality", "contrast", "sequence"}
FILE_KEYS = ("path", "file", "filename", "filepath", "image")
ABSENT = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null"}
DOUBT = "?"
"""The check puts this before a path that the user must confirm, move or delete."""


def is_datalist(data: object) -> bool:
    return Path(str(data)).suffix.lower() in (".json", ".csv", ".tsv") and not Path(str(data)).is_dir()


def read_datalist(path: Path) -> list[Subject]:
    try:
        text = path.read_text(encoding="utf-8-sig")
        entries, channels = (
            _json_entries(text, path.parent) if path.suffix.lower() == ".json" else (_table_entries(text), [])
        )
        subjects = subjects_of(entries, path.parent, channels)
    except UnicodeError as error:
        raise MrsynthError(f"{path} is not UTF-8 text. Save it as that, such as with Excel's CSV UTF-8.") from error
    except (ValueError, csv.Error) as error:
        raise MrsynthError(f"{path} is not a usable datalist: {error}.") from error
    if not subjects:
        raise MrsynthError(f"No subjects found in {path}. Give each entry its scans by contrast, such as t1 and t2.")
    return subjects


def subjects_of(entries: list[Entry], folder: Path, channels: list[str]) -> list[Subject]:
    """`channels` names the volumes of `image` in turn, as the Decathlon's `modality` does."""
    subjects, splits, visits = [], [], Counter[str]()
    entries = [{_column(k): v for k, v in entry.items() if str(v).strip().lower() not in ABSENT} for entry in entries]
    split_key = _split_column(entries)
    for entry in entries:
        files = [(key, path) for key, path in _files(entry, folder, channels) if _is_acquired(path)]
        if not (scans := sorted((key, path) for key, path in files if key not in LABELS)):
            continue
        person = next((str(entry[key]).strip() for key in NAME_KEYS if key in entry), "")
        name = re.sub(r"[/\\]|^\.", "_", person or _name_of(scans[0][1]))
        visits[name] += 1
        name = name if visits[name] == 1 else f"{name}_visit-{visits[name]}"
        cohort, person = str(entry.get("cohort", entry.get("site", ""))).strip(), str(entry.get("person", person))
        subject = Subject(Path(name), person=person, cohort=cohort, is_listed=True, problem=_doubt_in(entry))
        for contrast, path in files:
            if contrast in (*LESION_LABELS, "brainmask"):
                subject.labels["brain" if contrast == "brainmask" else "lesion"] = path
            elif contrast not in LABELS:
                subject.add(contrast, path)
        split = str(entry.get(split_key, "")).strip().lower()
        if split and split not in SPLIT_NAMES:
            raise ValueError(f"the split of {name} is {split!r}. Write train, val or test")
        subjects.append(subject)
        splits.append(SPLIT_NAMES.get(split, ""))
    if any(splits) and not all(splits):
        raise ValueError(f"the split of {subjects[splits.index('')].name} is blank. Write train, val or test")
    return assign_splits(subjects, splits) if subjects else []


def _doubt_in(entry: Entry) -> str:
    for key, value in entry.items():
        if key in SCAN_KEYS and str(value).strip().startswith(DOUBT):
            return (
                f"The datalist still doubts its {key}, {value}. Remove the {DOUBT} to confirm it, or change the cell."
            )
    return ""


def _split_column(entries: list[Entry]) -> str:
    """The one called split; or else one, under any name, that names two splits or nothing but splits."""
    values: dict[str, set[str]] = defaultdict(set)
    for entry in entries:
        for key, value in entry.items():
            values[key].add(str(value).strip().lower())
    splits = {key: found & SPLIT_NAMES.keys() for key, found in values.items() if key not in NAME_KEYS}
    named = (key for key, found in splits.items() if len(found) > 1 or found == values[key])
    return "split" if "split" in values else next(named, "split")


def _is_acquired(path: Path) -> bool:
    if VOLUME_SUFFIX.search(path.name) and is_synthetic(path):
        log.warning("Leaving out %s, which mrsynth made.", path)
        return False
    return True


def _column(key: str) -> str:
    """The name that a column stands for: T1_path means t1."""
    return contrast_name(re.sub(r"(?<=.)[-_ ](path|file|filename|image)$", "", key.strip(), flags=re.IGNORECASE))


def _files(entry: Entry, folder: Path, channels: list[str]) -> Iterator[tuple[str, Path]]:
    """Each file with its contrast: its key, or under `image` and `label` the last word of its name."""
    for key, value in entry.items():
        texts = [text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str)]
        paths = [folder / Path(text.strip().removeprefix(DOUBT).replace("\\", "/")).expanduser() for text in texts]
        if key == "image" and len(channels) > 1 and len(paths) == 1:
            paths = [paths[0] / str(index) for index in range(len(channels))]
        if key == "image" and len(paths) == len(channels):
            yield from zip(channels, paths, strict=True)
            continue
        for path in paths:
            word = split_name(stem(path))[1]
            if key == "image" or (key == "label" and word in OTHER_NAMES):
                yield word, path
            elif key in SCAN_KEYS or (key not in NAME_KEYS and VOLUME_SUFFIX.search(path.name)):
                yield key, path


def _name_of(path: Path) -> str:
    if VOLUME_SUFFIX.search(path.parent.name):
        return stem(path.parent)
    prefix, word = split_name(stem(path))
    if word in SCAN_KEYS:
        return prefix or path.parent.resolve().name
    return stem(path) if contrast_name(path.parent.name) in SCAN_KEYS else f"{path.parent.resolve().name}_{stem(path)}"


def _json_entries(text: str, folder: Path) -> tuple[list[Entry], list[str]]:
    content = json.loads(text)
    sections = content if isinstance(content, dict) else {"": content}
    entries = [
        {"split": key} | (item if isinstance(item, dict) else {"image": item})
        for key, items in sections.items()
        if key.lower() in ("", *SPLIT_NAMES) and isinstance(items, list)
        for item in items
    ]
    named = sections.get("modality") or sections.get("channel_names")
    channels = [contrast_name(name) for name in named.values()] if isinstance(named, dict) else []
    return entries or list(_nnunet_entries(folder, channels)), channels


def _nnunet_entries(folder: Path, channels: list[str]) -> Iterator[Entry]:
    """nnU-Net lists no cases. Its files are named CASE_0000 and so on, by their channel."""
    for images, split in (("imagesTr", "train"), ("imagesTs", "test")):
        cases: dict[str, Entry] = defaultdict(dict)
        for path in sorted((folder / images).glob("[!.]*")):
            case, _, number = stem(path).rpartition("_")
            if VOLUME_SUFFIX.search(path.name) and number.isdecimal() and int(number) < len(channels):
                cases[case][channels[int(number)]] = f"{images}/{path.name}"
                labels = f"{images.replace('images', 'labels')}/{case}{path.name.removeprefix(stem(path))}"
                cases[case] |= {"seg": labels} if (folder / labels).is_file() else {}
        given = {"split": split} if any((folder / "imagesTs").glob("[!.]*")) else {}
        yield from ({"subject": case} | given | scans for case, scans in cases.items())


def _table_entries(text: str) -> list[Entry]:
    """The header is the first line that has a cell naming a contrast, and it shows the delimiter."""
    lines = text.splitlines(keepends=True)
    cells = ({_column(cell) for cell in re.split("[,;\t|]", line)} for line in lines)
    start = next((number for number, names in enumerate(cells) if names & (SCAN_KEYS | BY_SCAN)), 0)
    delimiter = max(",;\t|", key="".join(lines[start : start + 1]).count)
    rows = csv.reader(io.StringIO("".join(lines[start:])), delimiter=delimiter, skipinitialspace=True, strict=True)
    header, entries = [_column(cell) for cell in next(rows, [])], []
    if doubles := [name for name, count in Counter(header).items() if name and count > 1]:
        raise ValueError(f"two columns are named {doubles[0]}. Keep one")
    for row in rows:
        if any(map(str.strip, row[len(header) :])):
            raise ValueError(f"line {start + rows.line_num} has more cells than the header. Quote paths with commas")
        if list(map(_column, row)) != header:
            entries.append({key: cell for key, cell in zip(header, row, strict=False) if key})
    return _by_subject(entries) if BY_SCAN & set(header) and not (SCAN_KEYS - {"image"}) & set(header) else entries


def _by_subject(rows: list[Entry]) -> list[Entry]:
    """Join the rows of a table that has one for each scan, with its subject, contrast, file and perhaps session."""
    subjects: dict[tuple[str, ...], Entry] = {}
    for row in (row for row in rows if any(map(str.strip, row.values()))):
        kinds = (sorted(BY_SCAN), NAME_KEYS, FILE_KEYS)
        contrast, name, file = (next((row[key] for key in keys if row.get(key)), None) for keys in kinds)
        if not (contrast and name and file):
            raise ValueError("it has a row for each scan, so each row needs a subject, a contrast and a path")
        others = {key: cell for key, cell in row.items() if key not in (*BY_SCAN, *FILE_KEYS)}
        entry = subjects.setdefault((name, *(row.get(key, "") for key in ("session", "visit", "date"))), others)
        named = contrast_in(contrast)
        entry.setdefault(named.pop() if len(named) == 1 else contrast_name(contrast), []).append(file)
    return list(subjects.values())
