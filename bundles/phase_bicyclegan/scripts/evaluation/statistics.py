"""Figures that describe phase (slices, rows, columns) in tissue. None depends on a constant offset."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.imaging.geometry import bounding_box
from mrsynth.imaging.physics import TISSUE, wrap
from mrsynth.nn.batching import slabs, volume_pool

from ..training.losses import diversity


def interior(magnitude: Tensor) -> Tensor:
    """Tissue whose eight neighbours are tissue too."""
    inside = torch.nn.functional.pad(magnitude > TISSUE, [1, 1, 1, 1])
    inside = inside[:, :-2] & inside[:, 1:-1] & inside[:, 2:]
    return inside[..., :-2] & inside[..., 1:-1] & inside[..., 2:]


def describe(phase: Tensor, tissue: Tensor) -> tuple[dict[str, float], np.ndarray]:
    """Singularities for each 1,000 pixels, and the median step and second difference; and log10 of every step."""
    parts = (_around_each_pixel(phase[part], tissue[part]) for part in slabs(phase.shape))
    is_singular, lengths, bends = (np.concatenate(values) for values in zip(*parts, strict=True))
    figures = {
        "residues": 1000 * is_singular.mean(),
        "step": np.median(lengths, overwrite_input=True),
        "roughness": np.median(bends, overwrite_input=True),
    }
    return {name: float(value) for name, value in figures.items()}, np.log10(lengths + 1e-3, out=lengths)


def compare(measured: Tensor, encoded: Tensor, random: list[Tensor], tissue: Tensor) -> dict[str, float]:
    """The random samples' figures beside the measured phase's, and how far the samples lie from it and each other."""
    box = bounding_box(tissue, margin=1)  # Steps reach this far.
    measured, encoded, tissue, *random = (image[box] for image in (measured, encoded, tissue, *random))
    truth, true_steps = describe(measured, tissue)
    drawn_steps = np.empty((len(random), len(true_steps)), np.float32)

    def described(phase: Tensor, row: np.ndarray) -> dict[str, float]:
        figures, row[:] = describe(phase, tissue)
        return figures

    def apart(first: Tensor, second: Tensor) -> float:
        parts = ((first[part, None], second[part, None], tissue[part, None].float()) for part in slabs(tissue.shape))
        return sum(float(diversity(*images) * images[2].sum()) for images in parts) / len(true_steps)

    with volume_pool([tissue.shape]) as pool:
        drawn = list(pool.map(described, random, drawn_steps))
    scores: dict[str, Any] = {}
    for name, value in truth.items():
        scores |= {name: np.mean([figures[name] for figures in drawn]), f"{name}_measured": value}
    scores["gradient_w1"] = _wasserstein_(drawn_steps.ravel(), true_steps)
    scores["diversity"] = np.mean([apart(*pair) for pair in combinations(random, 2)])
    scores["encoded_error"] = apart(encoded, measured)
    scores["random_error"] = np.mean([apart(phase, measured) for phase in random])
    return {name: round(float(value), 4) for name, value in scores.items()}


def _around_each_pixel(phase: Tensor, tissue: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Whether phase winds around a pixel's corner, and the sizes of its step and of its second difference."""
    flat, places, row = phase.numpy().ravel(), np.flatnonzero(tissue.numpy()), phase.shape[2]
    here, above, below, beside, diagonal = (torch.from_numpy(flat[places + by]) for by in (0, -row, row, 1, row + 1))
    down, right = wrap(below - here), wrap(beside - here)
    loop = down + wrap(diagonal - below) - wrap(diagonal - beside) - right
    return loop.abs() > torch.pi, torch.hypot(down, right), wrap(down - here + above).abs()


def _wasserstein_(many: np.ndarray, few: np.ndarray) -> float:
    """With a whole number of `many` for each of `few`, the distance pairs them off in order. Both get sorted."""
    many.sort()
    few.sort()
    return float(np.mean([np.abs(column - few).mean(dtype=float) for column in many.reshape(len(few), -1).T]))
