"""What evaluation scores: which tasks of which subjects, another tool's files for them, and their masks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mrsynth.cohorts.examination import Examination
from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.imaging.geometry import resample
from mrsynth.imaging.intensity import AIR, FORCE, check_hounsfield, is_blank
from mrsynth.io.dicom_headers import holds_dicom
from mrsynth.io.files import walk
from mrsynth.io.names import LABELS, OTHER_NAMES, VOLUME_SUFFIX, contrast_name, split_name, stem
from mrsynth.io.volumes import Volume, read_volume

from ..inference.planning import SD
from ..tasks import Task
from .scores import HOUNSFIELD, Comparison, Region


def tasks_of(subject: Subject, task: Task) -> Iterator[tuple[list[str], str]]:
    """Each acquired contrast that may be a target, with its sources: by default all the others."""
    for target in task.targets or task.contrasts:
        is_scorable = target in subject.scans and target not in task.sources
        if is_scorable and (sources := replace(task, targets=[target]).possible_sources(subject.scans)):
            yield sources, target


class Predictions:
    """Another tool's volumes. A path below the folder must hold its subject's name."""

    def __init__(self, folder: Path) -> None:
        self.folder, paths = folder, list[Path]()
        for below, files in walk(self.folder):
            paths += [path for path in files if VOLUME_SUFFIX.search(path.name)] + [below] * holds_dicom(below)
        images = (path for path in paths if split_name(stem(path))[1] not in LABELS and not stem(path).endswith(SD))
        self.names = [str(path.relative_to(self.folder)) for path in images]
        if not self.names:
            raise MrsynthError(f"No predictions found in {folder}. Name files SUBJECT_CONTRAST.nii.gz.")

    def contrasts(self, acquired: Sequence[str]) -> list[str]:
        named = {_last_contrast(name, acquired) for name in self.names}
        if not (found := [contrast for contrast in acquired if contrast in named]):
            raise MrsynthError(f"The names in {self.folder} do not say which contrast was predicted. Give --target.")
        return found

    def find(self, subject: Subject, target: str, is_only_target: bool) -> Path:
        """Among namesakes, the path that holds most of the subject's folders wins."""
        accepted = (target, "") if is_only_target else (target,)
        depths = {
            name: sum(_holds(name, part) for part in subject.name.parts)
            for name in self.names
            if _holds(name, subject.name.name) and _last_contrast(name, list(subject.scans)) in accepted
        }
        found = [name for name, depth in depths.items() if depth == max(depths.values())]
        if len(found) != 1:
            cause = f"several: {', '.join(found)}" if found else "none"
            raise MrsynthError(f"Expected one {target} for {subject.name.name} in {self.folder}, and found {cause}.")
        return self.folder / found[0]


def _holds(name: str, words: str) -> bool:
    name, words = name.lower(), words.lower()
    return words in name and bool(re.search(rf"(?<![^\W_]){re.escape(words)}(?![^\W_])", name))


def _last_contrast(name: str, acquired: Sequence[str]) -> str:
    """The contrast that a path names last, as in SUBJECT_t1_to_t2_fake.nii. Words after "from" are sources."""
    name = re.sub(r"[-_]from[-_][^/]*", "", name)
    words = map(contrast_name, [split_name(stem(Path(name)))[1], *reversed(re.split(r"[\W_]+", name))])
    return next((word for word in words if word in OTHER_NAMES or word in acquired), "")


def read_prediction(path: Path, is_ct: bool, force: bool) -> Volume:
    """No offset is fitted, so a prediction whose air has another value would score badly for no fault of its own."""
    volume = read_volume(path)
    if is_blank(volume) and not force:
        raise MrsynthError(f"{path} is blank. Check how it was saved; {FORCE}")
    if is_ct and not force:
        check_hounsfield(volume)
    elif not force and (volume.voxels < -0.25 * volume.voxels.abs().max()).float().mean() > 0.1:
        raise MrsynthError(f"{path} has a negative background, as from -1 to 1. Shift it so that air is zero; {FORCE}")
    return volume


def compare(
    subject: Subject, examination: Examination, target: str, made: Volume, is_ct: bool, sd: Volume | None = None
) -> Comparison:
    """The two are compared on the acquired scan's grid. What the prediction does not reach is air in both."""
    scan, air = examination.scans[target], AIR * is_ct
    grid = scan.volume.grid
    reached = resample(Volume(torch.ones_like(made.voxels), made.grid), grid).numpy() > 0
    synthetic = resample(Volume(made.voxels - air, made.grid), grid).numpy() + air
    acquired = (read_volume(grid.stored) if is_ct else scan.volume).voxels.numpy()
    acquired = np.where(reached, acquired, np.float32(air))

    def label(kind: str) -> np.ndarray:
        return resample(examination.placed(read_volume(subject.labels[kind]), target), grid, "nearest").numpy()

    if "brain" in subject.labels:
        regions = {"brain": Region("the subject's brain mask", label("brain") > 0)}
    elif examination.has_skull or (is_ct and examination.shows_brain):
        regions = {"brain": Region("the brain, as mrsynth extracts it", examination.brain(grid).numpy())}
    else:
        above = AIR / 2 if is_ct else 0
        regions = {"brain": Region(f"where the acquired scan is above {above:g}", acquired > above)}
    labels = label("lesion") if "lesion" in subject.labels else None
    if labels is not None:
        regions["lesion"] = Region("labels above 0", labels > 0)
    if is_ct:
        acquired, synthetic = acquired.clip(*HOUNSFIELD), synthetic.clip(*HOUNSFIELD)
        regions["head"] = Region("acquired above -500 HU", acquired > -500)
        regions["bone"] = Region("acquired above 300 HU", acquired > 300)
    regions = {name: Region(region.description, region.voxels & reached) for name, region in regions.items()}
    return Comparison(
        acquired, synthetic, regions, labels, is_ct, grid.spacing, None if sd is None else resample(sd, grid).numpy()
    )
