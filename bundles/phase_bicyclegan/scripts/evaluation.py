"""The paper's evaluation: measured, encoded and random phase side by side, their statistics, and FID."""

from collections.abc import Sequence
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
from mrsynth.reports.pages import Picture, phase_colours, write_page
from mrsynth.reports.tables import write_csv
from mrsynth.subjects import SPLITS

from .pairs import find_pairs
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
    ) -> None:
        require_choice("split", split, (None, *SPLITS))
        require_choice("fid", fid, (None, True, False))
        require_choice("overwrite", overwrite, (True, False))
        self.sampler, self.page = sampler, Path(str(output_dir), "report.html")
        self.table = self.page.with_name("scores.csv")
        if not overwrite and (self.page.exists() or self.table.exists()):
            raise MrsynthError(f"{output_dir} holds a report. Choose another folder, or pass --overwrite.")
        pairs = find_pairs(dataset_dir)
        self.split = split or ("test" if any(pair.split == "test" for pair in pairs) else None)
        self.pairs = [pair for pair in pairs if self.split in (None, pair.split)]
        if not self.pairs:
            raise MrsynthError(f"No subjects found in the {split} split of {dataset_dir}.")
        self.inception = None if fid is False else _inception(fid_weights, device, required=bool(fid or fid_weights))
        self.features: dict[str, list[Tensor]] = {"measured": [], "encoded": [], "random": []}
        self.pictures: list[tuple[str, list[Picture]]] = []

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
        return data | {"results": [{"scan": data["name"], **compare(measured, encoded, random, tissue)}]}

    def report(self, rows: Sequence[dict[str, Any]], seed: int) -> dict[str, Any]:
        """Write the page and the table. Returns the means over scans, with the FIDs."""
        means: dict[str, Any] = {k: round(float(np.mean([row[k] for row in rows])), 4) for k in rows[0] if k != "scan"}
        distances = self._distances()
        summary = dict(means)
        for row in distances:
            summary |= {f"fid_{row['pool']}": row["FID"], f"fid_{row['pool']}_images": row["images"]}
            summary |= {"fid_measured_images": row["measured_images"], "fid_extractor": row["extractor"]}
        write_csv(self.table, [*rows, {"scan": "mean", **summary}])
        write_page(
            self.page,
            Path(__file__).with_name("evaluation.html"),
            title="Synthetic phase against measured phase",
            provenance=self.sampler.provenance,
            split=self.split,
            seed=seed,
            rows=[{"scan": "Mean", **means}, *rows],
            distances=distances,
            install=fid.INSTALL,
            pictures=self.pictures,
        )
        return summary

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
