"""One run of `tune`: the search, and then the verdict of the rows that it never saw."""

from collections.abc import Callable
from dataclasses import replace

from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.comparison import Comparison, Summary, SummaryRow
from lemon_widgets.evaluation.row import Row
from lemon_widgets.presets.preset import id_for
from lemon_widgets.tuning.candidates import Candidate, examples
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.result import Tuning
from lemon_widgets.tuning.search import Search, Trial
from lemon_widgets.tuning.trials import Trials

# For texts, questions and a count: the indices of the texts that are nearest to each question, the nearest last.
FindNearest = Callable[[list[str], list[str], int], list[tuple[int, ...]]]

_VOTERS = 5


def tuned(
    problem: Problem, trials: Trials, find: FindNearest, expect: Callable[[int], None], session: object
) -> Tuning:
    search, start = Search(problem, trials, expect), Candidate(0, problem.starts[0].preset)
    best = search.best()
    result = _named(best, start) if best else start
    expect(len(problem.held_out) * len({start, result}))
    # The result comes first, while the server may still have its examples.
    after = [each.row for each in trials.results(result, problem.held_out, keep=_kept(problem, trials, best))]
    before = [each.row for each in trials.results(start, problem.held_out[: len(after)])]
    if not before:
        raise LemonError("max_requests was spent before a held-out row could be asked. Raise it.")
    rows = [row for pair in zip(before, after, strict=False) for row in pair] if best else before
    comparison = Comparison(rows, session, problem.scoring.names, problem.scoring, problem.cases.table)
    table = Summary(_line(trial, trial is best) for each in search.tried.values() for trial in each)
    table.sort(key=lambda line: (-line.n, line.mean is None, -(line.mean or 0)))
    vote = _vote(problem, find, before)
    return Tuning(result.preset, start.preset, table, comparison, vote, trials.spent, session)


def _kept(problem: Problem, trials: Trials, best: Trial | None) -> int:
    """Half of what is left is the start's."""
    return (problem.max_requests - trials.spent - problem.most_requests_a_row) // 2 if best else 0


def _named(best: Trial, start: Candidate) -> Candidate:
    """A name of its own, so that saving it replaces no preset that it was made from."""
    name = "Tuned again" if start.preset.name == "Tuned" else "Tuned"
    changes = {"name": name, "id": id_for(name), "description": f"Tuned from {best.candidate.preset.name}."}
    bias = {} if best.bias is None else {"label_bias": best.bias}
    return best.candidate._replace(preset=best.candidate.preset.replace(**changes, **bias))


def _line(trial: Trial, is_chosen: bool) -> SummaryRow:
    preset = trial.candidate.preset
    return SummaryRow(
        preset=preset.name,
        prompt=preset.prompt,
        examples=len(preset.examples),
        nearest=preset.nearest,
        bias=bool(trial.bias or preset.label_bias),
        n=len(trial.scores),
        mean=trial.mean,
        chosen=is_chosen,
    )


def _vote(problem: Problem, find: FindNearest, rows: list[Row]) -> float | None:
    """What the commonest answer among each row's nearest examples scores. A tie goes to the nearest."""
    if not (voters := [example.case for example in examples(problem, 0)]) or problem.scoring.judges:
        return None
    found = find([case.prompt(0) for case in voters], [row.prompt for row in rows], _VOTERS)
    commonest = problem.expectations[0].commonest
    answers = [commonest(voters[index].expected for index in reversed(each)) for each in found]
    return problem.scoring.of_answers([replace(row, error=None) for row in rows], answers)
