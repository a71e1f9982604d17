"""The Ignite engine that runs either bundle over scans."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from monai.engines import Evaluator
from monai.inferers import Inferer
from torch import nn

from .errors import MrsynthError, unwrapped_errors
from .hardware import volume_pool
from .progress import progress_bar

Job = dict[str, Any]
"""One pass through a network, as MONAI's dictionary transforms carry it.

It begins with a `name` and the `outputs` to write, by contrast or by sample number; a path of None is not written.
In a batch, `made_from` holds its scans.
Preprocessing leaves the network's input under `image`, the inferer adds `pred`, and postprocessing `results`.
"""


def for_each_output(job: Job, make: Callable[[Job, Any], Any], shape: Sequence[int]) -> Job:
    """The job with a result of about `shape` for each of its outputs, which threads make and write side by side."""
    with volume_pool([shape]) as pool:
        return job | {"results": list(pool.map(lambda key: make(job, key), job["outputs"]))}


class Synthesizer(Evaluator):
    """Runs each job of a data set. One that fails does not stop the others, and is reported at the end.

    Each of `reports` is called once all have run, with the causes of those that failed.
    """

    def __init__(
        self,
        dataset: Any,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[Job], Job],
        device: torch.device,
        val_handlers: Sequence[Any] | None = None,
        reports: Sequence[Callable[[dict[str, str]], None]] = (),
    ) -> None:
        super().__init__(device, range(len(dataset)), val_handlers=val_handlers, decollate=False)
        self.dataset, self.network, self.inferer, self.postprocessing = dataset, network, inferer, postprocessing
        self.logger.disabled = True  # Ignite would print each error a second time.
        self.reports = reports
        self.results: list[Any] = []
        self.failures: dict[str, str] = {}

    def run(self, global_epoch: int = 1) -> list[Any]:  # type: ignore[override]
        """Returns the results of all jobs, in order."""
        if len(self.dataset):
            with progress_bar() as self.bar:
                self.bar.add_task("Synthesizing", total=len(self.dataset))
                super().run(global_epoch)
        for report in self.reports:
            report(self.failures)
        names = {job["name"] for job in self.dataset.data}
        if self.failures and len(names) == 1:
            raise MrsynthError(*self.failures.values())
        if self.failures:
            causes = "".join(f"\n  {name}: {error}" for name, error in self.failures.items())
            rest = "; the others are done" * (len(self.failures) < len(names))
            raise MrsynthError(f"{len(self.failures)} of {len(names)} inputs failed{rest}.{causes}")
        return self.results

    def _iteration(self, engine: Any, batchdata: Any) -> Job:
        """Only results and messages outlive a job, so that memory does not grow with the folder."""
        name, results = self.dataset.data[batchdata]["name"], []
        try:
            with unwrapped_errors(), torch.no_grad():
                job = self.dataset[batchdata]
                if "image" in job:
                    job["pred"] = self.inferer(job.pop("image")[None], self.network)[0]
                results = self.postprocessing(job)["results"]
        except MrsynthError as error:
            self.failures[name] = str(error)
        self.results += results
        self.bar.advance(self.bar.task_ids[0])
        return {"name": name, "results": results}
