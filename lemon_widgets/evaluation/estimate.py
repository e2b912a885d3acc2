"""A table's shares of labels, from the model's answers and a random sample of rows that the user has checked."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.html import paragraph, region, shares_table
from lemon_widgets.evaluation.report import Value
from lemon_widgets.evaluation.result import SummaryRow, SummaryTable
from lemon_widgets.evaluation.statistics import wilson
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.corrections import Corrections
from lemon_widgets.schemas.labels import name_of

FEWEST_CHECKED = 10


class Estimate(SummaryTable):
    """What `Review.estimate` returns: each `label` with its `share`, and the `low` and `high` of a 95% interval.

    `accuracy` has the same three figures for the share of the model's labels that are right.
    """

    def __init__(self, shares: list[SummaryRow], accuracy: SummaryRow, checked: int, rows: int) -> None:
        super().__init__(shares)
        self.accuracy, self.checked, self.rows = accuracy, checked, rows

    def _repr_html_(self) -> str:
        figures = figures_of(self)
        return region("Estimate", paragraph(figures["sentence"]) + shares_table(figures["shares"]))


def figures_of(estimate: Estimate) -> Value:
    """An estimate as it is drawn."""

    def worded(each: SummaryRow) -> Value:
        return each | {"text": f"{each.share:.1%}", "interval": f"{each.low:.1%} to {each.high:.1%}"}

    right = estimate.accuracy
    return {
        "sentence": f"The shares of all {estimate.rows:,} rows, corrected by {estimate.checked:,} that were drawn at random "
        f"and checked. The model was right in {right.share:.0%} of those ({right.low:.0%} to {right.high:.0%}).",
        "shares": [worded(each) | {"label": name_of(each.label)} for each in estimate],
    }


class Sample:
    """Rows drawn at random, the same ones in any order of the table. A larger sample begins with the smaller.

    It leaves out the rows whose labels were known already, as a preset's examples are. They say nothing of the model.
    """

    def __init__(self, corrections: Corrections, size: int) -> None:
        self._corrections, origin = corrections, corrections.origin
        seen, keys = Counter[str](), {}
        # A table that comes from a review has the corrections in its column.
        self._answers = list(corrections.given)
        for row, digest in enumerate(corrections.digests):
            seen[digest] += 1
            was_checked = corrections.was_checked[row]
            if was_checked and digest in origin.answers:
                self._answers[row] = origin.answers[digest]
            if digest not in origin.examples and (digest in origin.answers or not was_checked):
                keys[row] = fingerprint([digest, seen[digest]])
        if not keys:
            raise LemonError(
                "Every row is an example of the preset or was checked before, so none is left to draw."
            )
        self._population, self.rows = list(keys), sorted(keys, key=keys.__getitem__)[:size]

    def estimate(self) -> Estimate:
        """It counts the rows before the first that is unchecked, since those that are passed over may be the hard ones."""
        own, checked = self._corrections, self._corrections.checked()
        count = next((place for place, row in enumerate(self.rows) if row not in checked), len(self.rows))
        if count < (needed := min(FEWEST_CHECKED, len(self.rows))):
            raise LemonError(
                f"An estimate needs the first {needed} rows of the sample checked, and row {count + 1} of it is not."
            )
        pairs = [(self._answers[row], checked[row]) for row in self.rows[:count]]
        answers, others = (
            Counter(self._answers[row] for row in self._population),
            set(range(len(own))) - set(self._population),
        )
        examples = own.origin.examples
        known = (checked.get(row, examples.get(own.digests[row], own.given[row])) for row in others)
        return estimated(own.labels(), answers, pairs, Counter(known))


def estimated(
    labels: Sequence[Any], answers: Counter[Any], pairs: Sequence[tuple[Any, Any]], known: Counter[Any]
) -> Estimate:
    """`answers` counts the model's labels, and `pairs` has its label and the right one in a sample of those rows.

    `known` counts the labels of further rows, which need no estimate. For a label's interval the sample is split in
    two: the rows that the model gave it, and the others. Each part has a Wilson interval, and the two are joined by
    adding their squared widths.
    """
    size, total, counts = answers.total(), answers.total() + known.total(), _corrected(answers, pairs)
    shares = []
    for label in dict.fromkeys([*labels, *(truth for _, truth in pairs), *known]):
        parts = [
            _count(rows, [truth == label for given, truth in pairs if (given == label) is is_given], is_given)
            for is_given, rows in ((True, answers[label]), (False, size - answers[label]))
        ]
        below, above = (math.hypot(*(part[side] for part in parts)) for side in (1, 2))
        figures = counts[label], max(counts[label] - below, 0), min(counts[label] + above, size)
        share, low, high = ((known[label] + figure) / total for figure in figures)
        shares.append(SummaryRow(label=label, share=share, low=low, high=high))
    right, less, more = _count(size, [given == truth for given, truth in pairs], True)
    accuracy = SummaryRow(share=right / size, low=(right - less) / size, high=(right + more) / size)
    return Estimate(shares, accuracy, len(pairs), total)


def _corrected(answers: Counter[Any], pairs: Sequence[tuple[Any, Any]]) -> defaultdict[Any, float]:
    """How many rows have each label, if those that the model gave a label divide as they do in the sample.

    A label that the sample lacks is taken to be right, and mistaken for others, as often as the whole sample is.
    """
    counts = defaultdict[Any, float](float)
    for label, rows in answers.items():
        own = [truth for given, truth in pairs if given == label]
        truths = own or [label if given == truth and label is not None else truth for given, truth in pairs]
        for truth in truths:
            counts[truth] += rows / len(truths)
    return counts


def _count(rows: int, sample: list[bool], guess: bool) -> tuple[float, float, float]:
    """How many of some rows are true, and how far below and above that the interval goes. With no sample, `guess` stands."""
    if not sample:
        return rows * guess, rows * guess, rows * (not guess)
    share = sum(sample) / len(sample)
    low, high = wilson(share, len(sample))
    unchecked = math.sqrt(rows * (rows - len(sample)))  # checked rows are not in doubt
    return rows * share, unchecked * (share - low), unchecked * (high - share)
