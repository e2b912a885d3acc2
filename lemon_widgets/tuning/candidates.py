"""The presets that a search tries: each start, and each with examples from the rows that are searched on."""

import itertools
import random
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from lemon_widgets.context.examples import answer_text
from lemon_widgets.context.tokens.estimate import estimate_tokens
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.cases import Case
from lemon_widgets.presets.examples import as_json, checked_examples
from lemon_widgets.presets.preset import Preset, id_for
from lemon_widgets.tables.frames import rows_of
from lemon_widgets.tuning.problem import Problem

# The number of examples, and whether they are the nearest. The likeliest to help come first.
_RECIPES = ((16, False), (8, True), (32, False), (16, False), (8, False), (4, True), (32, False), (4, False))
_UNSET = dict.fromkeys(["max_examples", "ask_share", "label_weights", "label_bias"])
_MOST_KEPT = 500
_KEPT_FOR_EXAMPLES, _LEAST_SCORED = 48, 40
# The real window is not used, since a search that resumes must try the same presets with no server to ask.
_USUAL_WINDOW, _SHARE_OF_WINDOW = 4096, 0.6


class Candidate(NamedTuple):
    """A preset to try. `start` is the place of the one that it was made from."""

    start: int
    preset: Preset
    # The numbers of the rows that are its examples, or None if it has those of its start.
    rows: tuple[int, ...] | None = None


class RowExample(NamedTuple):
    """A row of the table as an example. `pair` is its question and its answer, as a preset holds them."""

    case: Case
    pair: tuple[object, object]
    # The answer as the model is shown it, and the size of both.
    answer: str
    tokens: int


def named(candidate: Candidate, name: str) -> Candidate:
    description = f"Tuned from {candidate.preset.name}."
    return candidate._replace(
        preset=candidate.preset.replace(name=name, id=id_for(name), description=description)
    )


def example_tokens(preset: Preset) -> int:
    """The most that the examples of one request may take."""
    return int((max(preset.recipe_options.ctx_size or 0, 0) or _USUAL_WINDOW) * _SHARE_OF_WINDOW)


def scored_rows(problem: Problem) -> list[Case]:
    """The rows on which candidates are scored first.

    Fixed examples come from the last rows. To score one of those, the server must read all examples again.
    """
    rows = problem.searched
    return rows[: max(len(rows) - _KEPT_FOR_EXAMPLES, _LEAST_SCORED)]


def candidates(problem: Problem) -> list[Candidate]:
    found = [Candidate(index, start.preset) for index, start in enumerate(problem.starts)]
    pools = [list(examples(problem, index)) for index in range(len(problem.starts))]
    first_unscored = len(scored_rows(problem))
    unscored = {case.number for case in problem.searched[first_unscored:]}
    for seed, (count, is_nearest) in enumerate(_RECIPES):
        for index, start in enumerate(problem.starts):
            budget, pool = example_tokens(start.preset), pools[index]
            if is_nearest:
                chosen = [example for example in pool if example.tokens * count <= budget]
            else:
                chosen = _within(_balanced(pool, unscored, random.Random(seed))[:count], budget)
                random.Random(seed).shuffle(chosen)
            if len(chosen) > (count if is_nearest else 0):
                pairs, nearest = [example.pair for example in chosen], count if is_nearest else None
                preset = start.preset.replace(examples=pairs, nearest=nearest, **_UNSET)
                if is_nearest and problem.embedding_model:  # so that it finds the same ones in any session
                    preset = preset.replace(embedding_model=preset.embedding_model or problem.embedding_model)
                found.append(Candidate(index, preset, tuple(example.case.number for example in chosen)))
    return list({(each.start, each.preset): each for each in found}.values())


def examples(problem: Problem, start: int) -> Iterator[RowExample]:
    """The searched rows that can be examples."""
    return examples_from(problem, start, problem.searched[-_MOST_KEPT:])


def examples_from(problem: Problem, start: int, cases: list[Case]) -> Iterator[RowExample]:
    """These rows as examples. One with an attachment, or with an answer that no reply can be, is left out."""
    template, expectation = problem.starts[start].template, problem.expectations[start]
    structure = problem.tasks[start].structure
    rows = rows_of(
        problem.cases.table.taken([case.number for case in cases]), template.names if template else []
    )
    for case, row in zip(cases, rows, strict=True):
        if not (template and isinstance(prompt := case.asked[start], str) and expectation.is_clear):
            continue
        try:
            answer = as_json(expectation.as_reply(case.expected))
            [(question, _)] = checked_examples([(row, None)])
            shown = answer_text(answer, structure)
        except (LemonError, ValueError):
            continue
        try:
            question = question if template.filled(question) == prompt else prompt
        except LemonError:  # a date has become text, which its format does not take
            question = prompt
        yield RowExample(case, (question, answer), shown, estimate_tokens(prompt + shown) + 10)


def _balanced(pool: list[RowExample], unscored: set[int], draw: random.Random) -> list[RowExample]:
    """One of each answer in turn, from the rows that are not scored for as long as those last."""
    by_answer: dict[str, list[RowExample]] = defaultdict(list)
    for example in sorted(draw.sample(pool, len(pool)), key=lambda each: each.case.number not in unscored):
        by_answer[example.answer].append(example)
    in_turn = [each for turn in itertools.zip_longest(*by_answer.values()) for each in turn if each]
    if len(by_answer) > len(pool) / 2:  # answers of their own, as in free text, need no covering
        return sorted(in_turn, key=lambda each: each.case.number not in unscored)
    firsts, rest = in_turn[: len(by_answer)], in_turn[len(by_answer) :]
    return firsts + sorted(rest, key=lambda each: each.case.number not in unscored and len(unscored) >= 32)


def _within(examples: list[RowExample], budget: int) -> list[RowExample]:
    kept = []
    for example in examples:
        if example.tokens <= budget:
            kept.append(example)
            budget -= example.tokens
    return kept
