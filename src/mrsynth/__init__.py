"""Synthesize the missing contrasts and the discarded phase of an MR examination."""

from .api.judging import check, evaluate_contrast, evaluate_kspace, evaluate_phase
from .api.models import export, pack, train
from .api.synthesis import kspace_dataset, sample_phase, simulate_kspace, synthesize_contrast
from .common.errors import MrsynthError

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
