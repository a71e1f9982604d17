"""Which contrasts to make for which subjects, and where they go."""

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from mrsynth.cohorts.splits import Subject
from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import log
from mrsynth.inference.jobs import Job
from mrsynth.io.names import stem
from mrsynth.io.volumes import OUTPUT_SUFFIXES, Source

from ..settings import ContrastSettings
from ..tasks import Task, parse_names

SD = "_sd"
"""What follows an output's name in that of its standard deviation."""
MASK = "brainmask"


@dataclass(kw_only=True)
class ContrastJob(Job[str]):
    """The `outputs` of a job that completes a subject also hold its sources and its mask."""

    sources: tuple[str, ...]
    subject: Subject | None = None

    @property
    def targets(self) -> list[str]:
        names = dict.fromkeys(key.removesuffix(SD) for key in self.outputs)
        return [name for name in names if name not in (*self.sources, MASK)]

    def source_scans(self) -> dict[str, Source]:
        if self.subject:
            return dict(self.subject.pick(self.sources))
        return {name: scan for name, scan in self.scans.items() if scan is not None}


def subject_job(model: Task, settings: ContrastSettings) -> ContrastJob:
    """The job that makes one target from the `inputs`."""
    targets = model.narrowed(list(settings.inputs), settings.target).targets
    if len(targets) != 1:
        raise MrsynthError(f"Name one target with --target: {', '.join(model.contrasts)}.")
    if any(scan is None for scan in settings.inputs.values()):
        raise MrsynthError("One of the inputs is None. Leave a missing scan out.")
    folder, suffix = settings.output_dir, OUTPUT_SUFFIXES[settings.format]
    path = settings.output_file or (folder and folder / f"{targets[0]}{suffix}")
    if path and path.name.lower().endswith((".nii", ".nii.gz")) != (settings.format == "nifti"):
        raise MrsynthError(
            f"{path} does not suit the format {settings.format}. NIfTI ends in .nii.gz or .nii; DICOM is a folder."
        )
    scans = dict(zip(parse_names(list(settings.inputs)), settings.inputs.values(), strict=True))
    return ContrastJob(name=targets[0], scans=scans, sources=tuple(scans), outputs={targets[0]: path})


def folder_jobs(model: Task, subjects: list[Subject], settings: ContrastSettings) -> list[ContrastJob]:
    """A job for each subject and set of sources. A subject without sources gets one that fails."""
    data, folder, suffix = settings.dataset_dir, settings.output_dir, OUTPUT_SUFFIXES[settings.format]
    if settings.complete and data and folder and folder.resolve().is_relative_to(data.resolve()):
        raise MrsynthError(f"{folder} lies in the data, which would then hold each scan twice. Choose another.")
    if unknown := sorted({name for subject in subjects for name in subject.scans} - set(model.contrasts)):
        known = ", ".join(model.contrasts)
        log.warning("Not using the scans called %s: the model knows %s.", ", ".join(unknown[:10]), known)
    task, jobs = model.narrowed(settings.sources, settings.target), []
    needed = " and ".join(task.sources) or " or ".join(task.contrasts)
    for subject in subjects:
        for sources, names in _roles(task, subject, settings.complete).items():
            lack = "" if sources else f"It has only {', '.join(subject.scans)}, and needs {needed}."
            stem_of_outputs = subject.name / subject.name.name
            jobs.append(
                ContrastJob(
                    name=str(subject.name),
                    subject=replace(subject, problem=subject.problem or lack),
                    sources=sources,
                    scans={name: (subject.scans | subject.labels).get(name) for name in (*sources, "brain")},
                    outputs={name: folder and folder / f"{stem_of_outputs}_{name}{suffix}" for name in names},
                )
            )
    if jobs and not any(job.sources for job in jobs) and not any(subject.problem for subject in subjects):
        raise MrsynthError(f"No subjects found in {data} with {needed}. Name files SUBJECT_CONTRAST.nii.gz.")
    if not jobs:
        log.warning("No subject in %s lacks a contrast. --target makes one all the same.", data)
    return jobs


def with_sd(job: ContrastJob) -> ContrastJob:
    paths = {name: job.outputs[name] for name in job.targets}
    return replace(job, outputs=job.outputs | {name + SD: path and sd_beside(path) for name, path in paths.items()})


def sd_beside(path: Path) -> Path:
    return path.with_name(stem(path) + SD + path.name.removeprefix(stem(path)))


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
