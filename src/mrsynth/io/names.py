"""What a file's name says about its content."""

import re
from pathlib import Path

VOLUME_SUFFIX = re.compile(r"\.(nii|nii\.gz|mgz|mgh|mha|mhd|nrrd|nhdr|hdr)$", re.IGNORECASE)
SYNTHETIC = "mrsynth synthetic"
"""How the description in the header of every output begins."""
LESION_LABELS = frozenset({"seg", "segm", "segmentation", "label", "labels", "lesion", "lesions"})
LABELS = LESION_LABELS | {"dseg", "probseg", "mask", "brainmask", "defacemask"}
OTHER_NAMES = {
    "t1": ("t1w", "t1n", "t1pre", "mprage", "3dt1", "unit1"),
    "t1ce": ("t1c", "ct1", "cet1", "t1wce", "t1gd", "t1post", "t1gad", "t1km"),
    "t2": ("t2w",),
    "flair": ("t2f", "t2flair", "3dflair"),
    "pd": ("pdw",),
    "mra": ("angio", "tof"),
    "ct": (),
}
"""Spellings that mean the same contrast. A name that is not here stands for itself."""

_TWO_WORD_CONTRAST = re.compile(
    r"(?<![a-z0-9])(t1w?[-_](?:ce|c|gd|gad|km|pre|post)|t2w?[-_]flair|t2w?[-_ ]star)$", re.IGNORECASE
)
_NO_ANATOMY = re.compile(r"\b(map|mip|sub|subtraction|loc|locali[sz]er|scout|survey)\b")
_T2_STAR = re.compile(r"\*|\b(star|hemo|swi|gre\b|fl2d|ffe)")
AGENT_NAMES = (
    "gd|gado?|gadolinium|gadobutrol|gadoterate|gad[ao]vist|dotarem|clariscan|magnevist|omniscan|(multi|pro)hance"
)
_AGENT = re.compile(rf"\b(c|ce|{AGENT_NAMES}|km|contrast|post(?!\W?op))\b")
_NO_AGENT = re.compile(r"\b(pre|no|non|wo|w/o|without|ohne|sans|nativ|native)\b|\bc-(\s|$)|\s-c\b")
_LAST_WORD = re.compile(r"[^-_. ]*$")


def stem(path: Path) -> str:
    return VOLUME_SUFFIX.sub("", path.name)


def contrast_name(name: object) -> str:
    """The one spelling of a contrast: T1POST and t1c are t1ce."""
    plain = re.sub(r"[\W_]", "", re.sub(r"(?<=t[12])w(?=[-_])", "", str(name).lower()))
    return next((usual for usual, others in OTHER_NAMES.items() if plain in others), plain)


def split_name(name: str) -> tuple[str, str]:
    """Split a stem into what comes before its last word, and that word as a contrast."""
    word = _TWO_WORD_CONTRAST.search(name) or _LAST_WORD.search(name)
    assert word is not None
    prefix, contrast = name[: word.start()].rstrip("-_. "), contrast_name(word[0])
    enhanced = re.search(r"_ce-(?!(none|no|pre|native?)(_|$))", prefix)  # BIDS names the contrast agent
    return re.sub(r"_ce-[a-zA-Z0-9]+", "", prefix), contrast + "ce" if enhanced and contrast != "mra" else contrast


def contrast_in(description: str, has_agent: bool = False) -> set[str]:
    """The contrasts that a scanner's free text names anywhere, as in "AX T1 SE +C" and "t2_tirm_tra_dark-fluid"."""
    text = description.lower().replace("_", " ")
    found = {contrast_name(word) for word in re.split(r"\W+", text)} & set(OTHER_NAMES)
    if _NO_ANATOMY.search(text):
        return set()
    if re.search(r"dark.?fluid|da-fl", text) or "flair" in found:
        found = found - {"flair"} if found & {"t1", "t1ce"} else found - {"t2"} | {"flair"}
    if _T2_STAR.search(text):
        found.discard("t2")
    if "t1" in found and (has_agent or "t1ce" in found or _AGENT.search(text)) and not _NO_AGENT.search(text):
        return found - {"t1"} | {"t1ce"}
    return found


def names_agent(value: object) -> bool:
    """Whether a header's field for the contrast agent says that one was given."""
    return str(value or "no").lower() not in ("no", "none", "n/a")


def label_kind(name: str) -> str:
    """Whether a stem names "lesion" labels, a "brain" mask, or neither."""
    if re.search(r"brain[-_]?mask$", name, re.IGNORECASE):
        return "brain"
    return "lesion" if split_name(name)[1] in LESION_LABELS else ""


def magnitude_names(name: str) -> list[str]:
    """If this stem is a phase image's, the stems that its magnitude may have."""
    if "part-phase" in name:
        return [name.replace("part-phase", "part-mag")]
    prefix, word = split_name(name)
    if word not in ("ph", "phase"):
        return []
    start = name[: -len(word)]
    return [start + "mag", start + "magnitude", prefix]
