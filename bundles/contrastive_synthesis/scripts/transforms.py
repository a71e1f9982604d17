"""Inference as MONAI's dictionary transforms: what to make, preparing it, and restoring the results."""

from collections.abc import Mapping
from pathlib import Path

from monai.transforms import Transform
from nibabel.spatialimages import SpatialImage

from mrsynth.errors import MrsynthError
from mrsynth.inference import Job, for_each_output, protect
from mrsynth.progress import log
from mrsynth.subjects import find_subjects
from mrsynth.volumes import Source, synthetic_image, write_image

from .preparation import Preparation
from .tasks import Names, Task, parse_names


def plan(
    model: Task,
    inputs: Mapping[str, Source],
    dataset_dir: str | None,
    sources: Names,
    target: Names,
    output_file: str | None,
    output_dir: str | None,
    overwrite: bool,
) -> list[Job]:
    """The jobs for one subject's `inputs`, or else for every subject of `dataset_dir`."""
    folder = None if output_dir is None else Path(str(output_dir))
    if not isinstance(inputs, Mapping):
        raise MrsynthError("inputs must map contrasts to files, as in --inputs#t1 PATH.")
    if not inputs:
        if output_file is not None:
            raise MrsynthError("output_file is for one subject's inputs. Give output_dir for a folder of subjects.")
        return _folder_jobs(model.narrowed(sources, target), dataset_dir, folder, overwrite)
    if dataset_dir is not None or sources is not None:
        raise MrsynthError("Give either inputs, or a folder of subjects with its sources, but not both.")
    task = model.narrowed(list(inputs), target)
    if len(task.targets) != 1:
        raise MrsynthError(f"Name one target with --target: {', '.join(model.contrasts)}.")
    path = Path(str(output_file)) if output_file is not None else folder and folder / f"{task.targets[0]}.nii.gz"
    if path and not path.name.endswith((".nii", ".nii.gz")):
        raise MrsynthError(f"{path} is not a NIfTI file's name. End it in .nii.gz or .nii.")
    scans = dict(zip(parse_names(list(inputs)), inputs.values(), strict=True))
    job = {"name": task.targets[0], "image": scans, "outputs": {task.targets[0]: path}}
    return protect([job], scans.values(), overwrite, skip_done=False)


def _folder_jobs(task: Task, dataset_dir: str | None, folder: Path | None, overwrite: bool) -> list[Job]:
    subjects = find_subjects(dataset_dir)
    if not any(task.possible_sources(subject.scans) for subject in subjects):
        needed = " and ".join(task.sources) or " or ".join(task.possible_sources(task.contrasts))
        raise MrsynthError(f"No subjects found in {dataset_dir} with {needed}. Name files SUBJECT_CONTRAST.nii.gz.")
    jobs = []
    for subject in subjects:
        sources = task.possible_sources(subject.scans)
        targets = task.targets or [name for name in task.contrasts if name not in subject.scans]
        outputs = {name: folder and folder / subject.name / f"{subject.name.name}_{name}.nii.gz" for name in targets}
        if not sources:
            log.warning("Skipping %s, which has only %s.", subject.name, ", ".join(subject.scans))
        elif outputs:
            scans = {name: subject.scans[name] for name in sources}
            jobs.append({"name": str(subject.name), "image": scans, "outputs": outputs})
    if not jobs:
        log.warning("No subject in %s lacks a contrast. --target makes one all the same.", dataset_dir)
    return protect(jobs, (path for subject in subjects for path in subject.scans.values()), overwrite, skip_done=True)


class Prepared(Transform):
    """Replaces the scans under `image` with the network's input."""

    def __init__(self, preparation: Preparation) -> None:
        self.preparation = preparation

    def __call__(self, data: Job) -> Job:
        image, placement = self.preparation.prepare(data["image"])
        return data | {"image": image, "placement": placement, "sources": list(data["image"])}


class Restored(Transform):
    """Puts each wanted contrast of `pred` back on the first source's grid, and saves it if it has a path."""

    def __init__(self, preparation: Preparation, model: str) -> None:
        self.preparation, self.model = preparation, model

    def __call__(self, data: Job) -> Job:
        return for_each_output(data, self._image)

    def _image(self, data: Job, name: str) -> SpatialImage:
        stack = data["pred"][self.preparation.contrasts.index(name)]
        volume = self.preparation.restore(name, stack, data["placement"])
        units = "HU" if name in self.preparation.hounsfield else "median of tissue"
        provenance = {"model": self.model, "contrast": name, "sources": data["sources"], "units": units}
        image = synthetic_image(volume, f"{name}, model {self.model}", provenance)
        return write_image(image, data["outputs"][name]) if data["outputs"][name] else image
