"""The paper's evaluation: measured, encoded and random phase side by side, their statistics, and FID."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai.transforms import Transform
from torch import Tensor

from mrsynth import fid
from mrsynth.errors import MrsynthError, require_choice
from mrsynth.inference import Job
from mrsynth.progress import log
from mrsynth.records import TrainingRecord
from mrsynth.reports.pages import Picture, claim_report, phase_colours, write_page
from mrsynth.reports.tables import write_csv
from mrsynth.splits import held_out
from mrsynth.statistics import mean_interval

from .pairs import Pair, find_pairs
from .sampling import ENCODED, Sampler
from .statistics import compare, interior

RANDOM = range(4)
MAX_PICTURED = 24


class Evaluation(Transform):
    """Plans the jobs, scores each as postprocessing, and writes the report.

    `fid` is True, False, or None for wherever its extra is installed.
    """

    def __init__(
        self,
        sampler: Sampler,
        dataset_dir: str | None,
        split: str | None,
        output_dir: str,
        overwrite: bool,
        fid: bool | None,
        fid_weights: str | None,
        device: torch.device,
        record: TrainingRecord | None = None,
    ) -> None:
        require_choice("fid", fid, (None, True, False))
        self.sampler, self.record = sampler, record or TrainingRecord([])
        self.page, self.table = claim_report(output_dir, overwrite, "scores.csv")
        self.split, self.pairs = held_out(find_pairs(dataset_dir), split, self._was_trained_on)
        self.inception = None if fid is False else _inception(fid_weights, device, required=bool(fid or fid_weights))
        self.features: dict[str, list[Tensor]] = {"measured": [], "encoded": [], "random": []}
        self.pictures: list[tuple[str, list[Picture]]] = []

    def _was_trained_on(self, pair: Pair) -> bool:
        with suppress(MrsynthError):  # Its own job would report that.
            return self.record.knows_any(pair.sources()[:1])
        return False

    def jobs(self) -> list[Job]:
        outputs = dict.fromkeys([ENCODED, *RANDOM])
        return [{"name": pair.label, "pair": pair, "outputs": outputs} for pair in self.pairs]

    @staticmethod
    def opened(job: Job) -> Job:
        return job | dict(zip(("image", "like"), job["pair"].sources(), strict=True))

    def __call__(self, data: Job) -> Job:
        magnitude, measured = data["scan"].magnitude, data["like"][0]
        encoded, random = self.sampler.phase(data, ENCODED), [self.sampler.phase(data, key) for key in RANDOM]
        tissue = interior(magnitude)
        if not tissue.any():
            raise MrsynthError(f"{data['name']} shows no tissue to score.")
        if self.inception:
            shown = tissue.any((1, 2))
            for pool, phases in {"measured": [measured], "encoded": [encoded], "random": random}.items():
                self.features[pool] += [self.inception(phase_colours(phase[shown].numpy())) for phase in phases]
        if len(self.pictures) < MAX_PICTURED:
            phases_shown = {"Measured": measured, "Encoded": encoded, **{f"Random {k}": random[k] for k in RANDOM}}
            self.pictures.append((data["name"], _pictures(data, phases_shown)))
        seen = self.record.trained_on([data["scan"].fingerprint])
        return data | {
            "results": [{"scan": data["name"], "trained_on": seen, **compare(measured, encoded, random, tissue)}]
        }

    def report(self, rows: Sequence[dict[str, Any]], seed: int) -> dict[str, Any]:
        """Write the page and the table. Returns the means over scans, with the FIDs."""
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
            Path(__file__).with_name("evaluation.html"),
            title="Synthetic phase against measured phase",
            provenance=self.sampler.provenance,
            split=self.split,
            seed=seed,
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


def _inception(weights: str | None, device: torch.device, required: bool) -> fid.Inception | None:
    try:
        return fid.Inception(weights, device)
    except ImportError as error:
        if required:
            raise MrsynthError(f"FID needs timm and torchvision. {fid.INSTALL}") from error
        log.info("Leaving FID out, since timm is not installed. %s", fid.INSTALL)
        return None


def _pictures(job: Job, phases: dict[str, Tensor]) -> list[Picture]:
    """The middle slice, stretched to square pixels."""
    slicing, middle = job["scan"].slicing, len(job["scan"].magnitude) // 2
    size = slicing.size_at(slicing.spacing[1:].min())

    def square_pixels(stack: Tensor) -> np.ndarray:
        return torch.nn.functional.interpolate(stack[middle, None, None], size)[0, 0].numpy()

    magnitude = Picture.of_magnitude("Magnitude", square_pixels(job["scan"].magnitude))
    return [magnitude, *(Picture.of_phase(name, square_pixels(phase)) for name, phase in phases.items())]
