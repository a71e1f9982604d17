"""The study's clock, and learning curves that are taken while it stands still."""

import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from ignite.engine import Events

from mrsynth.evaluation.metrics import fitted_gain, psnr
from mrsynth.io.files import write_json
from mrsynth.training.schedule import Schedule

POINTS = (0.05, 0.15, 0.3, 0.5, 0.75, 1.0)
SLICES = 8
"""Of each validation subject, evenly spread."""


class FairSchedule(Schedule):
    """On a CPU this counts the processor's time, so that whatever else the machine does costs a model nothing."""

    paused = 0.0

    def now(self) -> float:
        running = super().now() if torch.cuda.is_available() else time.process_time() / torch.get_num_threads()
        return running - self.paused

    def start(self, steps: int, done: float) -> None:
        """Reading does not count, since only the first model has to prepare the scans."""
        self.began = self.now()
        super().start(steps, done)


class Curve:
    """A handler that writes brain PSNR on `val` against the share of the schedule, to `path`."""

    def __init__(self, path: str) -> None:
        self.path, self.points = Path(path), []

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED, self)

    def __call__(self, engine: Any) -> None:
        if not len(engine.validation) or engine.progress < POINTS[len(self.points)]:
            return
        began, network = engine.schedule.now(), engine.method.network.eval()
        target = network.contrasts.index(engine.validation.task.targets[0])
        psnr = np.mean([_brain_psnr(network, torch.tensor(volume[:-1]), target) for volume in engine.validation.store])
        self.points.append({"share": round(engine.progress, 3), "step": engine.step, "psnr": round(float(psnr), 2)})
        write_json(self.path, self.points)
        network.train()
        engine.schedule.paused += engine.schedule.now() - began


@torch.no_grad()
def _brain_psnr(network: Any, volume: torch.Tensor, target: int) -> float:
    middles = torch.linspace(0, volume.shape[1] - 1, SLICES + 2)[1:-1].long()
    neighbours = (middles[:, None] + torch.arange(network.slices) - network.slices // 2).clamp(0, volume.shape[1] - 1)
    acquired, image = volume[target, middles].float(), volume[:, neighbours].transpose(0, 1).float()
    image[:, target] = 0
    made = network(image.flatten(1, 2).to(next(network.parameters()).device))[:, target].cpu()
    made, acquired = made[acquired > 0].numpy(), acquired[acquired > 0].numpy()
    return psnr(acquired, fitted_gain(acquired, made) * made, np.percentile(acquired, 99.5))
