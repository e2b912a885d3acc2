"""Asking and scoring presets on rows, within a number of requests.

Replayed requests count as they did when they were made, so that a search that was interrupted takes the same steps.
"""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.cases import Case, Variant
from lemon_widgets.evaluation.comparing import row_of
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.verdict import standings
from lemon_widgets.labels.combining import Combination, Prediction
from lemon_widgets.presets.preset import Preset
from lemon_widgets.runner.batch import Item, Outcome
from lemon_widgets.runner.task import Asked
from lemon_widgets.tuning.bias import Shares
from lemon_widgets.tuning.candidates import Candidate
from lemon_widgets.tuning.problem import Problem

# For a preset, its prompts, and whether they are timed and so asked one at a time.
Ask = Callable[[Variant, list[Asked], bool], list[Item]]


class ScoredRow(NamedTuple):
    """A row under one candidate, with the item that it was made from."""

    row: Row
    item: Item

    @property
    def score(self) -> float | None:
        """A failed request has the score 0."""
        return 0.0 if self.row.counts_as_wrong else self.row.score

    @property
    def shares(self) -> Shares | None:
        outcome = self.item.outcome
        return outcome.answer.record.shares if outcome and outcome.answer else None

    @property
    def requests(self) -> int:
        return self.item.outcome.requests if self.item.outcome else 0


class Finding(NamedTuple):
    """What a search has come to. `before`, `after` and those of `options` are the held-out rows under each preset."""

    # None if nothing was better than the start.
    result: Candidate | None
    before: list[Row]
    after: list[Row]
    options: list[tuple[Candidate, list[Row]]]
    trials: list[dict[str, Any]]
    requests: int
    vote: float | None = None


def mean_score(rows: list[Row]) -> float | None:
    return standings([rows], next((name for row in rows for name in row.scores), None))[0].mean


