"""Figures that describe phase (slices, rows, columns) in tissue. None depends on a constant offset."""

from itertools import combinations
from typing import Any

import numpy as np
import torch
from scipy.stats import wasserstein_distance
from torch import Tensor

from mrsynth.imaging.geometry import bounding_box
from mrsynth.imaging.physics import TISSUE, steps, wrap

from ..training.losses import diversity


def interior(magnitude: Tensor) -> Tensor:
    """Tissue whose eight neighbours are tissue too."""
    outside = torch.nn.functional.pad(magnitude <= TISSUE, [1, 1, 1, 1], value=True)
    return torch.max_pool2d(outside.float(), 3, stride=1) == 0


def describe(phase: Tensor, tissue: Tensor) -> tuple[dict[str, float], np.ndarray]:
    """Singularities for each 1,000 pixels, and the median step and second difference; and log10 of every step."""
    down, right = wrap(steps(phase[:, None])).unbind(1)
    loop = down + right.roll(-1, 1) - down.roll(-1, 2) - right
    lengths = torch.hypot(down, right)[tissue]
    figures = {
        "residues": 1000 * (loop[tissue].abs() > torch.pi).float().mean(),
        "step": lengths.median(),
        "roughness": wrap(down - down.roll(1, 1))[tissue].abs().median(),
    }
    return {name: float(value) for name, value in figures.items()}, (lengths + 1e-3).log10().numpy()


def compare(measured: Tensor, encoded: Tensor, random: list[Tensor], tissue: Tensor) -> dict[str, float]:
    """The random samples' figures beside the measured phase's, and how far the samples lie from it and each other."""
    box = bounding_box(tissue, margin=2)  # A second difference reaches this far.
    measured, encoded, tissue, *random = (image[box] for image in (measured, encoded, tissue, *random))
    truth, true_steps = describe(measured, tissue)
    drawn, drawn_steps = zip(*(describe(phase, tissue) for phase in random), strict=True)
    scores: dict[str, Any] = {}
    for name, value in truth.items():
        scores |= {name: np.mean([figures[name] for figures in drawn]), f"{name}_measured": value}

    def apart(first: Tensor, second: Tensor) -> float:
        return float(diversity(first[:, None], second[:, None], tissue[:, None].float()))

    # NumPy sorts many times faster than the argsort that SciPy would need.
    scores["gradient_w1"] = wasserstein_distance(np.sort(np.concatenate(drawn_steps)), np.sort(true_steps))
    scores["diversity"] = np.mean([apart(*pair) for pair in combinations(random, 2)])
    scores["encoded_error"] = apart(encoded, measured)
    scores["random_error"] = np.mean([apart(phase, measured) for phase in random])
    return {name: round(float(value), 4) for name, value in scores.items()}
