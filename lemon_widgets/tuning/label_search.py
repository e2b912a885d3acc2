"""The search of `tune` for a schema of labels, in which a classifier and the model answer together.

It picks the model's prompt and examples on a few rows, fits the combination on more, and then tests each share of
rows that the model can be asked for on the held-out ones.
"""

import math
from collections import Counter
from collections.abc import Iterator
from statistics import fmean
from typing import Any

import numpy as np
from scipy import special

from lemon_widgets.evaluation.cases import Case
from lemon_widgets.evaluation.statistics import paired_p
from lemon_widgets.labels.combining import Combination
from lemon_widgets.presets.preset import id_for
from lemon_widgets.schemas.labels import Labels
from lemon_widgets.tuning.candidates import Candidate, RowExample, example_tokens, examples_from, named
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.trials import Finding, ScoredRow, Trials, trial_line
from lemon_widgets.tuning.weights import fitted_weights, without_leaning

_SHARES = (0, 0.1, 0.25, 0.5, 1)
_SHOWN, _MOST_SHOWN, _NEAREST = 16, 32, 8
_ROWS_TO_PICK_ON = 24
_FOLDS = 5
_ONE_POINT = 0.01
# The result is picked among several on the rows that test it, so it needs a lower p-value than the usual 0.05.
_CONVINCING = 0.02


