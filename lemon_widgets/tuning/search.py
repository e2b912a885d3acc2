"""The search of `tune` for any reply but a label of a text: all candidates on a few rows, and in each later round
the better half on more.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean
from typing import NamedTuple

from lemon_widgets.errors import InvalidReply
from lemon_widgets.evaluation.matching import same
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.statistics import paired_p
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.tuning.bias import biased, fitted
from lemon_widgets.tuning.candidates import Candidate, candidates, examples, named, scored_rows
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.trials import Finding, ScoredRow, Trials, mean_score, trial_line

# For texts, questions and a count: the indices of the texts that are nearest to each question, the nearest last.
FindNearest = Callable[[list[str], list[str], int], list[tuple[int, ...]]]

_VOTERS = 5
_ROUNDS = 3
_FEWEST_IN_A_ROUND = 8
# The winner was picked on the rows that test it, so the bar is higher than a verdict's. On random labels,
# fewer than one search in twenty passes it. It takes this many rows to pass it at all.
_CONVINCING, _FEWEST_TO_CONVINCE = 0.01, 8


class Trial(NamedTuple):
    """How a candidate did on the first rows, under its own bias or under a fitted one."""

    candidate: Candidate
    bias: dict[str, float] | None
    scores: list[float | None]
    # The probability of the right label in each row, which tells two trials apart on fewer rows than scores do.
    right_shares: list[float]

    def tuned(self) -> Candidate:
        bias = {} if self.bias is None else {"label_bias": self.bias}
        return self.candidate._replace(preset=self.candidate.preset.replace(**bias))


def search(problem: Problem, trials: Trials, find: FindNearest) -> Finding:
    """The best preset, tested against the start on rows that the search never saw."""
    if problem.labels and not problem.scoring.judges:
        from lemon_widgets.tuning.label_search import LabelSearch  # a replay does without SciPy

        if (by_labels := LabelSearch(problem, trials, problem.labels)).can_learn:
            found = by_labels.run()
            return found._replace(vote=mean_score(found.options[0][1]) if found.options else None)
    rounds = _Rounds(problem, trials)
    best = rounds.best()
    lines = [
        trial_line(trial.candidate.preset, trial.scores, bias=bool(trial.bias), chosen=trial is best)
        for each in rounds.tried.values()
        for trial in each
    ]
    lines.sort(key=lambda line: (-line["n"], line["mean"] is None, -(line["mean"] or 0)))
    found = trials.finding(best and named(best.tuned(), problem.name), [], lines)
    return found._replace(vote=_vote(problem, find, found.before))


class _Rounds:
    """Successive halving of the candidates, on the searched rows."""

    def __init__(self, problem: Problem, trials: Trials) -> None:
        self._problem, self._trials = problem, trials
        self._rows, self._cached = problem.searched, len(scored_rows(problem))
        self._answers = [
            [each.pair[1] for each in examples(problem, index)] for index in range(len(problem.starts))
        ]
        # The latest trials of each candidate.
        self.tried: dict[Candidate, list[Trial]] = {}

    def best(self) -> Trial | None:
        """The best trial, if the searched rows show it to be better than the start."""
        start, *alive = candidates(self._problem)
        first = max(
            self._trials.affordable() // _ROUNDS // _FEWEST_IN_A_ROUND - 1, len(self._problem.starts) - 1, 1
        )
        alive, seen, ranked = alive[:first], 0, list[Trial]()
        for left in range(_ROUNDS, 0, -1):
            rounds = list(self._rounds(len(alive), seen, left))
            self._trials.expect(sum(cost for _, cost in rounds) + 2 * len(self._problem.held_out))
            seen = rounds[0][0]
            if not (found := self._round([start, *sorted(alive, key=lambda each: each.start)], seen)):
                break
            ranked = found
            order = [each for each in dict.fromkeys(trial.candidate for trial in ranked) if each != start]
            alive = order[: math.ceil(len(order) / 2)]
        if not ranked:
            return None
        pairs = zip(ranked[0].scores, self.tried[start][0].scores, strict=False)
        leads = [own - other for own, other in pairs if own is not None and other is not None]
        return ranked[0] if sum(leads) > 0 and paired_p(leads) < _CONVINCING else None

    def _rounds(self, alive: int, seen: int, count: int) -> Iterator[tuple[int, int]]:
        """For each round to come: up to which row it goes, and how many rows it asks. The start is in all."""
        affordable = self._trials.affordable()
        for left in range(count, 0, -1):
            more = affordable // left // (alive + 1)
            more = max(more, min(_FEWEST_TO_CONVINCE - seen, affordable // (alive + 1)))
            # Rows that may be examples are slow to score, and are left to the last round.
            more = min(more, (len(self._rows) if left == 1 else self._cached) - seen)
            seen, affordable = seen + more, affordable - more * (alive + 1)
            yield seen, more * (alive + 1)
            alive = math.ceil(alive / 2)

    def _round(self, alive: list[Candidate], seen: int) -> list[Trial]:
        """The trials, best first. Each candidate is asked all its rows together, so that its examples stay cached."""
        results = {
            each: self._trials.results(each, self._rows[:seen], keep=self._trials.kept()) for each in alive
        }
        results = {each: own for each, own in results.items() if own}
        if alive[0] not in results:
            return []
        count = min(map(len, results.values()))  # fewer than wanted, if rows took more requests than before
        self.tried |= {each: list(self._trials_of(each, own[:count])) for each, own in results.items()}
        trials = [trial for each in results for trial in self.tried[each]]
        worst = min((score for trial in trials for score in trial.scores if score is not None), default=0)
        has_shares = self._problem.scoring.is_by_equality and all(trial.right_shares for trial in trials)

        def merit(trial: Trial) -> tuple[float, int]:
            mean = fmean(worst if score is None else score for score in trial.scores)
            preset = trial.candidate.preset
            cost = 1000 * (preset.nearest or 0) or len(preset.examples)
            return mean + (fmean(trial.right_shares) if has_shares else 0) / 2, -cost

        return sorted(trials, key=lambda trial: (round(merit(trial)[0], 2), merit(trial)[1]), reverse=True)

    def _trials_of(self, candidate: Candidate, results: list[ScoredRow]) -> Iterator[Trial]:
        """A bias needs no request of its own: the recorded probabilities tell what it would have chosen."""
        structure = self._problem.tasks[candidate.start].structure
        yield self._trial(candidate, None, results)
        shares = [result.shares for result in results if result.shares]
        if structure and (labels := structure.asked_for) and shares and not self._problem.scoring.judges:
            answers = [
                labels.names[i] for a in self._answers[candidate.start] if (i := labels.find(a)) is not None
            ]
            yield self._trial(candidate, fitted(shares, labels.names, answers), results)

    def _trial(self, candidate: Candidate, bias: dict[str, float] | None, results: list[ScoredRow]) -> Trial:
        problem = self._problem
        structure, expectation = (
            problem.tasks[candidate.start].structure,
            problem.expectations[candidate.start],
        )
        rows, right = [result.row for result in results], []
        if structure and (labels := structure.asked_for):
            for place, (row, shares) in enumerate((each.row, each.shares) for each in results):
                found = (
                    biased(shares, candidate.preset.label_bias if bias is None else bias) if shares else {}
                )
                if found and bias is not None and not row.has_failed:
                    text = labels.reply(labels.names.index(max(found, key=found.__getitem__)))
                    with contextlib.suppress(InvalidReply):  # a validator may refuse a label
                        rows[place] = replace(row, text=text, parsed=structure.parse(text), error=None)
                wanted = expectation.wanted(row.expected)
                shown = [found.get(name_of(label), 0) for label in labels.values if same(label, wanted)]
                right.append(sum(shown) if found else row.score or 0)
            rows = rows if bias is None else problem.scoring.scored(rows)
        is_share = all(row.score in (0, 1, None) for row in rows)
        return Trial(
            candidate, bias, [0.0 if row.counts_as_wrong and is_share else row.score for row in rows], right
        )


def _vote(problem: Problem, find: FindNearest, rows: list[Row]) -> float | None:
    """What the commonest answer among each row's nearest examples scores. A tie goes to the nearest."""
    if not (voters := [example.case for example in examples(problem, 0)]) or problem.scoring.judges:
        return None
    found = find([case.prompt(0) for case in voters], [row.prompt for row in rows], _VOTERS)
    commonest = problem.expectations[0].commonest
    answers = [commonest(voters[index].expected for index in reversed(each)) for each in found]
    return problem.scoring.of_answers([replace(row, error=None) for row in rows], answers)
