"""What `tune_speed` returns. All of it follows from the recorded timings."""

import math
from collections.abc import Sequence
from statistics import fmean, median, stdev
from typing import NamedTuple

from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.comparison_report import ComparisonReport
from lemon_widgets.evaluation.report import Value
from lemon_widgets.evaluation.result import SummaryRow, SummaryTable
from lemon_widgets.evaluation.row import Row
from lemon_widgets.messages import Usage
from lemon_widgets.presets.preset import Preset, id_for
from lemon_widgets.provenance import Provenance
from lemon_widgets.storage.records import SpeedRecord, Timing
from lemon_widgets.tuning.load_options import Changes, can_change_answers, changed, words_for
from lemon_widgets.tuning.result import Tuning
from lemon_widgets.tuning.speed_search import FEWEST_PAIRS, WORTHWHILE, mean_wait, wait_of

_T = {3: 4.303, 4: 3.182, 5: 2.776, 6: 2.571}  # Student's, for a 95% interval from this many pairs
_LOSSY = "A quantised cache can change answers"


class _Gain(NamedTuple):
    """How many times as fast as the start, with its 95% interval."""

    ratio: float
    low: float
    high: float
    pairs: int

    @property
    def is_clear(self) -> bool:
        return self.low > 1 and self.ratio >= WORTHWHILE

    def __str__(self) -> str:
        return f"{self.ratio:.2f} times as fast ({self.low:.2f} to {self.high:.2f}, in {self.pairs} fresh pairs of runs)"


def speed_tuning(record: SpeedRecord, start: Preset, prompt: str, *, replayed: bool) -> Tuning:
    fresh = [timing for timing in record.timings if timing.confirms]
    gains = [
        (changes, _gain(fresh, changes, record.reply_tokens)) for changes in _options_in(fresh) if changes
    ]
    chosen = next(
        (changes for changes, gain in gains if gain and gain.is_clear and not can_change_answers(changes)), {}
    )
    presets = {
        words_for(changes): _preset(start, changes, changes == chosen)
        for changes in _options_in(record.timings)
    }
    shown = fresh or [timing for timing in record.timings if not timing.changes]
    rows = [
        _row(record, timing, presets[words_for(changes)], prompt, repeat, replayed)
        for changes in _options_in(shown)
        for repeat, timing in enumerate(each for each in shown if each.changes == changes)
    ]
    trials = SummaryTable(
        _trial(record, changes, presets[words_for(changes)], changes == chosen)
        for changes in _options_in(record.timings)
    )
    trials.sort(key=lambda trial: trial.seconds or math.inf)
    result, analysis = presets[words_for(chosen)], Analysis(rows)
    heads = _heads(analysis, None if result is start else result)
    figures = {
        "sentences": [*_verdict(start, chosen, gains, len(trials) - 1), _method(record, replayed)],
        "columns": heads,
        "timings": _timings(trials, start),
        "tuned": next((place for place, head in enumerate(heads) if head["mark"]), None),
    }
    report = ComparisonReport(analysis, title="Tuning", figures=figures)
    return Tuning(result, start, trials, Comparison(analysis), None, len(record.timings), report)


def _heads(analysis: Analysis, winner: Preset | None) -> list[Value]:
    """A comparison's heads, with the speeds of reading and writing."""
    heads = ComparisonReport(analysis).figures["columns"]
    for head, rows in zip(heads, analysis.columns, strict=True):
        read = [row.usage.prompt_tokens / row.first_token_seconds for row in rows if row.first_token_seconds]
        speeds = {"reads": median(read) if read else None, "writes": head.pop("speed")}
        head["facts"][:0] = [f"{verb} {speed:,.0f} tok/s" for verb, speed in speeds.items() if speed]
        head["mark"] = "Best" if rows[0].preset is winner and len(heads) > 1 else ""
    return list(heads)


def _timings(trials: SummaryTable, start: Preset) -> list[Value]:
    """The trials as a table, under its headings."""
    lines = [
        {"cells": ["Options", "Runs", "Reads, tok/s", "Writes, tok/s", "Wait, s", "Note"], "chosen": False}
    ]
    for trial in trials:
        figures = [(trial.reads, ",.0f"), (trial.writes, ",.1f"), (trial.seconds, ",.2f")]
        note = trial.error or (_LOSSY if trial.changes_answers else "")
        shown = ("" if figure is None else format(figure, form) for figure, form in figures)
        lines.append(
            {"cells": [trial.options or start.name, str(trial.n), *shown, note], "chosen": trial.chosen}
        )
    return lines


