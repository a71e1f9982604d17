"""Statistics over subjects. Voxels are never the unit: they are far from independent."""

from collections.abc import Sequence

import numpy as np
from scipy import stats


def mean_interval(values: Sequence[float]) -> tuple[float, float | None, float | None]:
    """The mean with its 95% interval by Student's t, which takes two finite values or more."""
    mean = float(np.mean(values))
    if len(values) < 2 or not np.isfinite(mean):
        return mean, None, None
    reach = float(stats.t.ppf(0.975, len(values) - 1) * stats.sem(values))
    return mean, mean - reach, mean + reach


def paired_tests(differences: Sequence[float]) -> dict[str, float | None]:
    """Whether one difference for each subject is normal (Kolmogorov-Smirnov), and whether their mean is zero (Z).

    The normal's mean and spread are estimated, so the first p-value is simulated, as Lilliefors did. The Z-test
    takes the spread as known, which flatters few subjects; `t_p` does not. What cannot be tested is None.
    """
    found: dict[str, float | None] = dict.fromkeys(("ks", "ks_p", "z", "z_p", "t_p"))
    if len(differences) > 1 and np.ptp(differences) > 1e-6:
        test = stats.ttest_1samp(differences, 0)
        found |= {"z": test.statistic, "z_p": 2 * stats.norm.sf(abs(test.statistic)), "t_p": test.pvalue}
        if len(differences) > 3:
            fit = stats.goodness_of_fit(stats.norm, differences, statistic="ks", random_state=0)
            found |= {"ks": fit.statistic, "ks_p": fit.pvalue}
    return {name: None if value is None else float(value) for name, value in found.items()}
