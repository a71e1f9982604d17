"""How long training waits for its data, and how soon it catches up with Hi-Net."""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ignite.engine import Events

import mrsynth
from contrast_study.study import CANDIDATES, Study
from mrsynth.evaluation.tables import Row

from .features import ROLES

RIVAL_MINUTES = 20
OUR_MINUTES = (1, 2, 4, 10, 20)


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


def race(data: Path, out: Path, sizes: list[str]) -> list[Row]:
    """Hi-Net's brain PSNR on `val` in each size, then ours on longer and longer schedules until it is as high."""

    def study(minutes: float) -> Study:
        return Study(data, out / f"{minutes} minutes", minutes=minutes, **ROLES)

    def row(name: str, study: Study, model: str) -> Row:
        on_test = next(row["psnr"] for row in study.scores(model)["means"] if row["region"] == "brain")
        on_val = study.curve(model)[-1]["psnr"]
        return {"Method": name, "Minutes": study.minutes, "On val": on_val, "On test": round(on_test, 2)}

    long = study(RIVAL_MINUTES)
    rows = [row(f"Hi-Net {size}", long, long.sized_rival("Hi-Net", size)) for size in sizes or CANDIDATES["Hi-Net"]]
    bar = {split: max(row[split] for row in rows) for split in ("On val", "On test")}
    for short in map(study, OUR_MINUTES):
        rows.append(row("mrsynth", short, short.ours()))
        if all(rows[-1][split] >= score for split, score in bar.items()):
            break
    return rows
