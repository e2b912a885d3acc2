"""A bias for each label, which undoes a model's leaning towards some of them."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

Shares = dict[str, float]

# What a label that the server did not list is taken to have, so that it gets a large bias and not an endless one.
_LEAST = 1e-4
_STEPS = 10


def fitted(rows: Sequence[Shares], labels: Sequence[str], answers: Sequence[str]) -> dict[str, float]:
    """The bias under which each label has, on average, the share that it has of `answers`."""
    counts = Counter(answers)
    wanted = {label: (counts[label] + 1) / (len(answers) + len(labels)) for label in labels}
    bias = dict.fromkeys(labels, 0.0)
    floored = [{label: max(row.get(label, 0), _LEAST) for label in labels} for row in rows]
    for _ in range(_STEPS):
        # One row that is just as wanted keeps a label that few rows have from running away.
        found = [wanted, *(biased(row, bias) for row in floored)]
        bias = {
            name: b + math.log(wanted[name] / fmean(row[name] for row in found)) for name, b in bias.items()
        }
    centre = fmean(bias.values())
    return {label: round(number - centre, 2) for label, number in bias.items()}


def biased(shares: Shares, bias: dict[str, float]) -> Shares:
    weights = {label: share * math.exp(bias.get(label, 0)) for label, share in shares.items()}
    total = sum(weights.values())
    return {label: weight / total for label, weight in weights.items()}