def trial_line(
    preset: Preset, scores: Sequence[float | None], *, bias: bool = False, chosen: bool = False
) -> dict[str, Any]:
    """A row of `Tuning.trials`."""
    known = [score for score in scores if score is not None]
    return {
        "preset": preset.name,
        "prompt": preset.prompt,
        "examples": len(preset.examples),
        "max_examples": preset.max_examples,
        "nearest": preset.nearest,
        "ask_share": preset.ask_share,
        "bias": bias or bool(preset.label_bias),
        "n": len(scores),
        "mean": fmean(known) if known else None,
        "chosen": chosen,
    }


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
        self._keys: set[str] = set()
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

    def cost(self, candidate: Candidate | None) -> float:
        """The requests that a row has taken under it. A model that is shown no examples often needs a second."""
        own = [result.requests for result in self._results.get(candidate, {}).values()] if candidate else []
        return max(fmean(own), 1) + len(self._problem.scoring.judges) if own else self.requests_a_row

    def kept(self, result: Candidate | None = None) -> int:
        """The requests that the held-out rows will need, under the start and under a result that may be known."""
        problem = self._problem
        both = self.cost(Candidate(0, problem.starts[0].preset)) + self.cost(result)
        spare = 1.05 if both > 2 else 1  # where rows differ in cost, the held-out ones may cost more
        needed = math.ceil(len(problem.held_out) * both * spare) + problem.most_requests_a_row
        return min(needed, problem.max_requests * 2 // 3)  # past that, fewer rows are held out

    def affordable(self) -> int:
        """How many more rows the search can ask for."""
        left = self._problem.max_requests - self.spent - self.kept() - self._problem.most_requests_a_row
        return int(max(left, 0) / self.requests_a_row)

    def results(self, candidate: Candidate, cases: Sequence[Case], *, keep: int = 0) -> list[ScoredRow]:
        """For as many of the first cases as can be had while `keep` requests are left over."""
        problem, known = self._problem, self._results.setdefault(candidate, {})
        while missing := [case for case in cases if case.number not in known]:
            affordable = (problem.max_requests - keep - self.spent) // problem.most_requests_a_row
            if affordable < 1:
                break
            known |= self._answered(candidate, missing[:affordable])
        return [known[case.number] for case in cases if case.number in known]

    def rows(self, candidate: Candidate, cases: list[Case]) -> list[ScoredRow]:
        """All of these cases, whatever they cost."""
        return list(self._answered(candidate, cases).values())

    def finding(
        self, result: Candidate | None, options: list[Candidate], lines: list[dict[str, Any]]
    ) -> Finding:
        """Have the held-out rows answered by the result, by the last of the options, and by the start."""
        problem, cases = self._problem, self._problem.held_out
        asked = [*options[-1:], *([result] if result and result not in options else [])]
        self.expect(len(cases) * (len(asked) + 1))
        start = Candidate(0, problem.starts[0].preset)
        # These come first, while the server may still have their examples. Each may spend its part of what is left.
        for place, candidate in enumerate(asked):
            later = sum(map(self.cost, [*asked[place + 1 :], start]))
            left = problem.max_requests - self.spent - problem.most_requests_a_row
            keep = int(left * later / (later + self.cost(candidate)))
            cases = cases[: len(self.results(candidate, cases, keep=keep))]
        if not (cases := cases[: len(self.results(start, cases))]):
            raise LemonError("max_requests was spent before a held-out row could be asked. Raise it.")
        return self.tested(result, options, cases, self.results)._replace(trials=lines, requests=self.spent)

    def tested(
        self,
        result: Candidate | None,
        options: list[Candidate],
        cases: list[Case],
        answers: Callable[[Candidate, list[Case]], list[ScoredRow]],
    ) -> Finding:
        """These cases under each preset. The replies to the last option, which asks for every row, serve all of them."""
        whole, rows = answers(options[-1], cases) if options else [], dict[Candidate, list[Row]]()
        for option in options:
            combination = self._variant(option).task().combination
            rows[option] = self.under(combination, whole, option.preset) if combination else []
        after = rows.get(result) or [each.row for each in answers(result, cases)] if result else []
        before = [each.row for each in answers(Candidate(0, self._problem.starts[0].preset), cases)]
        return Finding(result, before, after, list(rows.items()), [], 0)

    def under(
        self, combination: Combination, results: list[ScoredRow], preset: Preset | None = None
    ) -> list[Row]:
        """The rows as another combination of the same predictions and replies would have answered them."""
        return self._again(results, preset, combination=combination)

    def always(self, label: int, results: list[ScoredRow]) -> list[Row]:
        """The rows as if each had been given this label."""
        return self._again(results, None, prediction=Prediction(1, {label: 1}, (), 0, None, replayed=True))

    def _again(self, results: list[ScoredRow], preset: Preset | None, **changes: Any) -> list[Row]:
        rows = []
        for row, item in results:
            other = Item(item.request._replace(**changes), item.outcome)
            if result := other.result:
                case, result = (
                    Case(row.case, (), row.expected),
                    result._replace(model=result.model or row.model),
                )
                rows.append(row_of(other, result, case, preset or row.preset, row._expectation))
        return self._problem.scoring.scored(rows)

    def expect(self, more: int) -> None:
        """Tell the progress bar how many more rows are likely to be asked."""
        self._tell(self.rows_asked + more, self.rows_asked)

    def _variant(self, candidate: Candidate) -> Variant:
        return self._problem.starts[candidate.start]._replace(preset=candidate.preset)

    def _answered(self, candidate: Candidate, cases: list[Case]) -> dict[int, ScoredRow]:
        problem = self._problem
        self._tell(None, self.rows_asked)
        is_timed = candidate.preset.ask_share is not None and cases[0].number in {
            case.number for case in problem.held_out
        }
        items = self._ask(self._variant(candidate), [case.asked[candidate.start] for case in cases], is_timed)
        for item in items:
            # Two candidates may make the same request, which the second then replays.
            if (outcome := item.outcome) and not (outcome.replayed and item.request.key in self._keys):
                self._asked, self.rows_asked = self._asked + outcome.requests, self.rows_asked + 1
                self.latest = outcome if outcome.answer else self.latest
        self._keys |= {item.request.key for item in items}
        model = self.latest.model if self.latest else ""
        done = [
            (item, result._replace(model=result.model or model), case)
            for item, case in zip(items, cases, strict=True)
            if (result := item.result)
        ]
        expectation = problem.expectations[candidate.start]
        rows = problem.scoring.scored([row_of(*each, candidate.preset, expectation) for each in done])
        return {row.case: ScoredRow(row, item) for row, (item, _, _) in zip(rows, done, strict=True)}
