"""What a comparison's scored rows come to: the ranking by each score, the verdict, and the confusion of labels."""

import functools
import json
from collections.abc import Sequence
from typing import Any

from lemon_widgets.evaluation.expectation import Confusion, Expectation, cell_counts, macro_f1
from lemon_widgets.evaluation.matching import once
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.evaluation.sheet import Sheet
from lemon_widgets.evaluation.verdict import Standing, columns, listing, sentences, standings

_LONGEST_ANSWER = 60


class Analysis:
    """Each figure is worked out when it is first wanted. A column is one preset on one model."""

    def __init__(self, rows: list[Row], scorers: Sequence[str] = (), scoring: Scoring | None = None) -> None:
        self.rows, self.scorers, self._scoring = rows, list(scorers), scoring
        # The scores that are those of a record's fields, each with its field.
        self.fields = scoring.fields if scoring else {}
        self._is_by_equality = bool(scoring and scoring.is_by_equality)
        self._confusions: dict[object, Confusion | None] = {}

    def __getstate__(self) -> dict[str, Any]:
        """The user's scorers cannot be pickled, and are needed only for the baseline."""
        return {"baseline": self.baseline} | vars(self) | {"_scoring": None}

    @functools.cached_property
    def columns(self) -> list[list[Row]]:
        return columns(self.rows)

    @functools.cached_property
    def standings(self) -> list[list[Standing]]:
        """For each score, the columns with the best first."""
        return [standings(self.columns, scorer) for scorer in self.scorers] or [standings(self.columns, None)]

    @functools.cached_property
    def sheet(self) -> Sheet:
        first = self.standings[0][0]
        return Sheet(self.columns, first.scorer if first.is_share else None)

    @functools.cached_property
    def has_pictures(self) -> bool:
        return any(row.image for row in self.rows)

    def in_order(self, ranked: list[Standing]) -> list[Standing]:
        """In the order of the columns."""
        return sorted(ranked, key=lambda standing: self.sheet.names.index(standing.name))

    @functools.cached_property
    def baseline(self) -> float | None:
        """The first score of always giving the commonest expected answer."""
        rows = self._expected_rows
        return (
            self._scoring.of_answers(rows, [self._commonest] * len(rows)) if self._scoring and rows else None
        )

    def confusion(self, standing: Standing, field: str | None) -> Confusion | None:
        if (key := (standing.name, field)) not in self._confusions:
            expectation, rows = (
                expectation_of(standing.rows[0]),
                (row for row in standing.rows if not row._is_outage),
            )
            self._confusions[key] = expectation.confusion(rows, field) if expectation else None
        return self._confusions[key]

    def macro_f1(self, standing: Standing) -> float | None:
        field, expectation = self.fields.get(standing.scorer or ""), expectation_of(standing.rows[0])
        if not (expectation and (found := self.confusion(standing, field))):
            return None
        return macro_f1(cell_counts(found), counts_others=expectation.has_labels(field))

    @functools.cached_property
    def verdicts(self) -> list[list[str]]:
        """The sentences of each score that is not a field's."""
        if self.has_pictures:  # they are judged by eye
            return []
        whole = [ranked for ranked in self.standings if ranked[0].scorer not in self.fields]
        said = list(map(sentences, whole))
        for ranked, own in zip(whole, said, strict=True) if len(whole) > 1 else ():
            own[0] = f"By {ranked[0].scorer}: {own[0]}"
        if self._is_by_equality and whole[0][0].mean is not None:
            always = json.dumps(self._commonest, ensure_ascii=False, default=str)
            always = always if len(always) <= _LONGEST_ANSWER else "the commonest answer"
            said[0].append(f"Always {always} scores {whole[0][0].shown(self.baseline)}.")
        if not (self.rows[0]._expectation or self.scorers) and self.agreement is not None:
            same, count = self.sheet.agreement
            who = "The two" if len(self.columns) == 2 else f"All {len(self.columns)}"
            said[0].append(
                f"{who} give the same answer to {same:,} of {count:,} prompt{'' if count == 1 else 's'} ({self.agreement:.0%})."
            )
        return said

    @property
    def agreement(self) -> float | None:
        if len(self.columns) < 2 or self.has_pictures:
            return None
        same, count = self.sheet.agreement
        return same / count if count else None

    @property
    def paragraphs(self) -> list[str]:
        """The verdicts, of which the first sentence stands alone."""
        first, *others = self.verdicts or [[""]]
        return list(filter(None, [first[0], " ".join(first[1:]), *map(" ".join, others)]))

    @property
    def field_scores(self) -> list[str]:
        fields = ((self.fields.get(ranked[0].scorer or ""), ranked) for ranked in self.standings)
        return [f"The field {field}: {listing(ranked)}." for field, ranked in fields if field]

    @functools.cached_property
    def _expected_rows(self) -> list[Row]:
        """A row for each prompt that has an expected answer."""
        if not (expectation := expectation_of(self.rows[0])):
            return []
        counts = once(expectation.counts)
        return [row for row in self.columns[0] if not row.repeat and counts(row.expected)]

    @functools.cached_property
    def _commonest(self) -> Any:
        expectation = expectation_of(self.rows[0])
        return expectation and expectation.commonest(row.expected for row in self._expected_rows)


def expectation_of(row: Row) -> Expectation | None:
    """What a row's expected answer means, if it is clear which part of the reply it stands for."""
    return row._expectation if row._expectation and row._expectation.is_clear else None
