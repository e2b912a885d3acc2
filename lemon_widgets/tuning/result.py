"""What `tune` and `tune_speed` return."""

from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from lemon_widgets.calls.progress import duration
from lemon_widgets.conversion import pluralized
from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.comparison_report import ComparisonReport, score_value
from lemon_widgets.evaluation.report import Report, clipped
from lemon_widgets.evaluation.result import Result, SummaryRow, SummaryTable
from lemon_widgets.evaluation.verdict import Standing, standings
from lemon_widgets.labels.predicting import BY_WORDS
from lemon_widgets.presets.diff import changes_between, show, shown_next
from lemon_widgets.presets.preset import Preset
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.trials import Finding


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Result):
    """A better preset, with the evidence for it.

    `comparison` sets `start` against `preset` on the held-out rows, and `trials` has the search's own figures.
    `vote` is what the examples score on those rows with no language model. For labels, `options` has the presets
    from the classifier alone to always both, each with its `score` there and its `seconds` a row.
    """

    preset: Preset
    start: Preset
    trials: SummaryTable
    comparison: Comparison
    vote: float | None
    requests: int
    _report: Report
    options: SummaryTable = field(default_factory=SummaryTable)

    def __repr__(self) -> str:
        figures = self._report.figures
        options = [f"  {each['words']}: {each['score']['text']}" for each in figures.get("options", ())]
        changes = [
            f"  {name}: {old:.80} -> {new:.80}" for name, old, new in _changes(self.start, self.preset)
        ]
        return "\n".join([*figures["sentences"], *figures["fieldScores"], *options, *changes])


def tuning_of(problem: Problem, found: Finding) -> Tuning:
    start = problem.starts[0].preset
    preset = found.result.preset if found.result else start
    rows = (
        [row for pair in zip(found.before, found.after, strict=True) for row in pair]
        if found.result
        else found.before
    )
    analysis = Analysis(rows, problem.scoring.names, problem.scoring)
    changes, scorer = _changes(start, preset), analysis.standings[0][0].scorer
    options = [standings([rows], scorer)[0] for _, rows in found.options]
    figures = {
        "sentences": _sentences(analysis, start, preset, found),
        "changes": [{"cells": cells} for cells in [["field", start.name, preset.name], *changes] if changes],
        "trials": [_trial(trial, analysis) for trial in found.trials],
        "options": [_option(each, is_chosen=each.rows is found.after) for each in options],
        "requests": found.requests,
        "tuned": len(analysis.columns) - 1,
    }
    trials, comparison = (
        SummaryTable(map(SummaryRow, found.trials)),
        Comparison(analysis, problem.cases.table),
    )
    report = ComparisonReport(
        analysis, title="Tuning", figures=figures, options=[each.rows[0] for each in options]
    )
    table = SummaryTable(
        SummaryRow(
            preset=(own := each.rows[0].preset),
            ask_share=own.ask_share,
            score=each.mean,
            low=each.low,
            high=each.high,
            seconds=each.seconds,
        )
        for each in options
    )
    return Tuning(preset, start, trials, comparison, found.vote, found.requests, report, table)


def _option(standing: Standing, *, is_chosen: bool) -> dict[str, Any]:
    seconds, share = standing.seconds or 0, standing.rows[0].preset.ask_share
    return {
        "words": _who(share or 0).capitalize(),
        "score": score_value(standing) or {"text": "none", "interval": ""},
        "asked": f"{fmean(row.by != 'classifier' for row in standing.rows):.0%}",
        "seconds": f"{seconds:.2g}"
        if 0.001 <= seconds < 10
        else f"{seconds:,.0f}"
        if seconds > 1
        else "under 0.001",
        "whole": duration(100_000 * seconds),
        "chosen": is_chosen,
    }


def _who(share: float) -> str:
    return {0.0: "the classifier alone", 1.0: "always both"}.get(
        share, f"both, for the least sure {share:.0%}"
    )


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
        f"These figures are from {pluralized(len(found.before), 'held-out row')}, which the search never saw.",
    ]
    if found.options and not found.options[0][0].preset.embedding_model:
        said.append(BY_WORDS)
    if found.vote is not None and not found.options:
        own = next(standing for standing in analysis.standings[0] if standing.rows[0].preset is preset)
        said.append(
            f"A vote of the nearest examples, with no language model, scores {own.shown(found.vote)}."
        )
        if own.mean is not None and found.vote >= own.mean:
            said[-1] += " That is as good, so you may not need a model for this."
    return said


def _trial(trial: dict[str, Any], analysis: Analysis) -> dict[str, Any]:
    count = trial["examples"] if trial["max_examples"] is None else trial["max_examples"]
    examples = f"{count:,} example{'' if count == 1 else 's'}" if count else ""
    examples = f"the {trial['nearest']} nearest of {examples}" if trial["nearest"] else examples
    parts = [trial["preset"], examples, "bias" if trial["bias"] else ""]
    return {
        "words": ", ".join(filter(None, parts))
        if trial["ask_share"] is None
        else _who(trial["ask_share"]).capitalize(),
        "prompt": clipped(trial["prompt"] or "", 200),
        "rows": trial["n"],
        "score": analysis.standings[0][0].shown(trial["mean"]),
        "chosen": trial["chosen"],
    }
