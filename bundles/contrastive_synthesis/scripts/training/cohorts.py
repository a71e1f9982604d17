"""Which training subjects are alike, and how often each is drawn."""

from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np

from mrsynth.cohorts.splits import Subject
from mrsynth.training.cache import Notes


def cohort_of(subject: Subject, notes: Notes) -> Hashable:
    """A cohort shares its name or folder, its contrasts, and whether it has skulls and thin slices."""
    return subject.cohort or subject.name.parent, frozenset(subject.scans), notes["stripped"], notes["isotropic"]


def chances(cohorts: Sequence[Hashable]) -> np.ndarray:
    """The chance of each subject, such that a cohort's share goes with the square root of its size.

    Equal chances would drown a small cohort, and equal shares would have it learnt by heart.
    """
    sizes = Counter(cohorts)
    weights = np.array([sizes[cohort] ** -0.5 for cohort in cohorts])
    return weights / weights.sum()
