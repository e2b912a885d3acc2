"""Asking and scoring presets on rows, within a number of requests.

Replayed requests count as they did when they were made, so that a second run takes the same steps.
"""

from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from lemon_widgets.evaluation.cases import Arm, Case
from lemon_widgets.evaluation.experiment import row_of
from lemon_widgets.evaluation.row import Row
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.tuning.bias import Shares
from lemon_widgets.tuning.candidates import Candidate
from lemon_widgets.tuning.problem import Problem

Ask = Callable[[Arm, list[Asked]], list[Item]]


class Result(NamedTuple):
    row: Row
    shares: Shares | None
    requests: int


class Trials:
    def __init__(self, problem: Problem, ask: Ask) -> None:
        self._problem, self._ask = problem, ask
        self._judged_before = self._judged
        self._asked = self.rows_asked = 0
        self._results: dict[Candidate, dict[int, Result]] = {}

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

    def results(self, candidate: Candidate, cases: Sequence[Case], *, keep: int = 0) -> list[Result]:
        """For as many of the first cases as can be had while `keep` requests are left over."""
        problem, known = self._problem, self._results.setdefault(candidate, {})
        problem.scoring.expectations[candidate.preset] = problem.expectations[candidate.start]
        while missing := [case for case in cases if case.number not in known]:
            affordable = (problem.max_requests - keep - self.spent) // problem.most_requests_a_row
            if affordable < 1:
                break
            known |= self._answered(candidate, missing[:affordable])
        return [known[case.number] for case in cases if case.number in known]

    def _answered(self, candidate: Candidate, cases: list[Case]) -> dict[int, Result]:
        arm = self._problem.starts[candidate.start]._replace(preset=candidate.preset)
        items = self._ask(arm, [case.asked[candidate.start] for case in cases])
        self._asked += sum(map(_requests, items))
        self.rows_asked += len(items)
        rows = [row_of(item, case, arm.preset) for item, case in zip(items, cases, strict=True)]
        return {
            row.case: Result(row, item.answer and item.answer.record.shares, _requests(item))
            for row, item in zip(self._problem.scoring.scored(rows), items, strict=True)
        }


def _requests(item: Item) -> int:
    return item.answer.record.requests if item.answer else 0
