"""What `tune` and `tune_speed` return."""

from dataclasses import dataclass
from typing import Any

from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.comparison_report import ComparisonReport
from lemon_widgets.evaluation.report import Report, clipped
from lemon_widgets.evaluation.result import Result, SummaryRow, SummaryTable
from lemon_widgets.presets.diff import changes_between, show, shown_next
from lemon_widgets.presets.preset import Preset
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.search import Finding


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Result):
    """A better preset, with the evidence for it.

    `comparison` sets `start` against `preset` on the held-out rows, and `trials` has the search's own figures.
    `vote` is what the nearest examples score on those rows with no language model.
    """

    preset: Preset
    start: Preset
    trials: SummaryTable
    comparison: Comparison
    vote: float | None
    requests: int
    _report: Report

    def __repr__(self) -> str:
        figures = self._report.figures
        changes = [
            f"  {field}: {old:.80} -> {new:.80}" for field, old, new in _changes(self.start, self.preset)
        ]
        return "\n".join([*figures["sentences"], *figures["fieldScores"], *changes])


def tuning_of(problem: Problem, found: Finding) -> Tuning:
    start = problem.starts[0].preset
    preset = found.result.preset if found.result else start
    rows = (
        [row for pair in zip(found.before, found.after, strict=True) for row in pair]
        if found.result
        else found.before
    )
    analysis = Analysis(rows, problem.scoring.names, problem.scoring)
    changes = _changes(start, preset)
    figures = {
        "sentences": _sentences(analysis, start, preset, found),
        "changes": [{"cells": cells} for cells in [["field", start.name, preset.name], *changes] if changes],
        "trials": [_trial(trial, analysis) for trial in found.trials],
        "requests": found.requests,
        "tuned": len(analysis.columns) - 1,
    }
    trials, comparison = (
        SummaryTable(map(SummaryRow, found.trials)),
        Comparison(analysis, problem.cases.table),
    )
    report = ComparisonReport(analysis, title="Tuning", figures=figures)
    return Tuning(preset, start, trials, comparison, found.vote, found.requests, report)


def _changes(start: Preset, preset: Preset) -> list[list[str]]:
    return [
        [each.field, show(each.field, each.running), shown_next(each)]
        for each in changes_between(start, preset)
    ]


def _sentences(analysis: Analysis, start: Preset, preset: Preset, found: Finding) -> list[str]:
    verdict, *others = analysis.paragraphs
    if preset is start:
        verdict = f"The search found nothing better than {start.name}, so that is the result. {verdict}"
    said = [
        verdict,
        *others,
        f"These figures are from {len(found.before):,} held-out rows, which the search never saw.",
    ]
    if found.vote is not None:
        own = next(standing for standing in analysis.standings[0] if standing.rows[0].preset is preset)
        said.append(
            f"A vote of the nearest examples, with no language model, scores {own.shown(found.vote)}."
        )
        if own.mean is not None and found.vote >= own.mean:
            said[-1] += " That is as good, so you may not need a model for this."
    return said


def _trial(trial: dict[str, Any], analysis: Analysis) -> dict[str, Any]:
    examples = f"{trial['examples']:,} examples" if trial["examples"] else ""
    examples = f"the {trial['nearest']} nearest of {examples}" if trial["nearest"] else examples
    return {
        "words": ", ".join(filter(None, [trial["preset"], examples, "bias" if trial["bias"] else ""])),
        "prompt": clipped(trial["prompt"] or "", 200),
        "rows": trial["n"],
        "score": analysis.standings[0][0].shown(trial["mean"]),
        "chosen": trial["chosen"],
    }
