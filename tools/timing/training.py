"""How long training waits for its data."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ignite.engine import Events

import mrsynth


class Waiting:
    """A handler that writes the share of the time between asking for a batch and getting it to `path`."""

    def __init__(self, path: str) -> None:
        self.path, self.asked, self.served = Path(path), list[float](), list[float]()

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.GET_BATCH_STARTED, lambda: self.asked.append(time.perf_counter()))
        engine.add_event_handler(Events.GET_BATCH_COMPLETED, lambda: self.served.append(time.perf_counter()))
        engine.add_event_handler(Events.TERMINATE, self.write)

    def write(self) -> None:
        self.path.write_text(str((sum(self.served) - sum(self.asked)) / (time.perf_counter() - self.asked[0])))


def waiting_share(kind: str, data: Path, steps: int = 100) -> float:
    with TemporaryDirectory() as run:
        handlers = [{"_target_": "timing.training.Waiting", "path": f"{run}/share"}]
        mrsynth.train(kind, data, run, epochs=1, epoch_steps=steps, **{"train#handlers": handlers})
        return float(Path(run, "share").read_text())
