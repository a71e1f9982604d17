"""Synthesize the missing contrasts and the discarded phase of an MR examination."""

from .errors import MrsynthError
from .verbs import evaluate_phase, kspace_dataset, sample_phase, simulate_kspace, synthesize_contrast, train

__all__ = [
    "MrsynthError",
    "evaluate_phase",
    "kspace_dataset",
    "sample_phase",
    "simulate_kspace",
    "synthesize_contrast",
    "train",
]
