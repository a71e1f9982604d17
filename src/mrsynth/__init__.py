"""Synthesize the missing contrasts and the discarded phase of an MR examination."""

from .errors import MrsynthError
from .verbs import sample_phase, synthesize_contrast, train

__all__ = ["MrsynthError", "sample_phase", "synthesize_contrast", "train"]
