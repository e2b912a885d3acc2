"""What stands above a comparison's rows: the verdict, each column's head, and the other scores."""

from statistics import median

from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.verdict import SIGNIFICANT, Standing
from lemon_widgets.tuning.result import Tuning
from lemon_widgets.tuning.speed_result import SpeedTuning
from lemon_widgets.widgets.results.query import clipped
from lemon_widgets.widgets.view import Value

# Below this ratio, the speeds of one preset differ as much from run to run.
_SPEEDS_DIFFER = 1.5
_MOST_CLASSES = 200


def figures(comparison: Comparison) -> Value:
    ranked, sheet = comparison._standings[0], comparison._sheet
    best, *others = ranked
    is_clear = all(other.p_value is not None and other.p_value < SIGNIFICANT for other in others)
    is_tied = any(other.mean == best.mean for other in others)
    mark = "" if best.mean is None or not others else "Best" if is_clear else "" if is_tied else "Highest"
    heads = [
        _head(comparison, standing, differences) | {"mark": mark if standing is best else ""}
        for standing, differences in zip(comparison._in_order(ranked), sheet.differences, strict=True)
    ]
    times = [seconds for each in ranked if each.mean is not None and (seconds := each.median("seconds"))]
    expectation = comparison._expectation(comparison.rows[0])
    fields = expectation.fields if expectation else []
    return {
        "sentences": comparison._paragraphs,
        "columns": heads,
        "top": sheet.names.index(best.name),
        "share": best.is_share,
        "plots": len(times) > 1 and max(times) > _SPEEDS_DIFFER * min(times),
        "scores": [
            {"name": each[0].scorer, "columns": list(map(_score, comparison._in_order(each)))}
            for each in comparison._standings[1:]
        ],
        "fields": [field for field in fields if expectation and expectation.has_labels(field)],
        "sorts": [
            *["score"] * (best.mean is not None),
            *["confidence"] * any(row.confidence is not None for row in comparison.rows),
        ],
    }


def has_classes(comparison: Comparison, standing: Standing, field: str | None) -> bool:
    """Whether the expected answers are labels, which many rows share, and not an answer for each."""
    if not (expectation := comparison._expectation(standing.rows[0])):
        return False
    if expectation.has_labels(field) or expectation.fields:
        return expectation.has_labels(field)
    cases = {row.case: str(row.expected) for row in standing.rows[: 20 * _MOST_CLASSES]}
    return len(set(cases.values())) <= min(len(cases) / 3, _MOST_CLASSES)


def _head(comparison: Comparison, standing: Standing, differences: list[str]) -> Value:
    return {
        "name": standing.name,
        "score": _score(standing),
        "f1": comparison._macro_f1(standing) if has_classes(comparison, standing, None) else None,
        "seconds": standing.median("seconds"),
        "speed": standing.median("tokens_per_second"),
        "facts": standing.rows[0]._model_facts,
        "differences": [clipped(each, 200) for each in differences],
    }


def _score(standing: Standing) -> Value | None:
    if standing.mean is None:
        return None
    interval = (
        "" if standing.low is None else f"{standing.shown(standing.low)} to {standing.shown(standing.high)}"
    )
    numbers = {name: getattr(standing, name) for name in ("mean", "low", "high")}
    return numbers | {"text": standing.shown(standing.mean), "interval": interval}


def speed_figures(tuning: SpeedTuning) -> Value:
    columns, heads = tuning.comparison._columns, figures(tuning.comparison)["columns"]
    for head, rows in zip(heads, columns, strict=True):
        read = [row.usage.prompt_tokens / row.first_token_seconds for row in rows if row.first_token_seconds]
        speeds = {"reads": median(read) if read else None, "writes": head.pop("speed")}
        head["facts"][:0] = [f"{verb} {speed:,.0f} tok/s" for verb, speed in speeds.items() if speed]
        head["mark"] = (
            "Best"
            if rows[0].preset is tuning.preset and len(columns) > 1 and tuning.preset is not tuning.start
            else ""
        )
    chosen = [False, *(trial.chosen for trial in tuning.trials)]
    return {
        "sentences": tuning._sentences(),
        "columns": heads,
        "timings": [
            {"cells": cells, "chosen": flag} for cells, flag in zip(tuning._lines, chosen, strict=True)
        ],
        "tuned": next((place for place, head in enumerate(heads) if head["mark"]), None),
    }


def tuning_figures(tuning: Tuning) -> Value:
    if isinstance(tuning, SpeedTuning):
        return speed_figures(tuning)
    trials = [
        {
            "words": ", ".join(
                filter(None, [trial.preset, _examples(trial.examples, trial.nearest), "bias" * trial.bias])
            ),
            "prompt": clipped(trial.prompt or "", 200),
            "rows": trial.n,
            "score": tuning.comparison._standings[0][0].shown(trial.mean),
            "chosen": trial.chosen,
        }
        for trial in tuning.trials
    ]
    tuned = len(tuning.comparison._columns) - 1
    return {"sentences": tuning._sentences(), "trials": trials, "requests": tuning.requests, "tuned": tuned}


def _examples(count: int, nearest: int | None) -> str:
    return (
        f"the {nearest} nearest of {count:,} examples" if nearest else f"{count:,} examples" if count else ""
    )
