"""Measured k-space beside k-space that was made from its magnitude, and what each teaches a reconstructor."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from mrsynth.common.errors import MrsynthError
from mrsynth.common.progress import progress_bar
from mrsynth.evaluation.fidelity import describe, fine_phase, singular_values
from mrsynth.evaluation.pages import Picture, claim_report, write_page
from mrsynth.evaluation.tables import Row, write_csv
from mrsynth.kspace.fourier import ifft2c, rss
from mrsynth.kspace.receiver import Receiver

from ..inference.dataset import KspaceDataset
from ..model import PhaseModel
from ..settings import KspaceEvaluationSettings
from .measured import MeasuredScan, find_measured
from .teaching import Lesson, summarise, verdict

SAMPLES = 8
"""Each scan is compared with at least so many samples, spread over its slices."""
SINGULAR_VALUES = 8
FINE_PHASE_SHOWN = 0.5
"""The pictures' colours end at this many radians."""


class KspaceEvaluation:
    def __init__(self, model: PhaseModel, settings: KspaceEvaluationSettings) -> None:
        self.model, self.settings, self.receiver = model, settings, Receiver(settings)
        self.train_on, self.minutes, self.steps = settings.train_on, settings.minutes, settings.steps
        self.page, self.table, self.varnet_table = claim_report(
            settings.output_dir, settings.overwrite, "scores.csv", "varnet.csv"
        )
        self.tested, self.taught = find_measured(settings.dataset_dir, settings.split)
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
            Path(__file__).with_name("kspace.html"),
            title="Synthetic k-space against measured k-space",
            provenance=self.provenance,
            rows=rows,
            ratios=ratios,
            shown=self.shown,
            lesson=lesson,
            runs=runs,
            summary=summary,
            verdict=summary and verdict(summary),
            magnitudes=self.magnitudes,
            train_on=self.train_on,
        )
        return {"ratios": ratios, "scores": rows, "varnet": summary, "varnet_magnitudes": self.magnitudes}

    @property
    def magnitudes(self) -> str:
        """Whose magnitudes the VarNets learn from."""
        return "given" if self.train_on else "held out" if self.taught else "tested"

    def _dataset(self, receiver: Receiver, **changes: Any) -> KspaceDataset:
        changes |= {"dataset_dir": None, "split": "train", "centre_fractions": [None]}
        changes |= {"masks": ["random"], "accelerations": [self.settings.acceleration]}
        return KspaceDataset(self.model, replace(self.settings, **changes), receiver)

    def _made_from(self, scans: Sequence[MeasuredScan], receiver: Receiver) -> KspaceDataset:
        magnitudes = {str(number): scan.magnitude() for number, scan in enumerate(scans)}
        return self._dataset(receiver, magnitude=magnitudes, plane=None, force=True)

    def _lesson(self) -> Lesson:
        if self.train_on:
            dataset = self._dataset(self.receiver, magnitude=self.train_on)
        else:
            dataset = self._made_from(self.taught or self.tested, self.receiver)
        settings = self.settings
        seeds = range(settings.seed, settings.seed + settings.seeds)
        return Lesson(dataset, self.taught, self.tested, settings.acceleration, seeds, settings.device)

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
