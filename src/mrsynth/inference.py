"""The Ignite engine that runs either bundle over scans."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import torch
from monai.engines import Evaluator
from monai.inferers import Inferer
from nibabel.spatialimages import SpatialImage
from torch import nn

from .distributed import own_share
from .errors import MrsynthError, require_choice, unwrapped_errors
from .hardware import volume_pool
from .progress import log, progress_bar

Job = dict[str, Any]
"""One pass through a network, as MONAI's dictionary transforms carry it.

It begins with a `name` and the `outputs` to write, by contrast or by sample number; a path of None is not written.
Preprocessing leaves the network's input under `image`, the inferer adds `pred`, and postprocessing `results`.
"""


def for_each_output(job: Job, make: Callable[[Job, Any], Any], shape: Sequence[int]) -> Job:
    """The job with a result of about `shape` for each of its outputs, which threads make and write side by side."""
    with volume_pool([shape]) as pool:
        return job | {"results": list(pool.map(lambda key: make(job, key), job["outputs"]))}


def protect(jobs: list[Job], inputs: Iterable[object], overwrite: bool, *, skip_done: bool) -> list[Job]:
    """The jobs without what they must not replace. In a batch, outputs that exist count as done.

    Under torchrun, a batch is shared out first, so that the shares do not depend on what is done already.
    """
    require_choice("overwrite", overwrite, (True, False))
    names = (source.get_filename() if isinstance(source, SpatialImage) else source for source in inputs)
    sources = {Path(name).resolve() for name in names if isinstance(name, str | Path)}
    done, jobs = 0, jobs[own_share()] if skip_done else jobs
    for job in jobs:
        for key, path in list(job["outputs"].items()):
            if path is None or not path.exists() or (path.is_dir() and not any(path.iterdir())):
                continue
            if path.resolve() in sources:
                raise MrsynthError(f"{path} is an input. Choose another name for the output.")
            if not overwrite:
                if not skip_done:
                    raise MrsynthError(f"{path} exists. Choose another name, or pass --overwrite.")
                del job["outputs"][key]
                done += 1
    if done:
        log.info(
            "Keeping %d outputs that exist already, whatever settings made them. --overwrite makes them again.", done
        )
    return [job for job in jobs if job["outputs"]]


class Synthesizer(Evaluator):
    """Runs each job of a data set. One that fails does not stop the others, and is reported at the end.

    `report` is called once all have run, with the causes of those that failed.
    """

    def __init__(
        self,
        dataset: Any,
        network: nn.Module,
        inferer: Inferer,
        postprocessing: Callable[[Job], Job],
        device: torch.device,
        val_handlers: Sequence[Any] | None = None,
        report: Callable[[dict[str, str]], None] | None = None,
    ) -> None:
        super().__init__(device, range(len(dataset)), val_handlers=val_handlers, decollate=False)
        self.dataset, self.network, self.inferer, self.postprocessing = dataset, network, inferer, postprocessing
        self.logger.disabled = True  # Ignite would print each error a second time.
        self.report = report
        self.results: list[Any] = []
        self.failures: dict[str, str] = {}

    def run(self, global_epoch: int = 1) -> list[Any]:  # type: ignore[override]
        """Returns the results of all jobs, in order."""
        if len(self.dataset):
            with progress_bar() as self.bar:
                self.bar.add_task("Synthesizing", total=len(self.dataset))
                super().run(global_epoch)
        if self.report:
            self.report(self.failures)
        names = {job["name"] for job in self.dataset.data}
        if self.failures and len(names) == 1:
            raise MrsynthError(*self.failures.values())
        if self.failures:
            causes = "".join(f"\n  {name}: {error}" for name, error in self.failures.items())
            raise MrsynthError(f"{len(self.failures)} of {len(names)} inputs failed; the others are done.{causes}")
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
