"""How well each kind of k-space teaches a reconstructor that is then tested on measured coils."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from mrsynth.common.progress import log
from mrsynth.common.seeds import derive_seed
from mrsynth.evaluation.pages import Picture
from mrsynth.evaluation.tables import Row

from ..inference.dataset import KspaceDataset
from . import varnet
from .measured import MeasuredScan
from .varnet import Example, undersampled

SYNTHETIC, ZERO, MEASURED, UNTRAINED = "synthetic phase", "zero phase", "measured k-space", "nothing (zero-filled)"
TEST_EXAMPLES = 12
"""Fewer slices than this are each tested with several masks."""


@dataclass
class Lesson:
    """For one seed, synthetic and zero phase share their first weights, slices, coils, noise and masks."""

    dataset: KspaceDataset
    taught: Sequence[MeasuredScan]
    tested: Sequence[MeasuredScan]
    acceleration: float
    seeds: Sequence[int]
    device: torch.device
    pictures: list[Picture] = field(default_factory=list)

    @property
    def teachers(self) -> dict[str, Callable[[int, int], Example]]:
        """Each gives the example of a seed and a step."""
        simulated = {SYNTHETIC: partial(self._simulated, None), ZERO: partial(self._simulated, torch.zeros_like)}
        return {**simulated, **({MEASURED: self._measured} if self.taught else {})}

    def steps_within(self, minutes: float) -> int:
        """The steps that each VarNet may take, so that all of them train in about this time."""
        each = varnet.seconds_per_step(partial(self._simulated, None, 0), self.device)
        return max(1, round(60 * minutes / (each * len(self.seeds) * len(self.teachers))))

    def run(self, steps: int) -> list[Row]:
        """One row for each teacher and seed."""
        slices = [scan.kspace(number) for scan in self.tested for number in range(len(scan.slices))]
        repeats = range(-(-TEST_EXAMPLES // len(slices)))
        tests = [undersampled(k, self.acceleration, "test", n, r) for r in repeats for n, k in enumerate(slices)]
        shown = tests[len(self.tested[0].slices) // 2]
        truth, zero_filled = varnet.reconstruct(None, shown)
        self.pictures = [Picture.of_magnitude("Fully sampled", truth, 0.8)]
        self.pictures.append(Picture.of_magnitude("Zero-filled", zero_filled, 0.8))
        rows: list[Row] = [{"trained_on": UNTRAINED, "seed": None, "steps": 0, **varnet.score(None, tests)}]
        for seed in self.seeds:
            for name, teacher in self.teachers.items():
                network = varnet.train(partial(teacher, seed), steps, seed, self.device)
                rows.append({"trained_on": name, "seed": seed, "steps": steps, **varnet.score(network, tests)})
                log.info("Seed %d, %d steps on %s: %.2f dB", seed, steps, name, rows[-1]["psnr"])
                if seed == self.seeds[0]:
                    made = varnet.reconstruct(network, shown)[1]
                    self.pictures.append(Picture.of_magnitude(f"Trained on {name}", made, 0.8))
        return rows

    def _simulated(self, phase: Callable[[torch.Tensor], torch.Tensor] | None, seed: int, step: int) -> Example:
        draw = derive_seed(seed, step)
        kspace = self.dataset.example(draw % len(self.dataset), derive_seed(draw), phase)["kspace"]
        return undersampled(kspace, self.acceleration, seed, step)

    def _measured(self, seed: int, step: int) -> Example:
        slices = [(scan, number) for scan in self.taught for number in range(len(scan.slices))]
        scan, number = slices[derive_seed(seed, step) % len(slices)]
        return undersampled(scan.kspace(number), self.acceleration, seed, step)


def summarise(rows: Sequence[Row]) -> list[Row]:
    """Each teacher's mean and standard deviation over seeds, and those of its lead over the same seed's zero phase."""
    zero = {row["seed"]: row["psnr"] for row in rows if row["trained_on"] == ZERO}
    summary = []
    for name in dict.fromkeys(row["trained_on"] for row in rows):
        own = [row for row in rows if row["trained_on"] == name]
        figures = {key: [row[key] for row in own] for key in ("psnr", "ssim", "nmse")}
        if name not in (ZERO, UNTRAINED):
            figures["lead"] = [row["psnr"] - zero[row["seed"]] for row in own]
        line: Row = {"trained_on": name}
        for key, values in figures.items():
            line[key] = float(np.mean(values))
            if key in ("psnr", "lead"):
                line[f"{key}_sd"] = float(np.std(values, ddof=1)) if len(values) > 1 else None
        summary.append(line)
    return summary


def verdict(summary: Sequence[Row]) -> str:
    """What the summary says of synthetic phase. A lead that is smaller than its spread over seeds counts as none."""
    rows = {row["trained_on"]: row for row in summary}
    lead, spread = rows[SYNTHETIC]["lead"], rows[SYNTHETIC]["lead_sd"]
    if max(rows[name]["psnr"] for name in (SYNTHETIC, ZERO)) <= rows[UNTRAINED]["psnr"]:
        return "Neither synthetic nor zero phase beat zero filling, so the two cannot be compared. Train for longer."
    if spread is None:
        return "One seed cannot tell synthetic from zero phase. Ask for three or more."
    standing = "level with" if abs(lead) <= spread else "ahead of" if lead > 0 else "behind"
    return f"Synthetic phase is {standing} zero phase: {lead:+.2f} dB, with an sd of {spread:.2f} over seeds."
