"""Intervals and paired tests, over one score for each prompt. Whatever is random is seeded."""

import math
from collections.abc import Sequence
from statistics import NormalDist

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES, _FLIPS, _AT_ONCE = 2000, 10_000, 500
# Past this many prompts, resampling takes seconds, and Student's t gives the same.
_MOST_TO_RESAMPLE = 2000


def wilson(mean: float, count: int) -> tuple[float, float]:
    """The 95% interval of a share. SciPy's takes whole counts alone, and the mean of a prompt's repeats is none."""
    weight = _Z**2 / count
    centre, spread = mean + weight / 2, math.sqrt(weight * mean * (1 - mean) + weight**2 / 4)
    return max(min((centre - spread) / (1 + weight), mean), 0.0), min(
        max((centre + spread) / (1 + weight), mean), 1.0
    )


def bootstrap(values: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of a mean, from two or more values.

    Plain percentiles are too narrow for few prompts, so they are widened as Student's t widens the normal interval.
    """
    import numpy as np
    from scipy import stats

    ordered, count = np.sort(values), len(values)
    if ordered[0] == ordered[-1]:
        return float(ordered[0]), float(ordered[0])
    if count > _MOST_TO_RESAMPLE:
        low, high = stats.t.interval(0.95, count - 1, ordered.mean(), stats.sem(ordered))
    else:
        level = 1 - 2 * stats.norm.sf(stats.t.isf(0.025, count - 1) * math.sqrt(count / (count - 1)))
        options = {"n_resamples": _RESAMPLES, "batch": _AT_ONCE, "method": "percentile", "random_state": 0}
        low, high = stats.bootstrap(
            [ordered], np.mean, confidence_level=min(level, 1 - 1e-9), **options
        ).confidence_interval
    return float(low), float(high)


def paired_p(differences: Sequence[float]) -> float:
    """The two-sided chance of so large a total, if each difference were as likely to have the other sign."""
    if len(real := sorted(each for each in differences if abs(each) > 1e-12)) < 2:
        return 1.0
    import numpy as np
    from scipy import special

    if np.allclose(
        np.abs(real), abs(real[0]), atol=0
    ):  # as for right or wrong, where this is McNemar's exact test
        wins = sum(each > 0 for each in real)
        return min(2 * float(special.bdtr(min(wins, len(real) - wins), len(real), 0.5)), 1.0)
    from scipy import stats  # it is slow to import, and most scores are right or wrong

    if len(real) > _MOST_TO_RESAMPLE:
        return float(stats.ttest_1samp(real, 0).pvalue)
    options = {"n_resamples": _FLIPS, "batch": _AT_ONCE, "random_state": 0}
    return float(stats.permutation_test([real], np.sum, permutation_type="samples", **options).pvalue)


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in the same order, corrected for how many tests were made."""
    corrected, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = corrected[index] = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return corrected
