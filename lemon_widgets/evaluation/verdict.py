"""Which preset did best in a comparison, how sure that is, and the sentence that says so."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable
from statistics import fmean, median
from typing import NamedTuple

from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.statistics import bootstrap, holm, paired_p, wilson

SIGNIFICANT = 0.05
_MOST_NAMED = 3
_CUT_OFF = "Cut off by max_tokens or the end of the window"


class Shared(NamedTuple):
    """The prompts that a column and the best one both have a score for, and the mean of each there."""

    n: int
    best: float
    own: float


class Standing(NamedTuple):
    """How one column did by one scorer. A column is one preset on one model. `n` counts prompts, and `errors` requests."""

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
    shared: Shared | None = None

    def median(self, measure: str) -> float | None:
        values = [value for row in self.rows if (value := getattr(row, measure)) is not None]
        return median(values) if values else None

    @property
    def seconds(self) -> float | None:
        """What a row takes. It is a median, so that a load does not count, of each kind of row where a classifier answers some."""
        kinds: dict[str | None, list[float]] = {}
        for row in self.rows:
            if row.seconds is not None:
                kinds.setdefault(row.by, []).append(row.seconds)
        return fmean(map(median, kinds.values()), [len(each) for each in kinds.values()]) if kinds else None

    def shown(self, value: float | None) -> str:
        return (
            "none" if value is None else f"{round(100 * value, 1):g}%" if self.is_share else f"{value:,.4g}"
        )


def columns(rows: list[Row]) -> list[list[Row]]:
    """The rows by model and preset."""
    grouped: dict[object, list[Row]] = {}
    by_identity: dict[object, list[Row]] = {}  # which is far quicker to compare than a preset's content
    for row in rows:
        if (key := (row.model, id(row.preset))) not in by_identity:
            by_identity[key] = grouped.setdefault((row.model, row.preset), [])
        by_identity[key].append(row)
    return list(grouped.values())


def names_of(grouped: list[list[Row]]) -> list[str]:
    """A name for each column that tells it from the others."""
    several = len({column[0].model for column in grouped}) > 1
    names = [column[0].preset.name + (f" on {column[0].model}" if several else "") for column in grouped]
    copies = Counter(names)
    return [f"{name} (column {number})" if copies[name] > 1 else name for number, name in enumerate(names, 1)]


def standings(grouped: list[list[Row]], scorer: str | None) -> list[Standing]:
    """The columns, best first. Two are always set against each other on the prompts that both have a score for."""
    plain = [
        Standing(
            rows,
            name,
            scorer,
            len({row.case for row in rows}),
            sum(row.has_failed or scorer in row._failed_scorers for row in rows if row.error),
        )
        for rows, name in zip(grouped, names_of(grouped), strict=True)
    ]
    if scorer is None:
        return plain
    # A prompt that the scorer passed over wherever it saw a reply, as for want of an expected answer, counts nowhere.
    seen = [row for rows in grouped for row in rows if scorer in row.scores]
    passed_over = {row.case for row in seen} - {row.case for row in seen if row.scores[scorer] is not None}
    is_share = all(row.scores[scorer] in (0, 1, None) for row in seen)
    scores = [_by_prompt(each.rows, scorer, passed_over, is_share=is_share) for each in plain]
    scored = [
        (_estimated(each, list(own.values()), is_share), own) for each, own in zip(plain, scores, strict=True)
    ]

    def rank(pair: tuple[Standing, dict[int, float]]) -> tuple[bool, int, float]:
        standing, own = pair
        losses = sum(math.fsum(_differences(other, own)) > 1e-12 for other in scores if other is not own)
        return standing.mean is None, losses, -(standing.mean or 0)

    (best, top), *others = sorted(scored, key=rank)
    met = [(standing, own) for standing, own in others if top.keys() & own.keys()]
    leads = [_differences(top, own) for _, own in met]
    tests = holm([paired_p(lead) if sum(lead) > 0 else 1.0 for lead in leads])
    tested = {
        standing.name: standing._replace(p_value=p, shared=_shared(top, own))
        for (standing, own), p in zip(met, tests, strict=True)
    }
    return [best, *(tested.get(standing.name, standing) for standing, _ in others)]


def _differences(one: dict[int, float], other: dict[int, float]) -> list[float]:
    return [score - other[case] for case, score in one.items() if case in other]


def _shared(top: dict[int, float], own: dict[int, float]) -> Shared:
    cases = top.keys() & own.keys()
    return Shared(len(cases), fmean(top[case] for case in cases), fmean(own[case] for case in cases))


def _by_prompt(rows: list[Row], scorer: str, passed_over: set[int], *, is_share: bool) -> dict[int, float]:
    """Repeats of a prompt are not independent, so they are averaged first.

    A failed request is wrong where a score is right or wrong. On any other scale, no number can stand for it.
    """
    sums, counts = defaultdict[int, float](float), defaultdict[int, int](int)
    for row in rows:
        score = 0.0 if is_share and row.error and row.counts_as_wrong else row.scores.get(scorer)
        if row.case not in passed_over and score is not None:
            sums[row.case] += score
            counts[row.case] += 1
    return {case: total / counts[case] for case, total in sums.items()}


def _estimated(standing: Standing, scores: list[float], is_share: bool) -> Standing:
    if not scores:
        return standing._replace(n=0)
    mean = fmean(scores)
    low, high = (
        wilson(mean, len(scores)) if is_share else bootstrap(scores) if len(scores) > 1 else (None, None)
    )
    return standing._replace(n=len(scores), mean=mean, low=low, high=high, is_share=is_share)


def sentences(ranked: list[Standing]) -> list[str]:
    """The verdict, and then what it must be read with."""
    best, *others = ranked
    if all(row.has_failed for standing in ranked for row in standing.rows):
        verdict = "Every request failed, so there is no verdict."
        return [verdict, *_how_many(ranked, _CUT_OFF, _is_cut_off)]
    rivals = [(other, other.shared) for other in others if other.shared]
    if best.mean is None:
        verdict = (
            "No reply has a score, so there is no verdict."
            if best.scorer
            else "There is no verdict without expected= or score=."
        )
    elif rivals:
        verdict = _against(best, rivals)
    else:
        verdict = f"{best.name} scores {best.shown(best.mean)} on {_prompts(best.n)}."
    fate = "" if best.mean is None else ", which count as wrong" if best.is_share else ", which have no score"
    return [
        verdict,
        *_how_many(ranked, f"Failed requests{fate}", lambda row: row.counts_as_wrong),
        *_how_many(
            ranked,
            "Requests that met a server that was down, which have no score",
            lambda row: row._is_outage,
        ),
        *_how_many(
            ranked,
            "Replies that the scorer failed on, which have no score",
            lambda row: best.scorer in row._failed_scorers,
        ),
        *_how_many(ranked, _CUT_OFF, _is_cut_off),
    ]


def _is_cut_off(row: Row) -> bool:
    return row.finish_reason == "length"


def _how_many(ranked: list[Standing], what: str, test: Callable[[Row], bool]) -> list[str]:
    counts = [
        f"{count:,} of {len(standing.rows):,}" + (f" under {standing.name}" if len(ranked) > 1 else "")
        for standing in ranked
        if (count := sum(test(row) for row in standing.rows if row.error or row.finish_reason == "length"))
    ]
    return [f"{what}: {_joined(counts)}."] if counts else []


def _prompts(count: int) -> str:
    return f"{count:,} prompt{'s' if count != 1 else ''}"


def _against(best: Standing, rivals: list[tuple[Standing, Shared]]) -> str:
    """The figures are those of the shared prompts. Where rivals share different ones, each has its own sentence."""
    if len({(shared.n, shared.best) for _, shared in rivals}) > 1:
        return " ".join(_against(best, [rival]) for rival in rivals[:_MOST_NAMED])
    count, top = rivals[0][1].n, best._replace(mean=rivals[0][1].best)
    others = sorted(
        (other._replace(mean=shared.own) for other, shared in rivals), key=lambda s: -(s.mean or 0)
    )
    prompts, is_part = _prompts(count), any(standing.n != count for standing in (best, *others))
    where = (
        f", on the {prompts} that {'both' if len(others) == 1 else 'all'} have a score for" if is_part else ""
    )
    close = [other for other in others if (other.p_value or 0) >= SIGNIFICANT]
    if not close:
        word, at_most = ("better", "") if len(others) == 1 else ("best", "at most ")
        return f"{top.name} is {word}: {top.shown(top.mean)} against {at_most}{top.shown(others[0].mean)}{where}."
    if len(close) == len(others):
        return f"{prompts} cannot tell these apart: {listing([top, *others])}{where}."
    worse = [other for other in others if (other.p_value or 0) < SIGNIFICANT]
    return f"{listing([top])} is better than {listing(worse)}, but {prompts} cannot tell it from {listing(close)}."


def listing(ranked: list[Standing]) -> str:
    return _joined([f"{standing.name} at {standing.shown(standing.mean)}" for standing in ranked])


def _joined(names: list[str]) -> str:
    names = names[:_MOST_NAMED] + ([f"{len(names) - _MOST_NAMED} more"] if len(names) > _MOST_NAMED else [])
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))
