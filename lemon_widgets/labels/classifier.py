"""A classifier for texts: logistic regression on their words, and on their vectors where there are any."""

import functools
import warnings
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse, special
from scipy.sparse.csgraph import connected_components
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

from lemon_widgets.context.nearest import Matrix, terms_of
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.twins import twins

_C = 10
_MOST_TERMS = 20_000
# With many examples, leaving out a third changes the classifier little, and each fit is slow.
_FOLDS, _FEW_FOLDS, _MANY_EXAMPLES = 10, 3, 1000
_SHARPNESS = (0.02, 8.0)


class Features(NamedTuple):
    """The terms and the vectors of some texts. Without an embedding model, a vector has no numbers."""

    terms: list[list[str]]
    vectors: Matrix

    @classmethod
    def of(cls, texts: Sequence[str], vectors: Matrix) -> "Features":
        return cls([["", *terms_of(text)] for text in texts], vectors)  # so that even "?" has a term

    def taken(self, rows: Any) -> "Features":
        return Features([self.terms[row] for row in rows], self.vectors[rows])


class Classifier:
    """Fitted on examples, and calibrated on them by cross-validation. A label is a number below `count`."""

    def __init__(self, texts: Sequence[str], labels: Sequence[int], count: int, vectors: Matrix) -> None:
        self.vectors, self._examples = vectors, Features.of(texts, vectors)
        self._labels, self._count = np.array(labels), count
        self._folds = _folds(texts, labels)
        self._without = functools.cache(self._fit)
        self._without(frozenset())  # now, so that the first rows' time is their own
        unseen = self._scores(self._examples, [{row} for row in range(len(texts))])
        self._sharpness = _sharpness(unseen, self._labels)
        self._confidences = np.sort(self._calibrated(unseen).max(axis=1))

    def probabilities(self, rows: Features, hidden: Sequence[Collection[int]]) -> Matrix:
        """Each label's probability in each row, by a fit that has not seen that row's `hidden` examples."""
        return self._calibrated(self._scores(rows, hidden))

    def ranks(self, texts: Sequence[str], probabilities: Matrix) -> Matrix:
        """For each row, the share of such rows that the classifier is less sure of. A row's own text breaks a tie."""
        sure, known = probabilities.max(axis=1), self._confidences
        below, upto = known.searchsorted(sure, "left"), known.searchsorted(sure, "right")
        chance = np.array([int(fingerprint(text)[:8], 16) / 16**8 for text in texts])
        return np.asarray((below + chance * (upto - below + 1)) / (len(self._confidences) + 1))

    def _calibrated(self, scores: Matrix) -> Matrix:
        return np.asarray(special.softmax(self._sharpness * scores, axis=1).round(9))

    def _scores(self, rows: Features, hidden: Sequence[Collection[int]]) -> Matrix:
        by_folds: dict[frozenset[int], list[int]] = {}
        for row, places in enumerate(hidden):
            by_folds.setdefault(frozenset(self._folds[place] for place in places), []).append(row)
        scores = np.empty((len(hidden), self._count))
        for folds, some in by_folds.items():
            scores[some] = self._without(folds).log_probabilities(rows.taken(some))
        return scores

    def _fit(self, without: frozenset[int]) -> "_Regression":
        rows = [row for row, fold in enumerate(self._folds) if fold not in without]
        # Fewer rows get a lighter penalty, so that a fold's fit is as sure of itself as the whole one.
        c = _C * len(self._folds) / max(len(rows), 1)
        return _Regression(self._examples.taken(rows), self._labels[rows], self._count, c)


class _Regression:
    """One fit. A label that has no example keeps a small probability, so that the model can still give it."""

    def __init__(self, examples: Features, labels: Any, count: int, c: float) -> None:
        self._count, self._least, self._model = count, 0.5 / (len(labels) + count), None
        if len(set(labels)) > 1:
            self._words = TfidfVectorizer(analyzer=list, max_features=_MOST_TERMS).fit(examples.terms)
            with warnings.catch_warnings(
                action="ignore", category=UserWarning
            ):  # of slow convergence, or of many labels
                self._model = LogisticRegression(C=c, max_iter=300).fit(self._matrix(examples), labels)

    def log_probabilities(self, rows: Features) -> Matrix:
        found = np.full((len(rows.terms), self._count), self._least)
        if self._model:
            found[:, self._model.classes_] = self._model.predict_proba(self._matrix(rows))
        return np.asarray(np.log(np.maximum(found, 1e-12)))

    def _matrix(self, rows: Features) -> Any:
        return sparse.hstack(
            [sparse.csr_matrix(rows.vectors), self._words.transform(rows.terms)], format="csr"
        )


def _folds(texts: Sequence[str], labels: Sequence[int]) -> list[int]:
    """A fold for each example. Twins share one, and each label is spread over all."""
    pairs = [(row, other) for row, others in enumerate(twins(texts, texts)) for other in others]
    graph = sparse.coo_array(([1] * len(pairs), tuple(zip(*pairs, strict=True))), shape=(len(texts),) * 2)
    groups = connected_components(graph, directed=False)[1]
    order = sorted(range(len(texts)), key=lambda row: (labels[row], fingerprint(texts[row])))
    count = _FOLDS if len(texts) <= _MANY_EXAMPLES else _FEW_FOLDS
    folds = {group: place % count for place, group in enumerate(dict.fromkeys(groups[order]))}
    return [folds[group] for group in groups]


def _sharpness(scores: Matrix, labels: Any) -> float:
    """The factor on the log probabilities under which they are the chance of being right. Few examples leave it near 1."""

    def loss(factor: float) -> float:
        right = special.log_softmax(factor * scores, axis=1)[np.arange(len(labels)), labels]
        return float(-right.sum() + (factor - 1) ** 2)

    return round(float(optimize.minimize_scalar(loss, bounds=_SHARPNESS, method="bounded").x), 2)
