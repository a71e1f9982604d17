"""The evaluation's tables, and its page with the worst cases in pictures."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import ndimage

from mrsynth.evaluation.pages import Picture, claim_report, write_page
from mrsynth.evaluation.statistics import mean_interval, paired_tests
from mrsynth.evaluation.tables import Row, write_csv
from mrsynth.imaging.geometry import PLANES, bounding_box, resample
from mrsynth.io.volumes import Grid, Volume

from .scores import ENHANCED, PLAIN, Comparison

METRICS: tuple[str, ...] = ("mae", "psnr", "ssim", "bhattacharyya", "bias")
METRICS += ("sharpness", "lesions", "kept", "lost", "inverted", "invented_ml", "coverage", "ranking")
METRICS += ("enhancing_ml", "missed_ml", "missed", "invented_enhancement_ml")
PICTURED = 6
"""The report pictures so many cases of each target."""
CT_WINDOW, CT_ERROR = (-200.0, 1200.0), 500.0


@dataclass(frozen=True)
class Case:
    row: Row
    pictures: list[Picture]
    histograms: list[list[float]]


class Report:
    def __init__(self, output_dir: Path, overwrite: bool) -> None:
        self.page, self.scores, self.means = claim_report(output_dir, overwrite, "scores.csv", "means.csv")
        self.worst: dict[str, list[Case]] = defaultdict(list)

    def consider(self, row: Row, comparison: Comparison, sources: Mapping[str, Volume], grid: Grid) -> None:
        """Keep pictures of a case while it is among its target's worst, so that memory does not grow with the data."""
        worst = self.worst[row["task"].rpartition(" ")[2]]
        if len(worst) < PICTURED or row["psnr"] < worst[-1].row["psnr"]:
            histograms = np.array(comparison.histograms(comparison.brain, comparison.peak))
            worst.append(Case(row, _pictures(comparison, sources, grid), (histograms / histograms.max()).tolist()))
            worst[:] = sorted(worst, key=lambda case: case.row["psnr"])[:PICTURED]

    def write(self, rows: Sequence[Row], failures: Mapping[str, str], maker: str, split: str | None) -> dict[str, Any]:
        groups: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in rows:
            groups[row["task"], row["region"]].append(row)
        means = [_means(group) for group in groups.values()]
        brain = {(row["subject"], row["task"]): row["psnr"] for row in rows if row["region"] == "brain"}
        rows = sorted(rows, key=lambda row: brain[row["subject"], row["task"]])
        write_csv(self.scores, rows)
        write_csv(self.means, means)
        write_page(
            self.page,
            Path(__file__).with_name("report.html"),
            title="Synthetic contrasts against acquired ones",
            maker=maker,
            split=split,
            failures=failures,
            means=means,
            rows=rows,
            cases=sorted((case for cases in self.worst.values() for case in cases), key=lambda case: case.row["psnr"]),
            enhanced=ENHANCED,
            plain=PLAIN,
        )
        return {"means": means, "scores": rows}


def _means(group: list[Row]) -> Row:
    """The means of one task and region. A person counts once, with the mean of their visits."""
    verdicts = [row["trained_on"] for row in group]
    seen = [f"{verdict}: {verdicts.count(verdict)}" for verdict in ("yes", "unknown") if verdict in verdicts]
    means = {"task": group[0]["task"], "region": group[0]["region"], "subjects": len(group)}
    means["people"] = len({row["person"] for row in group})
    means["trained_on"] = ", ".join(seen) or "no"
    for metric in METRICS:
        if values := _by_person(group, metric):
            means |= dict(zip((metric, f"{metric}_low", f"{metric}_high"), mean_interval(values), strict=True))
    means |= paired_tests(_by_person(group, "bias"))
    means |= {key: "; ".join(dict.fromkeys(row[key] for row in group)) for key in ("unit", "mask", "range_rule")}
    return means | {
        "gain": "none" if group[0]["gain"] is None else "one for each volume, by least squares in the brain"
    }


def _by_person(rows: list[Row], metric: str) -> list[float]:
    visits = defaultdict(list)
    for row in rows:
        if row.get(metric) is not None:
            visits[row["person"]].append(row[metric])
    return [float(np.mean(values)) for values in visits.values()]


def _pictures(comparison: Comparison, sources: Mapping[str, Volume], grid: Grid) -> list[Picture]:
    """One row for each plane, through the middle of the largest lesion or else of the brain."""
    pieces, count = ndimage.label(comparison.regions.get("lesion", comparison.regions["brain"]).voxels)
    focus = pieces == np.bincount(pieces[pieces > 0]).argmax() if count else comparison.brain
    centre = np.median(np.argwhere(focus), 0).astype(int)
    black, white = CT_WINDOW if comparison.is_ct else (0, 1.1 * comparison.peak)
    box = bounding_box(torch.from_numpy(comparison.acquired > black + 0.05 * (white - black)) | torch.tensor(focus))
    resampled = {name: resample(volume, grid).numpy() for name, volume in sources.items()}
    pictures = []
    for axis in (2, 1, 0):
        cut = tuple(centre[axis] if other == axis else box[other] for other in range(3))

        def section(voxels: np.ndarray, axis: int = axis, cut: tuple[Any, ...] = cut) -> np.ndarray:
            spacing = np.delete(grid.spacing, axis)
            size = np.rint(voxels[cut].shape * spacing / max(spacing.min(), 0.8)).clip(1).astype(int).tolist()
            return F.interpolate(torch.tensor(voxels[cut])[None, None], size)[0, 0].numpy().T

        synthetic, acquired = section(comparison.synthetic), section(comparison.acquired)
        pictures += [Picture.of_magnitude(f"{name}, {PLANES[axis]}", section(v)) for name, v in resampled.items()]
        pictures += [
            Picture.of_magnitude("Synthetic", synthetic - black, white - black),
            Picture.of_magnitude("Acquired", acquired - black, white - black),
            Picture.of_error("Error", synthetic - acquired, CT_ERROR if comparison.is_ct else comparison.peak / 2),
        ]
    return pictures