class LabelSearch:
    """A *start* is a preset that the user gave. Every candidate made of one has all searched rows as its examples. Where one is scored on them, the classifier is cross-validated."""

    def __init__(self, problem: Problem, trials: Trials, labels: Labels) -> None:
        self._problem, self._trials, self._labels = problem, trials, labels
        self._examples = [
            list(examples_from(problem, at, problem.searched)) for at in range(len(problem.starts))
        ]
        self._right = {
            each.case.number: labels.find(each.answer) or 0 for pool in self._examples for each in pool
        }
        self._start = Candidate(0, problem.starts[0].preset)
        self._lines: list[dict[str, Any]] = []

    @property
    def can_learn(self) -> bool:
        """Whether the rows are text, with examples of several labels. Those with attachments are no examples."""
        is_text = all(isinstance(asked, str) for case in self._problem.cases.cases for asked in case.asked)
        return is_text and all(len({each.answer for each in pool}) > 1 for pool in self._examples)

    def run(self) -> Finding:
        problem, trials = self._problem, self._trials
        candidates = [each for start in range(len(problem.starts)) for each in self._candidates(start)]
        rows = self._unshown(candidates) or self._unshown([])  # a row is never shown to itself
        trials.expect(len(rows) + 2 * len(problem.held_out) + _ROWS_TO_PICK_ON * (len(candidates) - 1))
        # All is embedded first, so that the server need not swap its two models.
        for candidate in candidates[::2]:
            trials.rows(_with(candidate, ask_share=0), [*problem.searched, *problem.held_out])
        few = rows[: min(_ROWS_TO_PICK_ON, max(trials.affordable() // (2 * len(candidates)), 1))]
        rivals = {each: trials.results(each, few, keep=trials.kept()) for each in self._as_given()}
        self._lines += [
            trial_line(each.preset, [r.score for r in own]) for each, own in rivals.items() if own
        ]
        base = self._pick(candidates, few)
        fitted = [
            each
            for each in trials.results(base, self._unshown([base], few), keep=trials.kept(base))
            if each.item.odds
        ]
        trials.expect(2 * len(problem.held_out))
        if len(fitted) < 2:
            return trials.finding(None, [], self._lines)
        options, scores = self._options(base, fitted), self._cross_validated(fitted)
        means = [fmean(own.values()) if own else -math.inf for own in scores]
        place = next(at for at, mean in enumerate(means) if mean >= max(means) - _ONE_POINT)
        result = self._result(options[place], scores[place], fitted, rivals)
        options = [each if each is result else _of_share(each) for each in options]
        self._lines[:0] = [
            trial_line(each.preset, list(own.values()), chosen=each is result)
            for each, own in zip(options, scores, strict=True)
        ]
        return trials.finding(result, options, self._lines)

    def _as_given(self) -> list[Candidate]:
        """The start, and each other preset whose own examples a candidate replaces."""
        starts = enumerate(self._problem.starts)
        return [Candidate(at, start.preset) for at, start in starts if not at or start.preset.examples]

    def _candidates(self, start: int) -> Iterator[Candidate]:
        """A start with as many examples shown to the model as suit the window, and with none."""
        pool, preset = self._examples[start], self._problem.starts[start].preset
        unset = dict.fromkeys(["nearest", "label_bias", "label_weights"])
        whole = preset.replace(examples=[each.pair for each in pool], ask_share=1, **unset)
        candidate = Candidate(start, whole, tuple(each.case.number for each in pool))
        count = min(max(_SHOWN, min(len(self._labels.values), _MOST_SHOWN)), len(pool) // 3)
        while sum(each.tokens for each in self._shown(_with(candidate, max_examples=count))) > example_tokens(
            preset
        ):
            count = count * 3 // 4
        yield _with(candidate, max_examples=count)
        yield _with(candidate, max_examples=0)

    def _shown(self, candidate: Candidate) -> list[RowExample]:
        task = self._problem.starts[candidate.start]._replace(preset=candidate.preset).task()
        return [self._examples[candidate.start][place] for place in task.fixed_examples]

    def _unshown(self, candidates: list[Candidate], first: list[Case] | None = None) -> list[Case]:
        """The searched rows that none of these shows to the model, beginning with the `first`."""
        shown = {each.case.number for candidate in candidates for each in self._shown(candidate)}
        cases = {case.number: case for case in [*(first or ()), *self._problem.searched]}
        return [case for number, case in cases.items() if number in self._right and number not in shown]

    def _pick(self, candidates: list[Candidate], few: list[Case]) -> Candidate:
        """The one under which the model alone does best.

        Fixed examples nearly always help. They are dropped only if they clearly do harm, or change nothing.

        The nearest examples cannot be cached, and tell the model what the classifier knows already. So they are
        tried only where fixed ones leave it guessing.
        """
        tried, margin = [self._tried(candidate, few) for candidate in candidates], 1 / math.sqrt(len(few))
        shown, bare = (max(tried[first::2], key=lambda each: each[2]) for first in (0, 1))
        is_needless = bare[2] > shown[2] + margin or round(bare[2], 2) == round(shown[2], 2)
        best, rights, merit = bare if is_needless else shown
        guess = Counter(self._right.values()).most_common(1)[0][1] / len(self._right)
        is_guessing = sum(rights) < len(few) * guess + 2 * math.sqrt(len(few) * guess * (1 - guess))
        if is_guessing and len(best.preset.examples) > _NEAREST:
            near, _, its_merit = self._tried(_with(best, nearest=_NEAREST, max_examples=None), few)
            return near if its_merit > merit + margin else best
        return best

    def _tried(self, candidate: Candidate, few: list[Case]) -> tuple[Candidate, list[bool], float]:
        """Whether the model alone is right in each row, and a merit that also counts how sure it is of the right label."""
        results = self._trials.results(candidate, few, keep=self._trials.kept())
        good = [(odds, self._right[each.row.case]) for each in results if (odds := each.item.odds)]
        if not good:  # the real window may be smaller than the preset says
            count = candidate.preset.max_examples if results else 0
            return (
                self._tried(_with(candidate, max_examples=count // 2), few) if count else (candidate, [], -1)
            )
        each_odds, right = zip(*good, strict=True)
        shares = special.softmax(without_leaning(each_odds), axis=1)
        rights = (shares.argmax(axis=1) == right).tolist()
        alone = candidate.preset.replace(ask_share=None)
        self._lines.append(trial_line(alone, rights + [False] * (len(results) - len(good)), bias=True))
        return (
            candidate,
            rights,
            (sum(rights) + shares[np.arange(len(right)), right].sum() / 2) / len(results),
        )

    def _fitted(self, results: list[ScoredRow], share: float = 1) -> Combination:
        count, items = len(self._labels.values), [each.item for each in results]
        classifier = [
            item.request.prediction.probabilities(count) for item in items if item.request.prediction
        ]
        right = [self._right[each.row.case] for each in results]
        weights, bias = fitted_weights(classifier, [item.odds or [] for item in items], right)
        return Combination(self._labels.names, share, weights, bias)

    def _options(self, base: Candidate, results: list[ScoredRow]) -> list[Candidate]:
        found, prediction = self._fitted(results), results[0].item.request.prediction
        fields = {
            "label_weights": dict(zip(["classifier", "model"], found.weights, strict=True)),
            "label_bias": dict(zip(found.names, found.bias, strict=True)),
            "embedding_model": base.preset.embedding_model or (prediction and prediction.embedding_model),
        }
        return [named(_with(base, ask_share=share, **fields), self._problem.name) for share in _SHARES]

    def _cross_validated(self, results: list[ScoredRow]) -> list[dict[int, float]]:
        """For each share, each row's score under a combination that was fitted without that row."""
        scores: list[dict[int, float]] = [{} for _ in _SHARES]
        for fold in range(min(_FOLDS, len(results))):
            fitted = self._fitted([each for at, each in enumerate(results) if at % _FOLDS != fold])
            for share, own in zip(_SHARES, scores, strict=True):
                rows = self._trials.under(fitted._replace(ask_share=share), results[fold::_FOLDS])
                own |= {row.case: row.score for row in rows if row.score is not None}
        return scores

    def _result(
        self,
        option: Candidate,
        scores: dict[int, float],
        fitted: list[ScoredRow],
        rivals: dict[Candidate, list[ScoredRow]],
    ) -> Candidate | None:
        """The option, unless a preset as it was given does better, or the rows show no gain. None is the start."""
        leads = {
            rival: [
                scores[each.row.case] - each.score
                for each in own
                if each.row.case in scores and each.score is not None
            ]
            for rival, own in rivals.items()
        }
        rival = min(leads, key=lambda each: sum(leads[each]))
        if _is_convincing([-lead for lead in leads[rival]]):
            return None if rival == self._start else named(rival, self._problem.name)
        commonest = Counter(self._right.values()).most_common(1)[0][0]
        guessed = self._trials.always(commonest, fitted)
        has_learnt = _is_convincing(
            [scores[row.case] - (row.score or 0) for row in guessed if row.case in scores]
        )
        has_gain = sum(leads[self._start]) > 0 or _asked_share(option) < _asked_share(self._start)
        return option if _is_convincing(leads[self._start]) or (has_learnt and has_gain) else None


def _with(candidate: Candidate, **changes: Any) -> Candidate:
    return candidate._replace(preset=candidate.preset.replace(**changes))


def _asked_share(candidate: Candidate) -> float:
    return 1 if candidate.preset.ask_share is None else candidate.preset.ask_share


def _of_share(option: Candidate) -> Candidate:
    name = f"{option.preset.name} (ask_share={option.preset.ask_share:g})"
    return _with(option, name=name, id=id_for(name))


def _is_convincing(leads: list[float]) -> bool:
    return sum(leads) > 0 and paired_p(leads) < _CONVINCING
