"""The paper's evaluation, of a model or of another tool's predictions."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from monai.transforms import Transform

from mrsynth.errors import MrsynthError
from mrsynth.examination import Examination
from mrsynth.inference import Job, Synthesizer
from mrsynth.intensity import AIR
from mrsynth.progress import log
from mrsynth.records import TrainingRecord
from mrsynth.splits import Subject, held_out
from mrsynth.subjects import find_subjects
from mrsynth.volumes import read_volume

from .cases import Predictions, compare, placed, read_prediction, tasks_of
from .inferer import network_input
from .planning import sd_beside
from .preparation import Preparation
from .report import Report
from .tasks import Names, Task, parse_names


class Evaluation(Transform):
    """Plans one job for each subject and task, prepares it, scores it as postprocessing, and writes the report."""

    def __init__(
        self,
        model: Task,
        model_id: str,
        record: TrainingRecord,
        preparation: Preparation,
        dataset_dir: str | None,
        split: str | None,
        sources: Names,
        target: Names,
        predictions: str | None,
        output_dir: str,
        overwrite: bool,
    ) -> None:
        self.report = Report(output_dir, overwrite)
        self.preparation, self.dataset_dir = preparation, dataset_dir
        self.split, self.subjects = held_out(
            find_subjects(dataset_dir), split, lambda subject: record.knows_any(subject.scans.values())
        )
        self.people = {
            person: number for number, person in enumerate(dict.fromkeys(s.person for s in self.subjects), 1)
        }
        self.predictions = None if predictions is None else Predictions(predictions)
        if self.predictions:
            acquired = sorted({name for subject in self.subjects for name in subject.scans})
            self.task = Task(
                acquired, parse_names(sources), parse_names(target) or self.predictions.contrasts(acquired)
            )
            self.record, self.maker = TrainingRecord([]), f"The predictions in {self.predictions.folder.name}"
        else:
            self.task, self.record, self.maker = model.narrowed(sources, target), record, f"Model {model_id}"
        self._examined = lru_cache(1)(self._examine)  # a subject's tasks follow each other

    def jobs(self) -> list[Job]:
        jobs = [
            {"name": f"{subject.name}, {target}", "index": index, "sources": sources, "target": target}
            for index, subject in enumerate(self.subjects)
            for sources, target in self._tasks(subject)
        ]
        if not jobs:
            raise MrsynthError(
                f"No subjects found in {self.dataset_dir} with both a target and its sources. Scoring needs the "
                f"acquired {' or '.join(self.task.targets or self.task.contrasts)}."
            )
        return jobs

    def prepared(self, job: Job) -> Job:
        examination = self._examined(job["index"])
        if blank := {job["target"], *job["sources"]} - set(examination.scans):
            raise MrsynthError(f"The {min(blank)} is blank. Check how it was converted.")
        if self.predictions:
            return job
        sources = examination.narrowed(job["sources"])
        return job | network_input(self.preparation, self.preparation.prepare(sources), [job["target"]])

    def __call__(self, data: Job) -> Job:
        subject, examination, target = self.subjects[data["index"]], self._examined(data["index"]), data["target"]
        is_ct = target in self.preparation.hounsfield
        if self.predictions:
            path = self.predictions.find(subject, target, is_only_target=len(self.task.targets) == 1)
            made = placed(read_prediction(path, is_ct, self.preparation.force), examination, target)
            sd = placed(read_volume(sd_beside(path)), examination, target) if sd_beside(path).exists() else None
        else:
            stack, sd_stack = self.preparation.channels(target, data["pred"])
            made = self.preparation.restore(target, stack, data["placement"])
            sd = None if sd_stack is None else self.preparation.restore_sd(target, sd_stack, data["placement"])
        comparison = compare(subject, examination, target, made, is_ct, sd)
        sources = " + ".join(data["sources"]) if self.task.sources or not self.predictions else "?"
        case = {
            "subject": str(subject.name),
            "person": self.people[subject.person],
            "task": f"{sources} to {target}",
            "trained_on": self.record.trained_on(scan.fingerprint for scan in examination.scans.values()),
        }
        rows = {row["region"]: case | row for row in comparison.rows()}
        rows["brain"]["empty"] = empty = float((comparison.unscaled[comparison.brain] == AIR * is_ct).mean())
        if empty > 0.02:
            log.warning(
                "The %s of %s is empty in %.0f%% of the brain, which counts as error.",
                target,
                subject.name,
                100 * empty,
            )
        rows["brain"] |= comparison.trust()
        if target == "t1ce":
            rows["brain"] |= comparison.enhancement()
        shown = {name: examination.scans[name].volume for name in data["sources"]}
        self.report.consider(rows["brain"], comparison, shown, examination.scans[target].volume.grid)
        return data | {"results": list(rows.values())}

    def run(self, evaluator: Synthesizer) -> dict[str, Any]:
        """Whatever could be scored is reported, before the error that names the rest."""
        try:
            evaluator.run()
        except MrsynthError:
            if evaluator.results:
                self.report.write(evaluator.results, evaluator.failures, self.maker, self.split)
            raise
        return self.report.write(evaluator.results, {}, self.maker, self.split)

    def _tasks(self, subject: Subject) -> Sequence[tuple[list[str], str]]:
        if subject.problem:
            return [([], "any contrast")]
        if self.predictions:  # these need no source, so a subject may have the target alone
            others = self.task.sources or subject.scans
            targets = (name for name in self.task.targets if name in subject.scans)
            return [([name for name in others if name != t and name in subject.scans], t) for t in targets]
        return list(tasks_of(subject, self.task))

    def _examine(self, index: int) -> Examination:
        subject = self.subjects[index]
        names = dict.fromkeys(name for sources, target in self._tasks(subject) for name in (*sources, target))
        return self.preparation.examine(subject.pick(name for name in names if name in subject.scans), subject)
