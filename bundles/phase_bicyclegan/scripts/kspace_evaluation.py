"""Measured k-space beside k-space that was made from its magnitude, and what each teaches a reconstructor."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.errors import MrsynthError, require_number
from mrsynth.kspace.fidelity import describe, fine_phase, singular_values
from mrsynth.kspace.fourier import ifft2c, rss
from mrsynth.kspace.receiver import Receiver
from mrsynth.progress import progress_bar
from mrsynth.reports.pages import Picture, claim_report, write_page
from mrsynth.reports.tables import Row, write_csv

from .dataset import KspaceDataset
from .measured import MeasuredScan, find_measured
from .teaching import Lesson, summarise

SAMPLES = 8
"""Of each scan at least, spread over its slices."""
SINGULAR_VALUES = 8
FINE_PHASE_SHOWN = 0.5
"""In radians."""


class KspaceEvaluation:
    """`dataset` makes a `KspaceDataset` of some magnitudes, with the `receiver`'s settings.

    With `minutes` or `steps`, it trains VarNets too: on the magnitudes in `train_on`, or else on the measured data's.
    """

    def __init__(
        self,
        dataset: Callable[..., KspaceDataset],
        receiver: Receiver,
        dataset_dir: str | None,
        split: str | None,
        train_on: str | None,
        minutes: float | None,
        steps: int | None,
        seeds: int,
        acceleration: float,
        seed: int,
        output_dir: str,
        overwrite: bool,
        device: torch.device,
    ) -> None:
        if minutes is not None:
            require_number("minutes", minutes, 0.001)
        if steps is not None:
            require_number("steps", steps, 1, whole=True)
        if minutes is not None and steps is not None:
            raise MrsynthError("Give either minutes or steps, but not both.")
        if train_on is not None and minutes is None and steps is None:
            raise MrsynthError("train_on is for the reconstructor. Give minutes or steps too.")
        require_number("seeds", seeds, 1, 100, whole=True)
        require_number("acceleration", acceleration, 1.5, 16)
        require_number("seed", seed, 0, 2**62, whole=True)
        self.dataset, self.receiver, self.train_on, self.device = dataset, receiver, train_on, device
        self.minutes, self.steps, self.acceleration, self.seeds = (
            minutes,
            steps,
            acceleration,
            range(seed, seed + seeds),
        )
        self.page, self.table, self.varnet_table = claim_report(output_dir, overwrite, "scores.csv", "varnet.csv")
        self.tested, self.taught = find_measured(dataset_dir, split)
        self.shown: list[dict[str, Any]] = []

    def run(self) -> dict[str, Any]:
        """Write the report. Returns the `ratios` of synthetic over measured, the `scores`, and the `varnet` summary."""
        with progress_bar() as bar:
            rows = [row for scan in bar.track(self.tested, description="Comparing") for row in self._compare(scan)]
        ratios = _ratios(rows)
        lesson = self._lesson() if self.minutes or self.steps else None
        runs = lesson.run(self.steps or lesson.steps_within(self.minutes or 0)) if lesson else []
        summary = summarise(runs)
        write_csv(self.table, [*rows, {"scan": "geometric mean", "kspace": "synthetic / measured", **ratios}])
        if runs:
            write_csv(self.varnet_table, runs)
        else:
            self.varnet_table.unlink(missing_ok=True)
        write_page(
            self.page,
            Path(__file__).with_name("kspace_evaluation.html"),
            title="Synthetic k-space against measured k-space",
            provenance=self.provenance,
            rows=rows,
            ratios=ratios,
            shown=self.shown,
            lesson=lesson,
            runs=runs,
            summary=summary,
            magnitudes=self.magnitudes,
            train_on=self.train_on,
        )
        return {"ratios": ratios, "scores": rows, "varnet": summary, "varnet_magnitudes": self.magnitudes}

    @property
    def magnitudes(self) -> str:
        """Whose magnitudes the VarNets learn from."""
        return "given" if self.train_on else "held out" if self.taught else "tested"

    def _made_from(self, scans: Sequence[MeasuredScan], receiver: Receiver) -> KspaceDataset:
        magnitudes = {str(number): scan.magnitude() for number, scan in enumerate(scans)}
        return self.dataset(magnitude=magnitudes, receiver=receiver, plane=None, force=True)

    def _lesson(self) -> Lesson:
        if self.train_on:
            dataset = self.dataset(magnitude=str(self.train_on), receiver=self.receiver)
        else:
            dataset = self._made_from(self.taught or self.tested, self.receiver)
        return Lesson(dataset, self.taught, self.tested, self.acceleration, self.seeds, self.device)

    def _compare(self, scan: MeasuredScan) -> list[Row]:
        dataset = self._made_from([scan], self.receiver.by_default(scan.file.description.coils))
        self.provenance = dataset.phase.sampler.provenance
        if not len(dataset):
            raise MrsynthError(f"{scan.file.path} shows no tissue to compare.")
        epochs = range(max(2, -(-SAMPLES // len(dataset))))
        made = [[dataset.example(item, epoch) for epoch in epochs] for item in range(len(dataset))]
        measured = [scan.kspace(index) for _, index in dataset.items]
        sides = {"measured": measured, "synthetic": [example["kspace"] for own in made for example in own]}
        middle = len(measured) // 2
        views = {"Measured": measured[middle]}
        views |= {f"Synthetic {n + 1} ({e['sequence']})": e["kspace"] for n, e in enumerate(made[middle][:2])}
        values = [{"kspace": name, **_singular_row(kspace)} for name, kspace in views.items()]
        pictures = [picture for name, kspace in views.items() for picture in _pictures(name, kspace)]
        self.shown.append({"name": scan.name, "pictures": pictures, "singular_values": values})
        return [
            {"scan": scan.name, "kspace": side, "coils": len(slices[0]), **_means(list(map(describe, slices)))}
            for side, slices in sides.items()
        ]


def _means(rows: list[dict[str, float]]) -> dict[str, float | None]:
    """A figure that does not exist, such as one coil's correlation, is None."""
    rows = list(filter(None, rows))
    means = {key: float(np.mean([row[key] for row in rows])) for key in (rows[0] if rows else ())}
    return {key: mean if np.isfinite(mean) else None for key, mean in means.items()}


