"""Planning jobs, and running them over a cohort."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..common.errors import MrsynthError, user_errors
from ..common.progress import progress_bar
from .jobs import Job

EVERY_JOB = slice(None)


class Pipeline[OwnJob: Job[Any]](ABC):
    """A job that fails does not stop the others, and is reported at the end."""

    @abstractmethod
    def plan(self, share: slice = EVERY_JOB) -> list[OwnJob]:
        """The jobs that are left to do. `share` picks this process's part of a folder's jobs."""

    @abstractmethod
    def process(self, job: OwnJob) -> list[Any]: ...

    def conclude(self, results: list[Any], failures: Mapping[str, str]) -> Any:
        """Write what covers all jobs, and return what the caller gets."""
        return results

    def run(self, share: slice = EVERY_JOB) -> Any:
        with user_errors():
            *_, conclusion = self.steps(self.plan(share))
        return conclusion

    def steps(self, jobs: Sequence[OwnJob]) -> Iterator[Any]:
        """Yield each job's results, and then the conclusion. Nothing else outlives a job, so memory stays level."""
        results, failures = list[Any](), dict[str, str]()
        with progress_bar() as bar:
            for job in bar.track(jobs, description="Synthesizing"):
                try:
                    with user_errors(), torch.no_grad():
                        made = self.process(job)
                except MrsynthError as error:
                    made, failures[job.name] = [], str(error)
                results += made
                yield made
        conclusion = self.conclude(results, failures)
        _raise_failures(failures, len({job.name for job in jobs}))
        yield conclusion


class Synthesis[OwnJob: Job[Any], Context](Pipeline[OwnJob]):
    """A job in three steps. `Context` is what the later two need to know of the scans."""

    @abstractmethod
    def prepare(self, job: OwnJob) -> tuple[Tensor, Context]:
        """Read the job's scans, and turn them into the network's input."""

    @abstractmethod
    def predict(self, image: Tensor, context: Context) -> Tensor: ...

    @abstractmethod
    def restore(self, predicted: Tensor, context: Context) -> list[Any]:
        """Put each output on its grid, and write it if it has a path."""

    def process(self, job: OwnJob) -> list[Any]:
        image, context = self.prepare(job)
        predicted = self.predict(image, context)
        del image  # Restoring a large scan needs its memory.
        return self.restore(predicted, context)


def _raise_failures(failures: Mapping[str, str], inputs: int) -> None:
    if failures and inputs == 1:
        raise MrsynthError(*failures.values())
    if failures:
        causes = "".join(f"\n  {name}: {error}" for name, error in failures.items())
        rest = "; the others are done" * (len(failures) < inputs)
        raise MrsynthError(f"{len(failures)} of {inputs} inputs failed{rest}.{causes}")
