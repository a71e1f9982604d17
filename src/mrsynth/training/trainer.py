"""The Ignite engine that trains either bundle."""

import json
import math
import signal
import sys
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import Trainer
from torch import Tensor
from torch.nn.parallel import DistributedDataParallel

from ..common.errors import MrsynthError
from ..common.progress import log, progress_bar
from ..common.seeds import derive_seed
from ..nn.devices import autocast, is_reduced, to_device, without_tf32
from ..runs.migration import FORMAT_VERSION, migrated_settings
from ..runs.records import TrainingRecord
from . import distributed
from .board import Board
from .interrupts import deferred_interrupts, handling
from .loader import step_loader
from .plan import Plan
from .run import Run
from .schedule import Schedule, rate_factor
from .stage import Batch, Batches, Method

VALIDATION_BATCHES = 8
COMPARISON_BATCHES, TOLERANCE = 16, 1.005
"""How a fine-tuned model is compared with its origin, and by which factor its error may be larger unremarked."""
CHECK_EVERY = 50
"""Steps between looks at the loss. Each look waits for the GPU."""


class StagedTrainer(Trainer):
    """Takes a method through its stages, keeps a checkpoint after each epoch, and writes the run at the end.

    Everything random in a step follows from the seed, the step's number and the rank, so a resumed run continues
    exactly. Only the first rank writes.
    """

    def __init__(
        self,
        method: Method,
        dataset: Batches,
        validation: Batches,
        plan: Plan[Any],
        schedule: Schedule,
        max_epochs: int,
        train_handlers: Sequence[Any] = (),
    ) -> None:
        settings, run = plan.settings, Run(plan)
        self.method, self.stages = method, method.stages()
        self.dataset, self.validation, self.output, self.schedule, self.seed = (
            dataset,
            validation,
            run,
            schedule,
            settings.seed,
        )
        self.steps, self.step, self.stage, self.progress = max_epochs * settings.epoch_steps, 0, 0, 0.0
        self.origin, self.is_writer = plan.origin, distributed.rank() == 0
        self.board = Board(run.folder / "logs")
        self.history: list[dict[str, Tensor]] = []
        super().__init__(settings.device, sys.maxsize, [], settings.epoch_steps, decollate=False)
        self.precision = "bfloat16" if is_reduced(self.state.device, settings.precision) else "float32"
        self.logger.disabled = True  # Ignite would print each error a second time.
        self.add_event_handler(Events.EPOCH_COMPLETED, self._close_epoch)
        self._register_handlers(train_handlers)

    def run(self) -> None:  # type: ignore[override]
        with self.output.claimed():
            try:
                # SIGTERM acts as Ctrl-C, so that the cache is cleared.
                with handling(signal.default_int_handler, signal.SIGTERM), without_tf32(self.state.device):
                    self._train()
            finally:
                self.output.drop_cache()

    def _train(self) -> None:
        checkpoint = self.output.checkpoint()
        self.settings = migrated_settings(checkpoint) if checkpoint else self.output.lasting_settings()
        self._check_settings()
        if self.origin:
            self.method.start_from(self.origin)
        for dataset in filter(len, (self.dataset, self.validation)):
            dataset.draw(0)  # This reads the scans, so that a bad one stops the run now and not after an epoch.
        self.record = self.dataset.record()
        if set(self.record.scans) & set(self.validation.record().scans):
            log.warning("A scan is in both train and val, so val flatters the model. mrsynth check names it.")
        self.errors_of_origin = self._errors() if self.origin and self.is_writer else {}
        if checkpoint:
            self._restore(checkpoint)
        self._share()
        self.data_loader = step_loader(self.dataset, partial(self._seed, "batch"), self.step, self.state.device)
        self.schedule.start(self.steps, self.progress)
        with progress_bar() as self.bar, deferred_interrupts() as self.interrupts, closing(self.board):
            self.bar.add_task("Training", total=1)
            super().run()
            self._check_finite()
            distributed.wait_for_all()  # The other ranks must be done with the cache.
            if self.is_writer:
                self._finish()

    def _share(self) -> None:
        """Anew for each stage, which trains its own weights. Looking for them at each step would wait for the GPU."""
        self.shared: torch.nn.Module = self.method  # This drops the last stage's hooks.
        if distributed.ranks() > 1:
            self.shared = DistributedDataParallel(self.method, static_graph=True)

    def _finish(self) -> None:
        summary = {"steps": self.step, "subjects": len(self.dataset), **self.state.metrics}
        if self.origin:
            summary["fine_tuned_from"] = self.origin.id
            summary |= self._against_origin()
            self.record = self.record.joined(self.origin.record)
        self.output.finish(self.method.products(), self.dataset.facts(), summary, self.record)

    @torch.no_grad()
    def _errors(self) -> dict[str, float]:
        self.method.eval()
        seeds = range(COMPARISON_BATCHES if len(self.validation) else 0)
        with autocast(self.state.device, self.precision):
            rows = [self.method.errors(self._on_device(self.validation.draw(seed))) for seed in seeds]
        self.method.train()
        return _means(rows, digits=8) if rows else {}

    def _against_origin(self) -> dict[str, Any]:
        """Say whether fine-tuning helped on `val`, and return that for the run's card."""
        if not len(self.validation):
            log.warning("The data has no val split, so nothing shows whether fine-tuning helped. Evaluate the run.")
        ratios = {name: now / before for name, now in self._errors().items() if (before := self.errors_of_origin[name])}
        if not ratios:
            return {}
        figures = " and ".join(
            f"its {name} is {ratio:.3f} times the origin's"
            for name, ratio in sorted(ratios.items(), key=lambda item: -item[1])
        )
        if is_worse := max(ratios.values()) > TOLERANCE:
            log.warning("This run is worse than its origin on val: %s. Keep the origin, or add data.", figures)
        else:
            log.info("On val, %s.", figures)
        return {"worse_than_origin": is_worse} | {
            f"val {name} over the origin's": round(ratio, 3) for name, ratio in ratios.items()
        }

    def _seed(self, use: str, step: int) -> int:
        return derive_seed(self.seed, use, step, *filter(None, [distributed.rank()]))

    def _on_device(self, batch: Batch) -> Batch:
        return {key: to_device(value, self.state.device) for key, value in batch.items()}

    def _losses(self, method: torch.nn.Module, batch: Batch, seed: int) -> dict[str, Tensor]:
        torch.manual_seed(seed)
        with autocast(self.state.device, self.precision):
            return method(self.stages[self.stage], self._on_device(batch))

    def _iteration(self, engine: Any, batchdata: Batch) -> dict[str, Tensor]:
        stage = self.stages[self.stage]
        start = self.stages[self.stage - 1].until if self.stage else 0
        losses = self._losses(self.shared, batchdata, self._seed("step", self.step))
        self.method.zero_grad()
        losses["loss"].backward()
        for optimizer in stage.optimizers:
            (group,) = optimizer.param_groups
            group["lr"] = optimizer.defaults["lr"] * rate_factor((self.progress - start) / (stage.until - start))
            torch.nn.utils.clip_grad_norm_(group["params"], 1.0)
            with autocast(self.state.device, self.precision):
                optimizer.step()
        losses = {name: value.detach() for name, value in losses.items()}
        self.history.append(losses)
        self.step += 1
        self.progress, interrupted = distributed.largest(self.schedule.progress(self.step), bool(self.interrupts))
        self.bar.update(self.bar.task_ids[0], completed=self.progress, description=stage.name)
        if self.step % CHECK_EVERY == 0:
            self._check_finite()
        if self.progress >= stage.until:
            self._close_stage()
        if interrupted and not self.should_terminate:
            self._check_finite()
            self._keep()
            log.warning("Stopped at step %d. The same command with --resume continues.", self.step)
            raise KeyboardInterrupt
        return losses

    def _close_stage(self) -> None:
        self._report()
        if self.stage + 1 < len(self.stages):
            self.stage += 1
            self._share()
        else:
            self.terminate()

    def _close_epoch(self) -> None:
        if self.history:
            self._report()
            self._keep()

    def _keep(self) -> None:
        if self.is_writer:
            self.output.keep(self._checkpoint())

    @torch.no_grad()
    def _report(self) -> None:
        """Log the means since the last report, and the same figures on fixed validation batches."""
        self._check_finite()
        metrics = _means(self.history)
        self.history.clear()
        self.method.eval()
        if len(self.validation):
            rows = [self._losses(self.method, self.validation.draw(seed), seed) for seed in range(VALIDATION_BATCHES)]
            metrics |= {f"val_{name}": value for name, value in _means(rows).items()}
        self.state.metrics, stage = metrics, self.stages[self.stage].name
        if self.is_writer:
            figures = ", ".join(f"{name} {value:.4g}" for name, value in metrics.items())
            log.info("%3.0f%% %s, step %d: %s", 100 * self.progress, stage, self.step, figures)
            shown = (self.validation if len(self.validation) else self.dataset).draw(0)
            self.board.add(self.step, stage, metrics, self.method.pictures(self._on_device(shown)))
        self.method.train()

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
            "record": asdict(self.record),
            "settings": self.settings,
            "format_version": FORMAT_VERSION,
        }

    def _check_settings(self) -> None:
        """A resumed training must have the settings of the first. Checkpoints of formats 1 to 3 do not hold them."""
        now = self.output.lasting_settings()
        for key, first in self.settings.items():
            if json.loads(now.get(key, first)) != json.loads(first):
                setting = f"{key} set to {first}" if len(first) < 40 else f"another {key}"
                setting = "another model to start --from" if key == "pretrained" else setting
                raise MrsynthError(f"{self.output.folder} was started with {setting}. Resume with the first command.")

    def _restore(self, checkpoint: dict[str, Any]) -> None:
        try:
            if not checkpoint["facts"].items() <= self.dataset.facts().items():
                raise ValueError("other data")
            self.method.restore(checkpoint["method"])
            optimizers = [optimizer for stage in self.stages for optimizer in stage.optimizers]
            # An optimiser that a later release added comes last, and starts afresh.
            for optimizer, state in zip(
                optimizers[: len(checkpoint["optimizers"])], checkpoint["optimizers"], strict=True
            ):
                optimizer.load_state_dict(state)
            self.step, self.stage, self.progress = checkpoint["position"]
            if "record" in checkpoint:  # Checkpoints of formats 1 and 2 lack it.
                first = TrainingRecord.of_stored(checkpoint["record"])
                if self.settings and first.scans != self.record.scans:
                    raise ValueError("other scans")
                self.record = self.record.joined(first)
        except (KeyError, ValueError, RuntimeError) as error:
            raise MrsynthError(
                f"{self.output.checkpoint_path} was made with other data or settings. Resume with the first command's."
            ) from error


def _means(rows: list[dict[str, Tensor]], digits: int = 5) -> dict[str, float]:
    return {name: round(torch.stack([row[name] for row in rows]).float().mean().item(), digits) for name in rows[0]}
