"""Synthesize the missing contrasts and the discarded phase of an MR examination."""

from .errors import MrsynthError
from .verbs import (
    check,
    evaluate_contrast,
    evaluate_kspace,
    evaluate_phase,
    export,
    kspace_dataset,
    pack,
    sample_phase,
    simulate_kspace,
    synthesize_contrast,
    train,
)

__all__ = [
    "MrsynthError",
    "check",
    "evaluate_contrast",
    "evaluate_kspace",
    "evaluate_phase",
    "export",
    "kspace_dataset",
    "pack",
    "sample_phase",
    "simulate_kspace",
    "synthesize_contrast",
    "train",
]
