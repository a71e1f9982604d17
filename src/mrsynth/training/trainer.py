"""The Ignite engine that trains either bundle."""

import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Trainer
from torch import Tensor

from ..errors import MrsynthError, require_number
from ..hardware import autocast
from ..progress import log, progress_bar
from ..seeds import derive_seed
from .run import Run
from .schedule import Schedule, rate_factor
from .stage import Batch, Batches, Method

VALIDATION_BATCHES = 8
CHECK_EVERY = 10
"""Steps between looks at the loss. Each look waits for the GPU."""


class StagedTrainer(Trainer):
    """Takes a method through its stages, keeps a checkpoint after each epoch, and writes the run at the end.

    Everything random in a step follows from the seed and the step's number, so a resumed run continues exactly.
    """

    def __init__(
        self,
        method: Method,
        dataset: Batches,
        validation: Batches,
        run: Run,
        schedule: Schedule,
        device: torch.device,
        max_epochs: int,
        epoch_length: int,
        seed: int,
        precision: str = "auto",
        train_handlers: Sequence[Any] | None = None,
    ) -> None:
        require_number("epochs", max_epochs, 1, whole=True)
        require_number("epoch_steps", epoch_length, 2, whole=True)
        self.method, self.stages = method, method.stages()
        self.dataset, self.validation, self.output, self.schedule, self.seed = dataset, validation, run, schedule, seed
        self.steps, self.step, self.stage, self.progress = max_epochs * epoch_length, 0, 0, 0.0
        self.history: list[dict[str, Tensor]] = []
        super().__init__(device, sys.maxsize, self._batches(), epoch_length, decollate=False)
        self.autocast = autocast(self.state.device, precision)
        self.logger.disabled = True  # Ignite would print each error a second time.
        self.add_event_handler(Events.EPOCH_COMPLETED, self._close_epoch)
        self._register_handlers(train_handlers or [])

    def run(self) -> None:  # type: ignore[override]
        if checkpoint := self.output.checkpoint():
            self._restore(checkpoint)
        for dataset in filter(len, (self.dataset, self.validation)):
            dataset.draw(0)  # reads the scans, so that a bad one stops the run now and not after an epoch
        self.schedule.start(self.steps, self.progress)
        with progress_bar() as self.bar:
            self.bar.add_task("Training", total=1)
            super().run()
        self._check_finite()
        record = {"steps": self.step, "subjects": len(self.dataset), **self.state.metrics}
        self.output.finish(self.method.products(), self.dataset.facts(), record)

    def _batches(self) -> Iterator[Batch]:
        while True:
            yield self.dataset.draw(derive_seed(self.seed, "batch", self.step))

    def _losses(self, batch: Batch, seed: int) -> dict[str, Tensor]:
        torch.manual_seed(seed)
        with self.autocast:
            return self.stages[self.stage].losses({key: value.to(self.state.device) for key, value in batch.items()})

    def _iteration(self, engine: Any, batchdata: Batch) -> dict[str, Tensor]:
        stage = self.stages[self.stage]
        start = self.stages[self.stage - 1].until if self.stage else 0
        losses = self._losses(batchdata, derive_seed(self.seed, "step", self.step))
        self.method.zero_grad()
        losses["loss"].backward()
        for optimizer in stage.optimizers:
            (group,) = optimizer.param_groups
            group["lr"] = optimizer.defaults["lr"] * rate_factor((self.progress - start) / (stage.until - start))
            torch.nn.utils.clip_grad_norm_(group["params"], 1.0)
            optimizer.step()
        losses = {name: value.detach() for name, value in losses.items()}
        self.history.append(losses)
        self.step += 1
        self.progress = self.schedule.progress(self.step)
        self.bar.update(self.bar.task_ids[0], completed=self.progress, description=stage.name)
        if self.step % CHECK_EVERY == 0:
            self._check_finite()
        if self.progress >= stage.until:
            self._close_stage()
        return losses

    def _close_stage(self) -> None:
        self._report()
        if self.stage + 1 < len(self.stages):
            self.stage += 1
        else:
            self.terminate()

    def _close_epoch(self) -> None:
        if self.history:
            self._report()
            self.output.keep(self._checkpoint())

    def _report(self) -> None:
        """Log the means since the last report, and the same figures on fixed validation batches."""
        self._check_finite()
        metrics = _means(self.history)
        self.history.clear()
        if len(self.validation):
            self.method.eval()
            with torch.no_grad():
                rows = [self._losses(self.validation.draw(seed), seed) for seed in range(VALIDATION_BATCHES)]
            self.method.train()
            metrics |= {f"val_{name}": value for name, value in _means(rows).items()}
        self.state.metrics = metrics
        figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
        log.info("%3.0f%% %s, step %d: %s", 100 * self.progress, self.stages[self.stage].name, self.step, figures)

    def _check_finite(self) -> None:
        checked = [row["loss"] for row in self.history[-1:]] + [weight.sum() for weight in self.method.parameters()]
        if not math.isfinite(torch.stack(checked).sum().item()):
            raise MrsynthError(
                f"The loss became NaN or infinite by step {self.step}, and no model was written. "
                "Lower learning_rate, or set precision to float32."
            )

    def _checkpoint(self) -> dict[str, Any]:
        return {
            "method": self.method.state_dict(),
            "optimizers": [optimizer.state_dict() for stage in self.stages for optimizer in stage.optimizers],
            "position": (self.step, self.stage, self.progress),
            "facts": self.dataset.facts(),
        }

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        try:
            if checkpoint["facts"] != self.dataset.facts():
                raise ValueError("other data")
            self.method.load_state_dict(checkpoint["method"])
            optimizers = [optimizer for stage in self.stages for optimizer in stage.optimizers]
            for optimizer, state in zip(optimizers, checkpoint["optimizers"], strict=True):
                optimizer.load_state_dict(state)
            self.step, self.stage, self.progress = checkpoint["position"]
        except (KeyError, ValueError, RuntimeError) as error:
            raise MrsynthError(
                f"{self.output.checkpoint_path} was made with other data or settings. Resume with the first command's."
            ) from error


def _means(rows: list[dict[str, Tensor]]) -> dict[str, float]:
    return {name: round(torch.stack([row[name] for row in rows]).float().mean().item(), 5) for name in rows[0]}
