"""Times training and inference on the processor and on the GPU, with default settings, and prints the table."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from ignite.engine import Events

import mrsynth
from mrsynth.evaluation.tables import markdown
from timing.inputs import SOURCES, TARGET, Inputs

STEPS = 100


class StepTimer:
    """A handler that writes the seconds of a step to `path`, as the mean over the second half of a training."""

    def __init__(self, path: str) -> None:
        self.path, self.times = Path(path), list[float]()

    def attach(self, engine: Any) -> None:
        engine.add_event_handler(Events.ITERATION_COMPLETED(once=[STEPS // 2, STEPS - 1]), self.look)

    def look(self) -> None:
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        self.times.append(time.perf_counter())
        self.path.write_text(str((self.times[-1] - self.times[0]) / (STEPS - 1 - STEPS // 2)))


def step_seconds(kind: str, data: Path, device: str) -> float:
    with TemporaryDirectory() as run:
        handlers = [{"_target_": f"{__name__}.StepTimer", "path": f"{run}/seconds"}]
        mrsynth.train(kind, data, run, epochs=1, epoch_steps=STEPS, device=device, **{"train#handlers": handlers})
        return float(Path(run, "seconds").read_text())


def call_seconds(call: Callable[[], object]) -> float:
    """The first call only warms up."""
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def seconds_on(device: str, inputs: Inputs) -> dict[str, float]:
    scans = {name: inputs.scan(name) for name in SOURCES}
    return {
        "A step of contrast training": step_seconds("contrast", inputs.subjects, device),
        "A step of phase training": step_seconds("phase", inputs.measured, device),
        "One contrast": call_seconds(lambda: mrsynth.synthesize_contrast(scans, TARGET, device=device)),
        "Four phase samples": call_seconds(lambda: mrsynth.sample_phase(inputs.scan(TARGET), 4, device=device)),
    }


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit("Error: torch finds no CUDA device here.")
    names = {"cpu": f"Processor, {torch.get_num_threads()} threads", "cuda": torch.cuda.get_device_name()}
    with TemporaryDirectory() as folder:
        inputs = Inputs.write(Path(folder), "large")
        columns = {name: seconds_on(device, inputs) for device, name in names.items()}
    tasks = columns[names["cpu"]]
    print(markdown([{"Seconds": task} | {name: f"{columns[name][task]:.3f}" for name in columns} for task in tasks]))


if __name__ == "__main__":
    main()
