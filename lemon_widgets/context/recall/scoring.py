"""Scoring passages by the matches in and around them. The figures were fitted on `benchmarks/talks/tuning`."""

import heapq
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

_SEEDS = 24
_NEAR = 5
# A topic is named once and then talked of, so a match lends more to what follows it than to what precedes it.
_STATED = {step: (0.7 if step > 0 else 0.35) * 0.75 ** (abs(step) - 1) for step in range(-_NEAR, _NEAR + 1)}
_STATED[0] = 1
# A match in a question lends most to the answer.
_ASKED = _STATED | {0: 0.8, 1: 1.2}
# What a term's further matches count for, beside its best.
_AGAIN = 0.3


class Term(NamedTuple):
    """What a match is worth, and the rows whose statements and whose questions hold one."""

    weight: float
    stated: set[int]
    asked: set[int]


def by_words(terms: list[Term], worth: Callable[[int], float]) -> defaultdict[int, float]:
    """The scores of the rows around the best matches. Some of them may lie outside the index."""
    # Many askings of one question must not crowd out its answer, so statements have seeds of their own.
    seeds = _best([(term.weight, term.stated) for term in terms], worth, _SEEDS)
    seeds += _best([(term.weight, term.asked) for term in terms], worth, _SEEDS // 2)
    near = {seed + step for seed in seeds for step in (-2, -1, 0, 1, 2)}
    scores: defaultdict[int, float] = defaultdict(float)
    for weight, stated, asked in terms:
        matches = [
            (row, weight, _STATED if row in stated else _ASKED) for row in (stated & near) | (asked & near)
        ]
        _lend(matches, scores)
    return scores


def add_meaning(scores: defaultdict[int, float], likeness: dict[int, float]) -> None:
    """The nearest passage in meaning counts for as much as the best in words."""
    scale = max(scores.values(), default=1) / max(likeness.values(), default=1)
    _lend([(row, scale * strength, _STATED) for row, strength in likeness.items()], scores)


def _best(matches: list[tuple[float, set[int]]], worth: Callable[[int], float], most: int) -> list[int]:
    own: defaultdict[int, float] = defaultdict(float)
    for weight, rows in matches:
        for row in rows:
            own[row] += weight
    ranked = heapq.nlargest(5 * most, zip(own.values(), own, strict=True))
    return [
        row for _, row in sorted(((score * worth(row), row) for score, row in ranked), reverse=True)[:most]
    ]


def _lend(matches: list[tuple[int, float, dict[int, float]]], scores: defaultdict[int, float]) -> None:
    """Add one term's matches to the scores around them."""
    best: defaultdict[int, float] = defaultdict(float)
    for row, weight, shares in sorted(matches):
        for step, share in shares.items():
            lent, before = weight * share, best[row + step]
            if lent > before:
                best[row + step] = lent
                scores[row + step] += lent - (1 - _AGAIN) * before
            else:
                scores[row + step] += _AGAIN * lent
