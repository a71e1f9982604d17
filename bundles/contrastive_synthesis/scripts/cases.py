"""What evaluation scores: which tasks of which subjects, another tool's files for them, and their masks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from mrsynth.errors import MrsynthError
from mrsynth.examination import Examination
from mrsynth.files import walk
from mrsynth.formats.dicom import holds_dicom
from mrsynth.geometry import resample, same_grid
from mrsynth.intensity import AIR
from mrsynth.names import LABELS, OTHER_NAMES, VOLUME_SUFFIX, contrast_name, split_name, stem
from mrsynth.splits import Subject
from mrsynth.volumes import Volume, read_grid, read_volume

from .scores import HOUNSFIELD, Comparison, Region
from .tasks import Task


def tasks_of(subject: Subject, task: Task) -> Iterator[tuple[list[str], str]]:
    """Each acquired contrast that may be a target, with its sources: by default all the others."""
    for target in task.targets or task.contrasts:
        is_scorable = target in subject.scans and target not in task.sources
        if is_scorable and (sources := replace(task, targets=[target]).possible_sources(subject.scans)):
            yield sources, target


class Predictions:
    """Another tool's volumes. A path below the folder must hold its subject's name."""

    def __init__(self, folder: str) -> None:
        self.folder, self.paths = Path(str(folder)), list[Path]()
        for below, files in walk(self.folder):
            self.paths += [path for path in files if VOLUME_SUFFIX.search(path.name)] + [below] * holds_dicom(below)
        self.paths = [path for path in self.paths if split_name(stem(path))[1] not in LABELS]
        if not self.paths:
            raise MrsynthError(f"No predictions found in {folder}. Name files SUBJECT_CONTRAST.nii.gz.")

    def contrasts(self, acquired: Sequence[str]) -> list[str]:
        named = {self._contrast(path, acquired) for path in self.paths}
        if not (found := [name for name in acquired if name in named]):
            raise MrsynthError(f"The names in {self.folder} do not say which contrast was predicted. Give --target.")
        return found

    def find(self, subject: Subject, target: str, is_only_target: bool) -> Path:
        """Among namesakes, the path that holds most of the subject's folders wins."""

        def holds(path: Path, part: str) -> bool:
            return bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", str(path.relative_to(self.folder))))

        accepted = (target, "") if is_only_target else (target,)
        found = [path for path in self.paths if holds(path, subject.name.name)]
        found = [path for path in found if self._contrast(path, list(subject.scans)) in accepted]
        depths = [sum(holds(path, part) for part in subject.name.parts) for path in found]
        found = [path for path, depth in zip(found, depths, strict=True) if depth == max(depths)]
        if len(found) != 1:
            cause = f"several: {', '.join(map(str, found))}" if found else "none"
            raise MrsynthError(f"Expected one {target} for {subject.name.name} in {self.folder}, and found {cause}.")
        return found[0]

    def _contrast(self, path: Path, acquired: Sequence[str]) -> str:
        """The last contrast that the path names, as in T2/SUBJECT.nii and SUBJECT_t1_to_t2_fake.nii."""
        words = [*re.split(r"[\W_]+", str(path.relative_to(self.folder))), split_name(stem(path))[1]]
        return next((w for w in map(contrast_name, reversed(words)) if w in OTHER_NAMES or w in acquired), "")


def placed(volume: Volume, examination: Examination, target: str) -> Volume:
    """A prediction or label on the grid of one of the scans, moved as registration moved that scan."""
    for name in (target, *examination.scans):
        grid = examination.scans[name].volume.grid
        if same_grid(volume.grid, read_grid(grid.stored)):
            return Volume(volume.voxels, grid)
    raise MrsynthError(
        f"{volume.grid.name} is not on the grid of any of its subject's scans. Save it with the header of one of them."
    )


def compare(subject: Subject, examination: Examination, target: str, made: Volume, is_ct: bool) -> Comparison:
    """On the acquired scan's grid. What the prediction does not reach is air in both."""
    scan, air = examination.scans[target], AIR * is_ct
    grid = scan.volume.grid
    reached = resample(Volume(torch.ones_like(made.voxels), made.grid), grid).numpy() > 0
    synthetic = resample(Volume(made.voxels - air, made.grid), grid).numpy() + air
    acquired = (read_volume(grid.stored) if is_ct else scan.volume).voxels.numpy()
    acquired = np.where(reached, acquired, np.float32(air))

    def label(kind: str) -> np.ndarray:
        return resample(placed(read_volume(subject.labels[kind]), examination, target), grid, "nearest").numpy()

    if "brain" in subject.labels:
        regions = {"brain": Region("the subject's brain mask", label("brain") > 0)}
    elif examination.has_skull or (is_ct and any(scan.look.contrasts for scan in examination.scans.values())):
        regions = {"brain": Region("the brain, as mrsynth extracts it", examination.brain(grid).numpy())}
    else:
        above = AIR / 2 if is_ct else 0
        regions = {"brain": Region(f"where the acquired scan is above {above:g}", acquired > above)}
    labels = label("tumour") if "tumour" in subject.labels else None
    if labels is not None:
        regions["tumour"] = Region("labels above 0", labels > 0)
    if is_ct:
        acquired, synthetic = acquired.clip(*HOUNSFIELD), synthetic.clip(*HOUNSFIELD)
        regions["head"] = Region("acquired above -500 HU", acquired > -500)
        regions["bone"] = Region("acquired above 300 HU", acquired > 300)
    regions = {name: Region(region.description, region.voxels & reached) for name, region in regions.items()}
    return Comparison(acquired, synthetic, regions, labels, is_ct, float(grid.spacing.prod()) / 1000)
