"""Which contrasts to make for which subjects, and where they go."""

from collections.abc import Mapping
from pathlib import Path

from mrsynth.errors import MrsynthError, require_choice
from mrsynth.inference import Job, protect
from mrsynth.names import stem
from mrsynth.progress import log
from mrsynth.subjects import find_subjects
from mrsynth.volumes import OUTPUT_SUFFIXES, Source

from .tasks import Names, Task, parse_names

SD = "_sd"
"""What follows an output's name in that of its standard deviation."""


def subject_job(model: Task, inputs: Mapping[str, Source], target: Names) -> Job:
    """The job that makes one target from one subject's scans, and writes nothing."""
    task = model.narrowed(list(inputs), target)
    if len(task.targets) != 1:
        raise MrsynthError(f"Name one target with --target: {', '.join(model.contrasts)}.")
    scans = dict(zip(parse_names(list(inputs)), inputs.values(), strict=True))
    return {"name": task.targets[0], "image": scans, "outputs": {task.targets[0]: None}}


def check_uncertainty(is_learnt: bool) -> None:
    if not is_learnt:
        raise MrsynthError(
            "This model is from before release 0.4, and has not learnt its uncertainty. "
            "Train it on with mrsynth train contrast --from, or leave out --uncertainty."
        )


def plan(
    model: Task,
    inputs: Mapping[str, Source],
    dataset_dir: str | None,
    sources: Names,
    target: Names,
    output_file: str | None,
    output_dir: str | None,
    overwrite: bool,
    format: str = "nifti",
    uncertainty: bool = False,
    knows_uncertainty: bool = False,
) -> list[Job]:
    """The jobs for one subject's `inputs`, or else for every subject of `dataset_dir`."""
    require_choice("format", format, tuple(OUTPUT_SUFFIXES))
    require_choice("uncertainty", uncertainty, (True, False))
    if uncertainty:
        check_uncertainty(knows_uncertainty)
    folder, suffix = None if output_dir is None else Path(str(output_dir)), OUTPUT_SUFFIXES[format]
    if not isinstance(inputs, Mapping):
        raise MrsynthError("inputs must map contrasts to files, as in --inputs#t1 PATH.")
    if not inputs:
        if output_file is not None:
            raise MrsynthError("output_file is for one subject's inputs. Give output_dir for a folder of subjects.")
        return _folder_jobs(model.narrowed(sources, target), dataset_dir, folder, suffix, overwrite, uncertainty)
    if dataset_dir is not None or sources is not None:
        raise MrsynthError("Give either inputs, or a folder of subjects with its sources, but not both.")
    job = subject_job(model, inputs, target)
    path = Path(str(output_file)) if output_file is not None else folder and folder / f"{job['name']}{suffix}"
    if path and path.name.endswith((".nii", ".nii.gz", ".NII", ".NII.GZ", ".nii.GZ", ".NII.gz")) != (format == "nifti"):
        raise MrsynthError(
            f"{path} does not suit the format {format}. NIfTI ends in .nii.gz or .nii; DICOM is a folder."
        )
    outputs = _with_sd({job["name"]: path}) if uncertainty else {job["name"]: path}
    return protect([job | {"outputs": outputs}], inputs.values(), overwrite, skip_done=False)


def sd_beside(path: Path) -> Path:
    return path.with_name(stem(path) + SD + path.name.removeprefix(stem(path)))


def _with_sd(outputs: dict[str, Path | None]) -> dict[str, Path | None]:
    return outputs | {name + SD: path and sd_beside(path) for name, path in outputs.items()}


def _folder_jobs(
    task: Task, dataset_dir: str | None, folder: Path | None, suffix: str, overwrite: bool, uncertainty: bool
) -> list[Job]:
    subjects = find_subjects(dataset_dir)
    if not any(subject.problem or task.possible_sources(subject.scans) for subject in subjects):
        needed = " and ".join(task.sources) or " or ".join(task.possible_sources(task.contrasts))
        raise MrsynthError(f"No subjects found in {dataset_dir} with {needed}. Name files SUBJECT_CONTRAST.nii.gz.")
    jobs = []
    for subject in subjects:
        sources = task.possible_sources(subject.scans)
        targets = task.targets or [name for name in task.contrasts if name not in subject.scans]
        outputs = {name: folder and folder / subject.name / f"{subject.name.name}_{name}{suffix}" for name in targets}
        if not sources and not subject.problem:
            log.warning("Skipping %s, which has only %s.", subject.name, ", ".join(subject.scans))
        elif outputs:
            outputs = _with_sd(outputs) if uncertainty else outputs
            jobs.append({"name": str(subject.name), "subject": subject, "sources": sources, "outputs": outputs})
    if not jobs:
        log.warning("No subject in %s lacks a contrast. --target makes one all the same.", dataset_dir)
    return protect(jobs, (path for subject in subjects for path in subject.files), overwrite, skip_done=True)
