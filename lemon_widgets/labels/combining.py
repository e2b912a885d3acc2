"""One label from a classifier's probabilities and a model's."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from lemon_widgets.presets.preset import Preset

AnsweredBy = Literal["classifier", "both"]

# Until `tune` has fitted them. The classifier is calibrated, and a small model is too sure of itself.
WEIGHTS = (1.0, 0.5)
# No label is ever ruled out, since either side may be wrong and a server lists only the likeliest tokens.
_LEAST = 1e-3
# What a model's answer counts for where the server gives no logprobs.
_BARE_ANSWER = 0.9


class Prediction(NamedTuple):
    """What a classifier says of one row."""

    # The share of such rows that it is less sure of.
    rank: float
    # The probabilities of the likeliest labels, by their places. The other labels share the rest.
    likeliest: Mapping[int, float]
    # The places of the examples that are most like the row.
    nearest: tuple[int, ...]
    seconds: float
    embedding_model: str | None
    replayed: bool

    def probabilities(self, count: int) -> list[float]:
        rest = max(1 - sum(self.likeliest.values()), 0) / max(count - len(self.likeliest), 1)
        return [self.likeliest.get(label, rest) for label in range(count)]


class Combination(NamedTuple):
    """Which rows the model is asked for, and how its answer is weighed against the classifier's."""

    names: Sequence[str]
    ask_share: float
    weights: tuple[float, float]
    bias: Sequence[float]

    @classmethod
    def of(cls, preset: Preset, names: Sequence[str], bias: Mapping[str, float]) -> "Combination":
        given = preset.label_weights
        weights = given.get("classifier", WEIGHTS[0]), given.get("model", WEIGHTS[1])
        return cls(names, preset.ask_share or 0, weights, [bias.get(name, 0) for name in names])

    def asks(self, prediction: Prediction) -> bool:
        return prediction.rank < self.ask_share

    def label(self, prediction: Prediction, odds: Sequence[float] | None) -> tuple[int, float]:
        """The place of the likeliest label, and its probability. `odds` are the model's, if it was asked."""
        found = prediction.probabilities(len(self.names))
        if odds:
            (first, second), pairs = self.weights, zip(logs(found), logs(odds), self.bias, strict=True)
            scores = [first * own + second * other + bias for own, other, bias in pairs]
            top = max(scores)
            found = [math.exp(score - top) for score in scores]
        return found.index(best := max(found)), round(best / sum(found), 4)


def odds_of(names: Sequence[str], shares: Mapping[str, float] | None, given: int) -> list[float]:
    """A model's probability of each label, from the recorded `shares` or else from the label that it has `given`."""
    if shares:
        return [shares.get(name, 0) for name in names]
    others = (1 - _BARE_ANSWER) / (len(names) - 1)
    return [_BARE_ANSWER if label == given else others for label in range(len(names))]


def logs(probabilities: Sequence[float]) -> list[float]:
    return [math.log(max(each, _LEAST)) for each in probabilities]
