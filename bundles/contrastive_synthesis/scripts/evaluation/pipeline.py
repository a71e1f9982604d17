"""The paper's evaluation, of a model or of another tool's predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from mrsynth.cohorts.examination import Examination
from mrsynth.cohorts.splits import Subject, held_out
from mrsynth.cohorts.subjects import find_subjects
from mrsynth.common.errors import MrsynthError, user_errors
from mrsynth.common.progress import log
from mrsynth.evaluation.tables import Row
from mrsynth.imaging.intensity import AIR
from mrsynth.inference.jobs import Job
from mrsynth.inference.pipeline import EVERY_JOB, Pipeline
from mrsynth.io.volumes import Volume, read_volume
from mrsynth.nn.batching import volume_pool
from mrsynth.runs.records import TrainingRecord

from ..inference.planning import sd_beside
from ..inference.prediction import predict
from ..model import ContrastModel
from ..settings import EvaluationSettings
from ..tasks import Task
from .cases import Predictions, compare, read_prediction, tasks_of
from .report import Report
from .scores import Comparison

NOTABLY_EMPTY = 0.02
"""The share of the brain that a prediction may leave empty without a warning."""


@dataclass(kw_only=True)
class ScoringJob(Job[str]):
    """`index` is the subject's place among those that are scored."""

    index: int
    sources: list[str]
    target: str


class ContrastEvaluation(Pipeline[ScoringJob]):
    """There is one job for each subject and task. Whatever could be scored is reported, even if other jobs fail."""

    def __init__(self, model: ContrastModel, settings: EvaluationSettings) -> None:
        self.settings, self.preparation = settings, model.preparation(settings)
        self.report = Report(settings.output_dir, settings.overwrite)
        self.predictions = Predictions(settings.predictions) if settings.predictions else None
        self.record = TrainingRecord([]) if self.predictions else model.record
        with user_errors():
            subjects = find_subjects(settings.dataset_dir)
        self.split, self.subjects = held_out(subjects, settings.split, self._was_trained_on)
        people = dict.fromkeys(subject.person for subject in self.subjects)
        self.people = {person: number for number, person in enumerate(people, 1)}
        if self.predictions:
            acquired = sorted({name for subject in self.subjects for name in subject.scans})
            self.task = Task(acquired, settings.sources, settings.target or self.predictions.contrasts(acquired))
            self.maker = f"The predictions in {self.predictions.folder.name}"
        else:
            self.task, self.network = (
                model.task.narrowed(settings.sources, settings.target),
                model.network(settings.device),
            )
            self.maker = f"Model {model.id}"
        self._examined = lru_cache(1)(self._examine)  # A subject's tasks follow each other.

    def plan(self, share: slice = EVERY_JOB) -> list[ScoringJob]:
        jobs = [
            ScoringJob(name=f"{subject.name}, {target}", index=index, sources=sources, target=target)
            for index, subject in enumerate(self.subjects)
            for sources, target in self._tasks(subject)
        ]
        if not jobs:
            raise MrsynthError(
                f"No subjects found in {self.settings.dataset_dir} with both a target and its sources. Scoring needs "
                f"the acquired {' or '.join(self.task.targets or self.task.contrasts)}."
            )
        return jobs

    def process(self, job: ScoringJob) -> list[Row]:
        subject, examination, target = self.subjects[job.index], self._examined(job.index), job.target
        if blank := {target, *job.sources} - set(examination.scans):
            raise MrsynthError(f"The {min(blank)} is blank. Check how it was converted.")
        comparison = self._compare(job)
        sources = " + ".join(job.sources) if self.task.sources or not self.predictions else "?"
        case = {
            "subject": str(subject.name),
            "person": self.people[subject.person],
            "task": f"{sources} to {target}",
            "trained_on": self.record.trained_on(scan.fingerprint for scan in examination.scans.values()),
        }
        with volume_pool([comparison.synthetic.shape]) as pool:
            regions, trust = pool.submit(comparison.rows), pool.submit(comparison.trust)
        rows = {row["region"]: case | row for row in regions.result()}
        rows["brain"]["empty"] = empty = float((comparison.unscaled[comparison.brain] == AIR * comparison.is_ct).mean())
        if empty > NOTABLY_EMPTY:
            message = "The %s of %s is empty in %.0f%% of the brain, which counts as error."
            log.warning(message, target, subject.name, 100 * empty)
        rows["brain"] |= trust.result()
        if target == "t1ce":
            rows["brain"] |= comparison.enhancement()
        shown = {name: examination.scans[name].volume for name in job.sources}
        self.report.consider(rows["brain"], comparison, shown, examination.scans[target].volume.grid)
        return list(rows.values())

    def conclude(self, results: list[Row], failures: Mapping[str, str]) -> dict[str, Any] | None:
        return self.report.write(results, failures, self.maker, self.split) if results else None

    def _compare(self, job: ScoringJob) -> Comparison:
        made, sd = self._read(self.predictions, job) if self.predictions else self._synthesize(job)
        is_ct = job.target in self.preparation.hounsfield
        return compare(self.subjects[job.index], self._examined(job.index), job.target, made, is_ct, sd)

    def _synthesize(self, job: ScoringJob) -> tuple[Volume, Volume | None]:
        preparation, target = self.preparation, job.target
        image, placement = preparation.prepare(self._examined(job.index).narrowed(job.sources))
        blends = self.settings.blend and preparation.is_thin(placement)
        predicted = predict(self.network, image, [preparation.contrasts.index(target)], blends, self.settings.precision)
        stack, sd = preparation.channels(target, predicted)
        made = preparation.restore(target, stack, placement)
        return made, None if sd is None else preparation.restore_sd(target, sd, placement)

    def _read(self, predictions: Predictions, job: ScoringJob) -> tuple[Volume, Volume | None]:
        examination, target = self._examined(job.index), job.target
        path = predictions.find(self.subjects[job.index], target, is_only_target=len(self.task.targets) == 1)
        made = examination.placed(
            read_prediction(path, target in self.preparation.hounsfield, self.settings.force), target
        )
        return made, examination.placed(read_volume(sd_beside(path)), target) if sd_beside(path).exists() else None

    def _was_trained_on(self, subject: Subject) -> bool:
        return self.record.knows_any(subject.scans.values())

    def _tasks(self, subject: Subject) -> Sequence[tuple[list[str], str]]:
        if subject.problem:
            return [([], "any contrast")]
        if self.predictions:  # These need no source, so a subject may have the target alone.
            others = self.task.sources or subject.scans
            targets = (name for name in self.task.targets if name in subject.scans)
            return [([name for name in others if name != t and name in subject.scans], t) for t in targets]
        return list(tasks_of(subject, self.task))

    def _examine(self, index: int) -> Examination:
        subject = self.subjects[index]
        names = dict.fromkeys(name for sources, target in self._tasks(subject) for name in (*sources, target))
        return self.preparation.examine(subject.pick(name for name in names if name in subject.scans), subject)
