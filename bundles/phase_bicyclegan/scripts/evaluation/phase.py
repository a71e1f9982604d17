"""The paper's evaluation: measured, encoded and random phase side by side, their statistics, and FID."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.cohorts.splits import held_out
from mrsynth.common.errors import MrsynthError, user_errors
from mrsynth.common.progress import log
from mrsynth.evaluation import fid
from mrsynth.evaluation.pages import Picture, claim_report, phase_colours, write_page
from mrsynth.evaluation.statistics import mean_interval
from mrsynth.evaluation.tables import Row, write_csv
from mrsynth.inference.jobs import Job
from mrsynth.inference.pipeline import EVERY_JOB, Pipeline

from ..inference.pipeline import PhasePipeline
from ..inference.planning import ENCODED, PhaseJob, Sample
from ..model import PhaseModel
from ..pairs import Pair, find_pairs
from ..preparation import MagnitudeScan
from ..settings import EvaluationSettings
from .statistics import compare, interior

RANDOM = range(4)
MAX_PICTURED = 24


@dataclass(kw_only=True)
class ScoringJob(Job[Sample]):
    pair: Pair


class PhaseEvaluation(Pipeline[ScoringJob]):
    def __init__(self, model: PhaseModel, settings: EvaluationSettings) -> None:
        self.synthesis, self.record, self.seed = PhasePipeline(model, settings), model.record, settings.seed
        self.page, self.table = claim_report(settings.output_dir, settings.overwrite, "scores.csv")
        with user_errors():
            pairs = find_pairs(settings.dataset_dir, settings.force)
        self.split, self.pairs = held_out(pairs, settings.split, self._was_trained_on)
        weights, is_required = settings.fid_weights, bool(settings.fid or settings.fid_weights)
        self.inception = None if settings.fid is False else _inception(weights, settings.device, is_required)
        self.features: dict[str, list[Tensor]] = {"measured": [], "encoded": [], "random": []}
        self.pictures: list[tuple[str, list[Picture]]] = []

    def _was_trained_on(self, pair: Pair) -> bool:
        with suppress(MrsynthError):  # Its own job would report that.
            return self.record.knows_any(pair.sources()[:1])
        return False

    def plan(self, share: slice = EVERY_JOB) -> list[ScoringJob]:
        return [ScoringJob(name=pair.label, pair=pair) for pair in self.pairs]

    def process(self, job: ScoringJob) -> list[Row]:
        source, like = job.pair.sources()
        outputs = dict[Sample, Path | None].fromkeys([ENCODED, *RANDOM])
        image, context = self.synthesis.prepare(PhaseJob(name=job.name, magnitude=source, like=like, outputs=outputs))
        fields = self.synthesis.predict(image, context)
        assert context.like
        magnitude, measured = context.scan.magnitude, context.like[0]
        encoded, *random = context.job.make_outputs(
            lambda sample: self.synthesis.phase(sample, fields, context), magnitude.shape
        )
        tissue = interior(magnitude)
        if not tissue.any():
            raise MrsynthError(f"{job.name} shows no tissue to score.")
        if self.inception:
            shown = tissue.any((1, 2))
            for pool, phases in {"measured": [measured], "encoded": [encoded], "random": random}.items():
                self.features[pool] += [self.inception(phase_colours(phase[shown].numpy())) for phase in phases]
        if len(self.pictures) < MAX_PICTURED:
            phases_shown = {"Measured": measured, "Encoded": encoded, **{f"Random {k}": random[k] for k in RANDOM}}
            self.pictures.append((job.name, _pictures(context.scan, phases_shown)))
        seen = self.record.trained_on([context.scan.fingerprint])
        return [{"scan": job.name, "trained_on": seen, **compare(measured, encoded, random, tissue)}]

    def conclude(self, rows: list[Row], failures: Mapping[str, str]) -> dict[str, Any] | None:
        """Write the page and the table, unless a scan failed. Returns the means over scans, with the FIDs."""
        if failures:
            return None
        figures = [key for key in rows[0] if key not in ("scan", "trained_on")]
        means: dict[str, Any] = {k: round(float(np.mean([row[k] for row in rows])), 4) for k in figures}
        verdict = ", ".join(dict.fromkeys(row["trained_on"] for row in rows))
        closing = [{"scan": "mean", "trained_on": verdict, **means}, *self._interval(rows, figures)]
        distances = self._distances()
        summary = dict(means)
        for row in distances:
            summary |= {f"fid_{row['pool']}": row["FID"], f"fid_{row['pool']}_images": row["images"]}
            summary |= {"fid_measured_images": row["measured_images"], "fid_extractor": row["extractor"]}
        write_csv(self.table, [*rows, closing[0] | summary])
        write_page(
            self.page,
            Path(__file__).with_name("phase.html"),
            title="Synthetic phase against measured phase",
            provenance=self.synthesis.sampler.provenance,
            split=self.split,
            seed=self.seed,
            rows=[*closing, *rows],
            scans=len(rows),
            distances=distances,
            install=fid.INSTALL,
            pictures=self.pictures,
        )
        return summary

    def _interval(self, rows: Sequence[dict[str, Any]], figures: list[str]) -> list[dict[str, Any]]:
        """Half the width of the 95% interval over people, whose scans are not independent."""
        people = defaultdict(list)
        for pair, row in zip(self.pairs, rows, strict=True):
            people[pair.person].append([row[key] for key in figures])
        intervals = map(mean_interval, np.array([np.mean(scans, 0) for scans in people.values()]).T.tolist())
        reaches = [None if high is None else high - mean for mean, _, high in intervals]
        label = f"± over {len(people)} people"
        return [{"scan": label, "trained_on": "", **dict(zip(figures, reaches, strict=True))}] * (len(people) > 1)

    def _distances(self) -> list[dict[str, Any]]:
        if not self.inception:
            return []
        measured, *pools = map(torch.cat, self.features.values())
        return [
            {"pool": name, "FID": round(fid.frechet_distance(measured, pool), 1), "images": len(pool)}
            | {"measured_images": len(measured), "extractor": self.inception.name}
            for name, pool in zip(("encoded", "random"), pools, strict=True)
        ]


def _inception(weights: Path | None, device: torch.device, required: bool) -> fid.Inception | None:
    try:
        return fid.Inception(weights, device)
    except ImportError as error:
        if required:
            raise MrsynthError(f"FID needs timm and torchvision. {fid.INSTALL}") from error
        log.info("Leaving FID out, since timm is not installed. %s", fid.INSTALL)
        return None


def _pictures(scan: MagnitudeScan, phases: dict[str, Tensor]) -> list[Picture]:
    """The middle slice, stretched to square pixels."""
    slicing, middle = scan.slicing, len(scan.magnitude) // 2
    size = slicing.size_at(slicing.spacing[1:].min())

    def square_pixels(stack: Tensor) -> np.ndarray:
        return torch.nn.functional.interpolate(stack[middle, None, None], size)[0, 0].numpy()

    magnitude = Picture.of_magnitude("Magnitude", square_pixels(scan.magnitude))
    return [magnitude, *(Picture.of_phase(name, square_pixels(phase)) for name, phase in phases.items())]
