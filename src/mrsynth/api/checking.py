"""Every problem of a data set, found by reading it as training would."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from contrastive_synthesis.scripts.tasks import Contrasts
from phase_bicyclegan.scripts.pairs import Pair, folder_pairs, listed_pairs
from phase_bicyclegan.scripts.preparation import MagnitudeScan

from ..cohorts.datalists import DOUBT, is_datalist
from ..cohorts.examination import Examination
from ..cohorts.inventory import Inventory
from ..cohorts.splits import Subject, leaks
from ..cohorts.subjects import find_subjects
from ..common.errors import MrsynthError
from ..common.progress import progress_bar
from ..common.settings import Location, Settings
from ..evaluation.tables import write_csv
from ..io.names import OTHER_NAMES
from ..io.volumes import Grid, read_grid, read_volume


@dataclass(frozen=True, kw_only=True)
class CheckSettings(Settings):
    configs = ("train",)

    data: Location
    hounsfield: Contrasts
    force: bool
    register: bool
    overwrite: bool


@dataclass
class Finding:
    """`grids` gives each contrast's grid and file. `notes` say what mrsynth will mend by itself."""

    subject: str
    split: str
    grids: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    fingerprints: list[str] = field(default_factory=list, repr=False)
    member: Subject | None = field(default=None, repr=False)


def check_data(settings: CheckSettings) -> list[Finding]:
    data = settings.data
    subjects, pairs, unnamed = _members(data)
    findings = []
    for members in (subjects, pairs):
        doubled, owners = leaks(members), dict[str, Finding]()
        with progress_bar() as bar:
            for member in bar.track(members, description="Checking"):
                finding = _pair(member, settings.force) if isinstance(member, Pair) else _subject(member, settings)
                finding.member = member
                if member.name in doubled:
                    finding.problems.append(f"{doubled[member.name]} Put both in one split.")
                copied = (owners.setdefault(mark, finding) for mark in finding.fingerprints)
                for owner in {other.subject: other for other in copied if other.split != finding.split}.values():
                    finding.problems.append(
                        f"It shares a scan with {owner.subject} in {owner.split}. Keep one of them."
                    )
                findings.append(finding)
    if not pairs and not any(len(s.scans) > 1 or s.scans.keys() & OTHER_NAMES.keys() for s in subjects):
        remedy = "No file's name ends in a known contrast, and no subject has two. Rename them, or use a datalist."
        findings.append(Finding(str(data), "", problems=[remedy]))
    elif not pairs:
        for finding in findings:
            if len(finding.grids) == 1 and not finding.grids.keys() & OTHER_NAMES.keys():
                finding.problems.append("Its only scan has no known contrast. Rename it, or use a datalist.")
    return findings + unnamed


def write_datalist(findings: Sequence[Finding], path: Path) -> None:
    """What was understood, for the user to correct. A scan that a problem names is marked as doubtful."""
    rows, people = [], dict[str, int]()
    for finding in findings:
        row: dict[str, object] = {"subject": finding.subject}
        if member := finding.member:
            row |= {"person": f"person-{people.setdefault(member.person, len(people) + 1)}", "cohort": member.cohort}
            row["split"] = "" if member.is_split_drawn else member.split
            labels = {"seg" if kind == "lesion" else "brainmask": file for kind, file in member.labels.items()}
            for name, file in (member.scans | labels).items():
                is_doubtful = any(str(file) in problem for problem in finding.problems)
                row[name] = DOUBT * is_doubtful + f"./{Path(os.path.relpath(file, path.parent)).as_posix()}"
        rows.append(row)
    remarks = ({"problems": " ".join(found.problems), "notes": " ".join(found.notes)} for found in findings)
    columns = dict.fromkeys((name for row in rows for name in row), "")
    write_csv(path, [columns | row | remark for row, remark in zip(rows, remarks, strict=True)])


def _members(data: Path) -> tuple[list[Subject], list[Pair], list[Finding]]:
    """The subjects for contrast synthesis, the pairs for phase, and DICOM series that are neither."""
    found = None if is_datalist(data) else Inventory.of(data)
    try:
        subjects = find_subjects(data)
    except MrsynthError:
        if not found or not (found.series or found.raw or found.volumes):
            raise
        subjects = []
    pairs = folder_pairs(found) if found else listed_pairs(subjects)
    pairs = [pair for pair in pairs if not pair.problem or pair.problem not in {s.problem for s in subjects}]
    if pairs:
        subjects = [subject for subject in subjects if subject.problem or subject.scans.keys() & OTHER_NAMES.keys()]
    used = {path for pair in pairs for path in pair.files}
    unnamed = [
        Finding(str(series), "", notes=["Its contrast is not known. Name its folder after it, or use a datalist."])
        for series in (found.series if found else [])
        if series.part == "magnitude" and not series.contrast and series.path not in used
    ]
    return subjects, pairs, unnamed


def _subject(subject: Subject, settings: CheckSettings) -> Finding:
    finding = Finding(str(subject.name), subject.split, dict.fromkeys(subject.scans, "unreadable"))
    if unknown := [name for name in subject.scans if name not in OTHER_NAMES]:
        finding.notes.append(f"Taken as contrasts of your own, which the shipped model lacks: {', '.join(unknown)}.")
    for names in ([], *([name] for name in subject.doubles)):
        with _noting(finding):
            subject.pick(names)
    for kind, path in subject.labels.items():
        finding.notes.append(f"The {kind} labels are {path}.")
        with _noting(finding):
            read_volume(path)
    for name, path in subject.scans.items():
        with suppress(MrsynthError):  # Reading the voxels reports it.
            finding.grids[name] = f"{_described(read_grid(path))}, {path}"
    with _noting(finding):
        if subject.scans:
            examination = Examination.read(
                subject.scans, settings.hounsfield, force=settings.force, register=settings.register, subject=subject
            )
            finding.fingerprints = [scan.fingerprint for scan in examination.scans.values()]
            finding.notes += [
                f"{name} is {mm} mm off, and will be registered." for name, mm in examination.moved.items()
            ]
            finding.notes += ["The skull is on."] * examination.has_skull
            finding.notes += ["No brain shows."] * (not examination.shows_brain)
    return finding


def _pair(pair: Pair, force: bool) -> Finding:
    finding = Finding(pair.label, pair.split)
    with _noting(finding):
        magnitude, phase = pair.sources()
        scan = MagnitudeScan.read(magnitude, None, force)
        finding.grids, finding.fingerprints = {"magnitude and phase": _described(scan.slicing.grid)}, [scan.fingerprint]
        scan.read_phase(phase)
    return finding


@contextmanager
def _noting(finding: Finding) -> Iterator[None]:
    try:
        yield
    except MrsynthError as error:
        finding.problems += [line for line in re.split(r"\n(?! )", str(error)) if line not in finding.problems]


def _described(grid: Grid) -> str:
    return f"{'x'.join(map(str, grid.shape))} at {'x'.join(f'{size:.2g}' for size in grid.spacing)} mm"
