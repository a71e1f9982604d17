"""Which contrasts to make for which subjects, and where they go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from mrsynth.errors import MrsynthError, require_choice
from mrsynth.inference import Job
from mrsynth.names import stem
from mrsynth.outputs import protect
from mrsynth.progress import log
from mrsynth.splits import Subject
from mrsynth.subjects import find_subjects
from mrsynth.volumes import OUTPUT_SUFFIXES, Source

from .completion import MASK, Lists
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
    lists: Lists | None = None,
) -> list[Job]:
    """The jobs for one subject's `inputs`, or else for every subject of `dataset_dir`, which `lists` completes."""
    require_choice("format", format, tuple(OUTPUT_SUFFIXES))
    require_choice("uncertainty", uncertainty, (True, False))
    if lists and (inputs or format != "nifti" or sources is not None or target is not None):
        raise MrsynthError(
            "complete turns a folder of subjects into another, as NIfTI, and takes no sources or target."
        )
    if uncertainty:
        check_uncertainty(knows_uncertainty)
    folder, suffix = None if output_dir is None else Path(str(output_dir)), OUTPUT_SUFFIXES[format]
    if not isinstance(inputs, Mapping):
        raise MrsynthError("inputs must map contrasts to files, as in --inputs#t1 PATH.")
    if not inputs:
        if output_file is not None:
            raise MrsynthError("output_file is for one subject's inputs. Give output_dir for a folder of subjects.")
        subjects = find_subjects(dataset_dir)
        if lists and folder and Path(str(dataset_dir)).resolve() in (folder.resolve(), *folder.resolve().parents):
            raise MrsynthError(f"{folder} lies in the data, which would then hold each scan twice. Choose another.")
        if unknown := sorted({name for subject in subjects for name in subject.scans} - set(model.contrasts)):
            log.warning(
                "Not using the scans called %s: the model knows %s.",
                ", ".join(unknown[:10]),
                ", ".join(model.contrasts),
            )
        jobs = _folder_jobs(model.narrowed(sources, target), subjects, dataset_dir, folder, suffix, bool(lists))
        if lists:
            lists.expect(jobs)
        jobs = [job | {"outputs": _with_sd(job["outputs"], job["sources"])} if uncertainty else job for job in jobs]
        return protect(jobs, (path for subject in subjects for path in subject.files), overwrite, is_batch=True)
    if dataset_dir is not None or sources is not None:
        raise MrsynthError("Give either inputs, or a folder of subjects with its sources, but not both.")
    job = subject_job(model, inputs, target)
    path = Path(str(output_file)) if output_file is not None else folder and folder / f"{job['name']}{suffix}"
    if path and path.name.endswith((".nii", ".nii.gz", ".NII", ".NII.GZ", ".nii.GZ", ".NII.gz")) != (format == "nifti"):
        raise MrsynthError(
            f"{path} does not suit the format {format}. NIfTI ends in .nii.gz or .nii; DICOM is a folder."
        )
    outputs = _with_sd({job["name"]: path}) if uncertainty else {job["name"]: path}
    return protect([job | {"outputs": outputs}], inputs.values(), overwrite, is_batch=False)


def sd_beside(path: Path) -> Path:
    return path.with_name(stem(path) + SD + path.name.removeprefix(stem(path)))


def _with_sd(outputs: dict[str, Path | None], sources: Sequence[str] = ()) -> dict[str, Path | None]:
    made = {name: path for name, path in outputs.items() if name not in (*sources, MASK)}
    return outputs | {name + SD: path and sd_beside(path) for name, path in made.items()}


def _folder_jobs(
    task: Task, subjects: list[Subject], dataset_dir: str | None, folder: Path | None, suffix: str, complete: bool
) -> list[Job]:
    """A job for each subject and set of sources. A subject without sources gets one that fails."""
    needed = " and ".join(task.sources) or " or ".join(task.contrasts)
    jobs = []
    for subject in subjects:
        for sources, names in _roles(task, subject, complete).items():
            lack = "" if sources else f"It has only {', '.join(subject.scans)}, and needs {needed}."
            jobs.append(
                {
                    "name": str(subject.name),
                    "subject": replace(subject, problem=subject.problem or lack),
                    "sources": sources,
                    "made_from": {name: (subject.scans | subject.labels).get(name) for name in (*sources, "brain")},
                    "outputs": {name: folder and output_path(folder, subject, name, suffix) for name in names},
                }
            )
    if jobs and not any(job["sources"] for job in jobs) and not any(subject.problem for subject in subjects):
        raise MrsynthError(f"No subjects found in {dataset_dir} with {needed}. Name files SUBJECT_CONTRAST.nii.gz.")
    if not jobs:
        log.warning("No subject in %s lacks a contrast. --target makes one all the same.", dataset_dir)
    return jobs


def _roles(task: Task, subject: Subject, complete: bool) -> dict[tuple[str, ...], list[str]]:
    """A subject's outputs by their sources. Each target is made from all the other acquired scans."""
    missing = [name for name in task.contrasts if name not in subject.scans]
    if complete:
        sources = tuple(task.possible_sources(subject.scans))
        return {sources: [*(task.targets or missing), *sources, MASK]}
    roles = defaultdict(list)
    for target in task.targets or missing:
        roles[tuple(replace(task, targets=[target]).possible_sources(subject.scans))].append(target)
    return roles


def output_path(folder: Path, subject: Subject, name: str, suffix: str) -> Path:
    return folder / subject.name / f"{subject.name.name}_{name}{suffix}"
