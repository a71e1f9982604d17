"""Figures that describe phase (slices, rows, columns) in tissue. None depends on a constant offset."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mrsynth.imaging.geometry import bounding_box
from mrsynth.imaging.physics import TISSUE, wrap

from ..training.losses import diversity


def interior(magnitude: Tensor) -> Tensor:
    """Tissue whose eight neighbours are tissue too."""
    inside = torch.nn.functional.pad(magnitude > TISSUE, [1, 1, 1, 1])
    inside = inside[:, :-2] & inside[:, 1:-1] & inside[:, 2:]
    return inside[..., :-2] & inside[..., 1:-1] & inside[..., 2:]


def describe(phase: Tensor, tissue: Tensor) -> tuple[dict[str, float], np.ndarray]:
    """Singularities for each 1,000 pixels, and the median step and second difference; and log10 of every step."""
    flat, places, row = phase.numpy().ravel(), np.flatnonzero(tissue), phase.shape[2]
    here, above, below, beside, diagonal = (torch.from_numpy(flat[places + by]) for by in (0, -row, row, 1, row + 1))
    down, right = wrap(below - here), wrap(beside - here)
    loop = down + wrap(diagonal - below) - wrap(diagonal - beside) - right
    lengths = torch.hypot(down, right)
    figures = {
        "residues": 1000 * (loop.abs() > torch.pi).float().mean(),
        "step": np.median(lengths),
        "roughness": np.median(wrap(down - here + above).abs()),
    }
    return {name: float(value) for name, value in figures.items()}, (lengths + 1e-3).log10().numpy()


def compare(measured: Tensor, encoded: Tensor, random: list[Tensor], tissue: Tensor) -> dict[str, float]:
    """The random samples' figures beside the measured phase's, and how far the samples lie from it and each other."""
    box = bounding_box(tissue, margin=1)  # Steps reach this far.
    measured, encoded, tissue, *random = (image[box].contiguous() for image in (measured, encoded, tissue, *random))
    truth, true_steps = describe(measured, tissue)
    drawn, drawn_steps = zip(*(describe(phase, tissue) for phase in random), strict=True)
    scores: dict[str, Any] = {}
    for name, value in truth.items():
        scores |= {name: np.mean([figures[name] for figures in drawn]), f"{name}_measured": value}

    def apart(first: Tensor, second: Tensor) -> float:
        return float(diversity(first[:, None], second[:, None], tissue[:, None].float()))

    # Every sample has as many steps as measured phase, so the Wasserstein distance pairs them off in order.
    by_rank = np.sort(np.concatenate(drawn_steps)).reshape(-1, len(random))
    scores["gradient_w1"] = np.abs(by_rank - np.sort(true_steps)[:, None]).mean(dtype=float)
    scores["diversity"] = np.mean([apart(*pair) for pair in combinations(random, 2)])
    scores["encoded_error"] = apart(encoded, measured)
    scores["random_error"] = np.mean([apart(phase, measured) for phase in random])
    return {name: round(float(value), 4) for name, value in scores.items()}
