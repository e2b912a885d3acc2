"""Which preset did best in a comparison, how sure that is, and the sentence that says so."""

from collections import Counter, defaultdict
from statistics import fmean
from typing import NamedTuple

from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.statistics import bootstrap, holm, paired_p, wilson

_SIGNIFICANT = 0.05


class Standing(NamedTuple):
    """One preset on one model, by one scorer. `n` counts prompts, and `errors` requests."""

    rows: list[Row]
    name: str
    scorer: str | None
    n: int
    errors: int
    mean: float | None = None
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    is_share: bool = False

    def shown(self, value: float | None) -> str:
        return (
            "none" if value is None else f"{round(100 * value, 1):g}%" if self.is_share else f"{value:,.4g}"
        )


def columns(rows: list[Row]) -> list[list[Row]]:
    """The rows by model and preset."""
    grouped: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row.model, row.preset].append(row)
    return list(grouped.values())


def names_of(grouped: list[list[Row]]) -> list[str]:
    """A name for each column that tells it from the others."""
    several = len({column[0].model for column in grouped}) > 1
    names = [column[0].preset.name + (f" on {column[0].model}" if several else "") for column in grouped]
    copies = Counter(names)
    return [f"{name} (column {number})" if copies[name] > 1 else name for number, name in enumerate(names, 1)]


def standings(grouped: list[list[Row]], scorer: str | None) -> list[Standing]:
    """The columns, best first. Each of the others is tested against the best, on the prompts that both have."""
    plain = [
        Standing(
            rows, name, scorer, len({row.case for row in rows}), sum(_failed(row, scorer) for row in rows)
        )
        for rows, name in zip(grouped, names_of(grouped), strict=True)
    ]
    if scorer is None:
        return plain
    # A prompt that the scorer passed over wherever it saw a reply, as for want of an expected answer, counts nowhere.
    seen = [row for rows in grouped for row in rows if scorer in row.scores]
    passed_over = {row.case for row in seen} - {row.case for row in seen if row.scores[scorer] is not None}
    is_share = all(row.scores[scorer] in (0, 1, None) for row in seen)
    scored = [(standing, _by_prompt(standing.rows, scorer, passed_over)) for standing in plain]
    ranked = [(_estimated(standing, list(scores.values()), is_share), scores) for standing, scores in scored]
    ranked.sort(key=lambda pair: (pair[0].mean is None, -(pair[0].mean or 0)))
    (best, top), *others = ranked
    tests = holm([paired_p([top[case] - own[case] for case in own if case in top]) for _, own in others])
    return [best, *(standing._replace(p_value=p) for (standing, _), p in zip(others, tests, strict=True))]


def _failed(row: Row, scorer: str | None) -> bool:
    return row.error is not None and scorer not in row.scores


def _by_prompt(rows: list[Row], scorer: str, passed_over: set[int]) -> dict[int, float]:
    """Repeats of a prompt are not independent, so they are averaged first. A failed request scores 0."""
    scores = defaultdict(list)
    for row in rows:
        if row.case not in passed_over and (score := row.scores.get(scorer, 0.0)) is not None:
            scores[row.case].append(score)
    return {case: fmean(repeats) for case, repeats in scores.items()}


def _estimated(standing: Standing, scores: list[float], is_share: bool) -> Standing:
    if not scores:
        return standing._replace(n=0)
    mean = fmean(scores)
    low, high = (
        wilson(mean, len(scores)) if is_share else bootstrap(scores) if len(scores) > 1 else (None, None)
    )
    return standing._replace(n=len(scores), mean=mean, low=low, high=high, is_share=is_share)


def sentence(ranked: list[Standing]) -> str:
    best, *others = ranked
    prompts = f"{best.n:,} prompt{'s' if best.n != 1 else ''}"
    failed, total = sum(s.errors for s in ranked), sum(len(s.rows) for s in ranked)
    if failed == total:
        return "Every request failed, so there is no verdict."
    if best.mean is None:
        verdict = (
            "No reply has a score, so there is no verdict."
            if best.scorer
            else "There is no verdict without expected= or score=."
        )
    elif not others:
        verdict = f"{best.name} scores {best.shown(best.mean)} on {prompts}."
    else:
        verdict = _against(best, others, prompts)
    zero = f", and score{'s' if failed == 1 else ''} 0" if best.mean is not None else ""
    return verdict + (f" {failed:,} of {total:,} requests failed{zero}." if failed else "")


def _against(best: Standing, others: list[Standing], prompts: str) -> str:
    close = [other for other in others if other.p_value is None or other.p_value >= _SIGNIFICANT]
    if not close:
        word, at_most = ("better", "") if len(others) == 1 else ("best", "at most ")
        return (
            f"{best.name} is {word}: {best.shown(best.mean)} against {at_most}{best.shown(others[0].mean)}."
        )
    if len(close) == len(others):
        return f"{prompts} cannot tell these apart: {_listing([best, *others])}."
    worse = [other for other in others if other.p_value is not None and other.p_value < _SIGNIFICANT]
    return f"{_listing([best])} is better than {_listing(worse)}, but {prompts} cannot tell it from {_listing(close)}."


def _listing(ranked: list[Standing], most: int = 3) -> str:
    names = [f"{standing.name} at {standing.shown(standing.mean)}" for standing in ranked[:most]]
    names += [f"{len(ranked) - most} more"] if len(ranked) > most else []
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
