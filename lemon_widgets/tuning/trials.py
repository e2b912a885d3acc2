"""Asking and scoring presets on rows, within a number of requests.

Replayed requests count as they did when they were made, so that a search that was interrupted takes the same steps.
"""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from lemon_widgets.evaluation.cases import Case, Variant
from lemon_widgets.evaluation.comparing import row_of
from lemon_widgets.evaluation.row import Row
from lemon_widgets.runner.batch import Item, Outcome
from lemon_widgets.runner.task import Asked
from lemon_widgets.tuning.bias import Shares
from lemon_widgets.tuning.candidates import Candidate
from lemon_widgets.tuning.problem import Problem

Ask = Callable[[Variant, list[Asked]], list[Item]]


class ScoredRow(NamedTuple):
    """A row under one candidate, with the probability of each label and the requests that it took."""

    row: Row
    shares: Shares | None
    requests: int


class Trials:
    """The rows that each candidate has answered, and what is left of `max_requests`."""

    def __init__(
        self, problem: Problem, ask: Ask, tell: Callable[[int | None, int], None] = lambda *_: None
    ) -> None:
        """`tell` is given the number of rows that are likely to be asked in all, if that is new, and of those that are done."""
        self._problem, self._ask, self._tell = problem, ask, tell
        self._judged_before = self._judged
        self._asked = self.rows_asked = 0
        # The latest answer, which tells what model and server the rows are from.
        self.latest: Outcome | None = None
        self._results: dict[Candidate, dict[int, ScoredRow]] = {}

    @property
    def _judged(self) -> int:
        return sum(judge.requests for judge in self._problem.scoring.judges)

    @property
    def spent(self) -> int:
        return self._asked + self._judged - self._judged_before

    @property
    def requests_a_row(self) -> float:
        return (
            max(self.spent / self.rows_asked, 1) if self.rows_asked else 1 + len(self._problem.scoring.judges)
        )

    def cost(self, candidate: Candidate) -> float:
        """The requests that a row has taken under it. A model that is shown no examples often needs a second."""
        own = [result.requests for result in self._results.get(candidate, {}).values()]
        return max(self.requests_a_row, fmean(own) + len(self._problem.scoring.judges) if own else 0)

    def results(self, candidate: Candidate, cases: Sequence[Case], *, keep: int = 0) -> list[ScoredRow]:
        """For as many of the first cases as can be had while `keep` requests are left over."""
        problem, known = self._problem, self._results.setdefault(candidate, {})
        while missing := [case for case in cases if case.number not in known]:
            affordable = (problem.max_requests - keep - self.spent) // problem.most_requests_a_row
            if affordable < 1:
                break
            known |= self._answered(candidate, missing[:affordable])
        return [known[case.number] for case in cases if case.number in known]

    def rows(self, candidate: Candidate, cases: list[Case]) -> list[Row]:
        """All of these cases, whatever they cost."""
        return [each.row for each in self._answered(candidate, cases).values()]

    def expect(self, more: int) -> None:
        """Tell the progress bar how many more rows are likely to be asked."""
        self._tell(self.rows_asked + more, self.rows_asked)

    def _answered(self, candidate: Candidate, cases: list[Case]) -> dict[int, ScoredRow]:
        variant = self._problem.starts[candidate.start]._replace(preset=candidate.preset)
        self._tell(None, self.rows_asked)
        items = self._ask(variant, [case.asked[candidate.start] for case in cases])
        done = [(item, item.outcome, case) for item, case in zip(items, cases, strict=True) if item.outcome]
        self._asked += sum(outcome.requests for _, outcome, _ in done)
        self.rows_asked += len(items)
        self.latest = next((outcome for _, outcome, _ in done if outcome.answer), self.latest)
        expectation = self._problem.expectations[candidate.start]
        rows = self._problem.scoring.scored([row_of(*each, variant.preset, expectation) for each in done])
        return {
            row.case: ScoredRow(row, outcome.answer and outcome.answer.record.shares, outcome.requests)
            for row, (_, outcome, _) in zip(rows, done, strict=True)
        }
