"""The subject and contrast of each file in a folder, from names as people write them, such as "AX T1 post 5"."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..io.names import AGENT_NAMES, OTHER_NAMES, contrast_in, contrast_name, names_agent, split_name, stem

_WORD = re.compile(r"\+c\b|[^\W_]+", re.IGNORECASE)
_TECHNIQUE = re.compile(
    r"ax(ial)?|tra(ns)?|sag(ittal)?|cor(onal)?|[23]d|[tf]?se|f?spgr|[tf]fe|tirm?|space|spc|cube|iso|fs|fatsat|"
    r"dark|fluid|brain|bet|ss|(skull)?stripped|reg(istered)?|n4|corrected|resampled|uni"
)
"""Words that say how a scan was acquired or processed, and nothing of its subject or contrast."""
_AGENT = re.compile(rf"ce|{AGENT_NAMES}|km|contrast|post|pre|native?")
_VISIT = ("pre", "post")
"""These mean contrast agent beside a T1, unless other contrasts have them too, as the visits of a treatment do."""
_AGENT_KEYS = ("ContrastBolusAgent", "ContrastBolusIngredient")


@dataclass(frozen=True)
class Reading:
    """`prefix` comes before the words that describe the scan, and `rest` is what follows them."""

    prefix: str
    contrast: str
    rest: str = ""


def read_names(paths: Sequence[Path]) -> dict[Path, tuple[str, str]]:
    """For files of one folder, what each name says of its subject, and its contrast."""
    names = {path: stem(path) for path in paths}
    visits = {
        prefix
        for prefix, contrast in map(split_name, names.values())
        if split_name(prefix)[1] in _VISIT and contrast in OTHER_NAMES and contrast not in ("t1", "t1ce")
    }
    readings = {path: _reading(name) for path, name in names.items()}
    subjects = visits | {reading.prefix for reading in readings.values() if reading.contrast in OTHER_NAMES}
    groups: dict[str, dict[Path, Reading]] = defaultdict(dict)
    for path, reading in readings.items():
        if (plain := Reading(*split_name(names[path]))).prefix in subjects - {reading.prefix}:
            reading = plain
        if reading.contrast == "t1" and _had_agent(path) and not re.search(r"pre|nativ", names[path], re.IGNORECASE):
            reading = replace(reading, contrast="t1ce")
        groups[reading.prefix][path] = reading
    return {path: found for group in groups.values() for path, found in _settled(group).items()}


def _reading(name: str) -> Reading:
    """The last contrast in a name, with the words around it that describe the scan."""
    found = list(_WORD.finditer(name))
    words = [word[0].lower() for word in found]
    places = [index for index, word in enumerate(words) if contrast_name(word) in OTHER_NAMES]
    if name.startswith("sub-") or not places:
        return Reading(*split_name(name))
    first = last = places[-1]
    while first and (_describes(words[first - 1]) or _is_one_contrast(words[first - 1], words[places[-1]])):
        first -= 1
    while last + 1 < len(words) and (_describes(words[last + 1]) or words[last + 1] in ("c", "+c")):
        last += 1
    rest = name[found[last].end() :].strip("-_. ")
    contrasts = contrast_in(name[found[first].start() :])
    is_own_contrast = rest[:1].isdigit() and not (_describes(words[-1]) or re.fullmatch(r"e?\d+[a-z]?", words[-1]))
    if len(contrasts) != 1 or is_own_contrast:  # As in PD_017_dwi, the last word is a contrast of the user's own.
        return Reading(*split_name(name))
    return Reading(name[: found[first].start()].rstrip("-_. "), contrasts.pop(), rest)


def _describes(word: str) -> bool:
    return bool(_TECHNIQUE.fullmatch(word) or _AGENT.fullmatch(word))


def _is_one_contrast(earlier: str, later: str) -> bool:
    """Whether two words name one contrast together, as "T2 FLAIR" and "T1 MPRAGE" do."""
    return contrast_name(earlier) in OTHER_NAMES and len(contrast_in(f"{earlier} {later}")) == 1


def _settled(group: dict[Path, Reading]) -> dict[Path, tuple[str, str]]:
    """What follows a contrast describes its series, as in t2_tse_5; or is its subject, as in T1_001 beside T2_001."""
    contrasts: dict[str, set[str]] = defaultdict(set)
    for reading in group.values():
        contrasts[reading.rest].add(reading.contrast)
    kinds = {reading.contrast for reading in group.values()}
    is_shared = len(kinds) == 1 or any(len(found) > 1 for found in contrasts.values())
    are_subjects = len(kinds) < len(group) and is_shared and "" not in contrasts
    return {
        path: ("_".join(filter(None, [reading.prefix, reading.rest * are_subjects])), reading.contrast)
        for path, reading in group.items()
    }


def _had_agent(path: Path) -> bool:
    """Whether the sidecar that a converter wrote beside the file names a contrast agent."""
    with suppress(OSError, ValueError, AttributeError):
        sidecar = json.loads(path.with_name(f"{stem(path)}.json").read_bytes())
        return any(names_agent(sidecar.get(key)) for key in _AGENT_KEYS)
    return False
