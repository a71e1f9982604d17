"""A pipeline as one of MONAI's engines, to which handlers can be attached."""

from collections.abc import Sequence
from typing import Any

import torch
from monai.data import Dataset
from monai.engines import Evaluator

from ..inference.pipeline import Pipeline


class PipelineEvaluator(Evaluator):
    """Each iteration is one of the `dataset`'s jobs. Its output holds the job's `name` and `results`."""

    def __init__(
        self, pipeline: Pipeline[Any], dataset: Dataset, device: torch.device, val_handlers: Sequence[Any] = ()
    ) -> None:
        super().__init__(device, range(len(dataset)), val_handlers=val_handlers, decollate=False)
        self.pipeline, self.jobs = pipeline, dataset.data
        self.logger.disabled = True  # Ignite would print each error a second time.

    def run(self, global_epoch: int = 1) -> Any:  # type: ignore[override]
        self.steps = self.pipeline.steps(self.jobs)
        if self.jobs:
            super().run(global_epoch)
        return next(self.steps)

    def _iteration(self, engine: Any, batchdata: Any) -> dict[str, Any]:
        return {"name": self.jobs[batchdata].name, "results": next(self.steps)}
