"""Intervals and paired tests, over one score for each prompt. Whatever is random is seeded."""

import itertools
import math
import random
from collections.abc import Sequence
from statistics import NormalDist, fmean

_Z = NormalDist().inv_cdf(0.975)
_RESAMPLES = 2000
_FLIPS = 10_000
_MOST_TO_ENUMERATE = 14
# Past this many prompts, resampling takes seconds, and the normal distribution gives the same.
_MOST_TO_RESAMPLE = 2000


def wilson(mean: float, count: int) -> tuple[float, float]:
    """The 95% interval of a share."""
    weight = _Z**2 / count
    centre, spread = mean + weight / 2, math.sqrt(weight * mean * (1 - mean) + weight**2 / 4)
    return max(min((centre - spread) / (1 + weight), mean), 0.0), min(
        max((centre + spread) / (1 + weight), mean), 1.0
    )


def bootstrap(values: Sequence[float]) -> tuple[float, float]:
    """The 95% interval of a mean, from two or more values.

    Plain percentiles are too narrow for few prompts, so they are widened as Student's t widens the normal interval.
    """
    if len(values) > _MOST_TO_RESAMPLE:
        mean = fmean(values)
        spread = _Z * math.hypot(*(value - mean for value in values)) / len(values)
        return mean - spread, mean + spread
    count, draw, ordered = len(values), random.Random(0).choices, sorted(values)
    means = sorted(sum(draw(ordered, k=count)) / count for _ in range(_RESAMPLES))
    # The first terms of t's expansion about the normal quantile.
    t = _Z + (_Z**3 + _Z) / (4 * (count - 1)) + (5 * _Z**5 + 16 * _Z**3 + 3 * _Z) / (96 * (count - 1) ** 2)
    tail = int(NormalDist().cdf(-t * math.sqrt(count / (count - 1))) * _RESAMPLES)
    return means[tail], means[-1 - tail]


def paired_p(differences: Sequence[float]) -> float:
    """The two-sided chance of so large a total, if each difference were as likely to have the other sign."""
    sizes = sorted(abs(difference) for difference in differences if abs(difference) > 1e-12)
    if not sizes:
        return 1.0
    if len(sizes) > _MOST_TO_RESAMPLE and (len(sizes) > 5 * _MOST_TO_RESAMPLE or sizes[0] != sizes[-1]):
        return math.erfc(abs(math.fsum(differences)) / math.hypot(*sizes) / math.sqrt(2))
    if math.isclose(sizes[0], sizes[-1]):  # as for right or wrong, where this is McNemar's exact test
        wins = sum(difference > 1e-12 for difference in differences)
        return _binomial_p(min(wins, len(sizes) - wins), len(sizes))
    observed = abs(math.fsum(differences)) - 1e-9 * sizes[-1]
    if len(sizes) <= _MOST_TO_ENUMERATE:
        return fmean(abs(total) >= observed for total in _signed_sums(sizes))
    # One random byte picks the signs of eight differences.
    tables = [_signed_sums([*sizes[start : start + 8], *[0.0] * 8][:8]) for start in range(0, len(sizes), 8)]
    draw = random.Random(0).randbytes
    totals = (sum(map(list.__getitem__, tables, draw(len(tables)))) for _ in range(_FLIPS))
    return (1 + sum(abs(total) >= observed for total in totals)) / (1 + _FLIPS)


def _binomial_p(fewer: int, count: int) -> float:
    ways = itertools.accumulate(range(fewer), lambda last, k: last * (count - k) // (k + 1), initial=1)
    return min(1.0, 2 * sum(ways) / (1 << count))


def _signed_sums(sizes: list[float]) -> list[float]:
    sums = [0.0]
    for size in sizes:
        sums = [total + signed for total in sums for signed in (size, -size)]
    return sums


def holm(p_values: Sequence[float]) -> list[float]:
    """The p-values, in the same order, corrected for how many tests were made."""
    corrected, highest = [0.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        highest = corrected[index] = min(1.0, max(highest, (len(p_values) - rank) * p_values[index]))
    return corrected