def _ratios(rows: list[Row]) -> dict[str, float | None]:
    ratios: dict[str, float | None] = {}
    for key in list(rows[0])[3:]:
        pairs = [(a[key], b[key]) for a, b in zip(rows[::2], rows[1::2], strict=True) if a.get(key) and b.get(key)]
        ratios[key] = float(np.exp(np.mean([np.log(made / measured) for measured, made in pairs]))) if pairs else None
    return ratios


def _singular_row(kspace: Tensor) -> dict[str, float]:
    values = singular_values(kspace)[:SINGULAR_VALUES].tolist()
    return {str(number): round(value, 3) for number, value in enumerate(values, 1)}


def _pictures(name: str, kspace: Tensor) -> list[Picture]:
    kspace = kspace / kspace.abs().max()
    coils = ifft2c(kspace)
    strongest = coils[coils.abs().square().sum((1, 2)).argmax()]
    decades = (rss(kspace) / rss(kspace).max()).clamp(min=1e-4).log10() + 4
    return [
        Picture.of_magnitude(f"{name}: magnitude", rss(coils).sqrt().numpy()),
        Picture.of_magnitude("One coil", strongest.abs().sqrt().numpy()),
        Picture.of_phase("Its phase", strongest.angle().numpy()),
        Picture.of_error("Fine phase", fine_phase(coils).numpy(), FINE_PHASE_SHOWN),
        Picture.of_magnitude("K-space", decades.numpy(), 4),
    ]
