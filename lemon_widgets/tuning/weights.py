"""Fitting how a classifier's probabilities and a model's are combined: a weight for each, and a bias for each label."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize, special

from lemon_widgets.labels.combining import WEIGHTS, logs

Probabilities = Sequence[Sequence[float]]

# How far a weight is expected to be from its default, and a bias from just undoing the model's leaning.
_WEIGHT_SPREAD, _BIAS_SPREAD = 0.7, 0.5
_LARGEST_WEIGHT = 5


def without_leaning(model: Probabilities) -> Any:
    """The model's log probabilities, less each label's log mean probability. A small model favours some labels in every row."""
    own = np.array([logs(row) for row in model])
    return own - np.log(np.exp(own).mean(axis=0))


def fitted_weights(
    classifier: Probabilities, model: Probabilities, right: Sequence[int]
) -> tuple[tuple[float, float], list[float]]:
    """The weights and biases under which the `right` labels are likeliest, with a light penalty."""
    sides = np.array([[logs(row) for row in classifier], without_leaning(model)])
    truth = np.eye(sides.shape[2])[list(right)]
    start = np.array([*WEIGHTS, *[0.0] * truth.shape[1]])
    spread = np.array([_WEIGHT_SPREAD] * 2 + [_BIAS_SPREAD] * truth.shape[1])

    def loss(numbers: Any) -> tuple[float, Any]:
        found = special.log_softmax(np.tensordot(numbers[:2], sides, 1) + numbers[2:], axis=1)
        errors, away = np.exp(found) - truth, (numbers - start) / spread
        slope = np.concatenate([(sides * errors).sum(axis=(1, 2)), errors.sum(axis=0)])
        return away @ away / 2 - (found * truth).sum(), slope + away / spread

    bounds = [(0, _LARGEST_WEIGHT)] * 2 + [(None, None)] * truth.shape[1]
    first, second, *bias = optimize.minimize(loss, start, jac=True, bounds=bounds).x
    whole = np.array(bias) + second * (sides[1][0] - logs(model[0]))
    return (round(float(first), 2), round(float(second), 2)), (whole - whole.mean()).round(2).tolist()