def _options_in(timings: Sequence[Timing]) -> list[Changes]:
    return list({words_for(timing.changes): timing.changes for timing in timings}.values())


def _preset(start: Preset, changes: Changes, is_chosen: bool) -> Preset:
    """A name of its own, so that saving it replaces no preset that it was made from."""
    kind = "fast" if is_chosen else "quantised cache" if can_change_answers(changes) else "trial"
    name = f"{start.name.removesuffix(', fast')}, {kind}"
    return changed(start, changes).replace(name=name, id=id_for(name)) if changes else start


def _gain(fresh: list[Timing], changes: Changes, tokens: int) -> _Gain | None:
    sides = ([timing for timing in fresh if timing.changes == each] for each in ({}, changes))
    waits = [
        [mean_wait([timing], timing.changes, tokens) for timing in pair] for pair in zip(*sides, strict=False)
    ]
    logs = [math.log(old / new) for old, new in waits if math.isfinite(old + new)]
    if len(logs) < FEWEST_PAIRS or any(timing.error for timing in fresh if timing.changes == changes):
        return None
    mean, spread = fmean(logs), _T[len(logs)] * stdev(logs) / math.sqrt(len(logs))
    return _Gain(math.exp(mean), math.exp(mean - spread), math.exp(mean + spread), len(logs))


def _verdict(
    start: Preset, chosen: Changes, gains: list[tuple[Changes, _Gain | None]], tried: int
) -> list[str]:
    said = [] if chosen else [f"Nothing was clearly faster than {start.name}, so that is the result."]
    if not tried:
        said.append("There was no time to try other options. Allow more seconds.")
    for changes, gain in gains:
        if not gain:
            said.append(
                f"{words_for(changes)} looked faster, but too few fresh runs finished to confirm that."
            )
        elif changes == chosen:
            said.insert(0, f"{words_for(changes)} is {gain}.")
        elif can_change_answers(changes):
            said.append(f"With a quantised cache it is {gain}. That can change answers, so it is not chosen.")
        else:
            said.append(
                f"{words_for(changes)} was {gain}, which is within the noise or too little to matter."
            )
    return said


def _method(record: SpeedRecord, replayed: bool) -> str:
    read = record.timings[0].prompt_tokens
    when = f" ↻ Replayed from {record.time[:10]}. On another machine, pass fresh=True." if replayed else ""
    return f"A wait is for {record.model} to read {read:,} tokens and write {record.reply_tokens:,}.{when}"


def _trial(record: SpeedRecord, changes: Changes, preset: Preset, is_chosen: bool) -> SummaryRow:
    own = [timing for timing in record.timings if timing.changes == changes]
    good, wait = [timing for timing in own if not timing.error], mean_wait(own, changes, record.reply_tokens)
    writes = [timing.tokens_per_second for timing in good if timing.tokens_per_second]
    return SummaryRow(
        options=words_for(changes),
        n=len(own),
        reads=fmean(timing.prompt_tokens / timing.first_token_seconds for timing in good) if good else None,
        writes=fmean(writes) if writes else None,
        seconds=wait if math.isfinite(wait) else None,
        changes_answers=can_change_answers(changes),
        error=next((timing.error for timing in own if timing.error), None),
        chosen=is_chosen,
        preset=preset,
    )


def _row(
    record: SpeedRecord, timing: Timing, preset: Preset, prompt: str, repeat: int, replayed: bool
) -> Row:
    return Row(
        prompt=prompt,
        model=record.model,
        preset=preset,
        repeat=repeat,
        text=timing.text,
        usage=Usage(timing.prompt_tokens, timing.completion_tokens),
        first_token_seconds=timing.first_token_seconds or None,
        tokens_per_second=timing.tokens_per_second or None,
        seconds=None if timing.error else wait_of(timing, record.reply_tokens),
        error=timing.error,
        replayed=replayed,
        provenance=Provenance.of(record.provenance, record.model, record.time),
        memory=timing.memory,
    )
