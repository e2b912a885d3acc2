"""`tune`'s arguments, checked: the presets to start from, and the rows to search on and to hold out."""

from collections import Counter
from numbers import Real
from typing import Any

from lemon_widgets.arguments import whole_number
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.cases import Case, Variant, cases_of
from lemon_widgets.evaluation.matching import once, same
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.labelling import MOST_REQUESTS
from lemon_widgets.labels.twins import bare, twins
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.schemas.labels import Labels, name_of
from lemon_widgets.schemas.structure import structure_of
from lemon_widgets.tables.frames import rows_of
from lemon_widgets.tuning.naming import result_name

FEWEST_ROWS = 4
# The held-out rows are asked twice, and most of the requests are for the search.
_REQUESTS_A_HELD_OUT_ROW, _LEAST_REQUESTS_A_HELD_OUT_ROW = 5, 4
_USUAL_REQUESTS, _USUAL_REQUESTS_FOR_LABELS = 600, 350
_FEWEST_OF_A_LABEL = 4
_MOST_ROWS = 3000
_MOST_NAMED = 20
_LEAST_REQUESTS = 20


class Problem:
    """`starts` has each preset with each prompt. The first of them is the one to beat."""

    def __init__(
        self,
        table: Any,
        presets: list[Preset],
        prompts: list[Any],
        schema: Any,
        expected: Any,
        score: Any,
        holdout: Any,
        max_requests: Any,
        embedding_model: str | None = None,
    ) -> None:
        if not (isinstance(holdout, Real) and 0 < float(holdout) < 1):
            raise LemonError(f"holdout is a share of the rows, between 0 and 1, not {holdout!r:.60}.")
        if expected is None:
            raise LemonError("tune() needs expected=, the column of right answers.")
        self.starts = [_start(preset, prompt, schema) for preset in presets for prompt in prompts]
        self.name = result_name(presets[0], Template(self.starts[0].preset.prompt), expected)
        self.tasks = [start.task() for start in self.starts]
        # The labels that every start asks for, if they all ask for the same.
        own = {task.structure and task.structure.asked_for for task in self.tasks}
        self.labels, self.embedding_model = own.pop() if len(own) == 1 else None, embedding_model
        usual = _USUAL_REQUESTS_FOR_LABELS if self.labels else _USUAL_REQUESTS
        self.max_requests = whole_number(
            "max_requests", usual if max_requests is None else max_requests, _LEAST_REQUESTS
        )
        self.holdout, self.cases = float(holdout), cases_of(table, self.starts, expected)
        self.scoring = self.cases.scoring(score)
        if self.cases.giveaway and self.scoring.is_by_equality:
            raise LemonError(f"{self.cases.giveaway} Take it out of the prompt.")
        self.expectations = list(filter(None, self.cases.expectations))
        self.notices = [*self.cases.notices, *self.scoring.notices]
        known = self._distinct()
        count = min(round(len(known) * self.holdout), self.max_requests // _REQUESTS_A_HELD_OUT_ROW)
        if count < 1 or len(known) - count < FEWEST_ROWS:
            raise LemonError(
                f"tune() needs {FEWEST_ROWS} rows to search on and one to hold out, and this table has "
                f"{pluralized(len(known), 'different row')} with an answer, of which holdout takes {count:,}. "
                "A hundred or more make a sound verdict."
            )
        held = (
            self._covering(known, count, self.labels)
            if self.labels
            else {case.number for case in known[:count]}
        )
        self.held_out = sorted((case for case in known if case.number in held), key=lambda case: case.number)
        self.searched = [case for case in known if case.number not in held]

    @property
    def most_requests_a_row(self) -> int:
        has_labels = any(task.structure and task.structure.asked_for for task in self.tasks)
        return (MOST_REQUESTS if has_labels else 1) + 2 * len(self.scoring.judges)

    def _distinct(self) -> list[Case]:
        """The rows with an answer, one of each set of twins, in an order that follows from their own values.

        So neither the answers, the prompt's wording nor the order of the table decide what is held out.
        """
        names = sorted({name for start in self.starts if start.template for name in start.template.names})
        texts = ["\n".join(map(str, row.values())) for row in rows_of(self.cases.table, names)]
        found: dict[str, Case] = {}
        answered = (case for case in self.cases.cases if self.expectations[0].counts(case.expected))
        for case in sorted(answered, key=lambda case: texts[case.number]):
            asked = case.asked[0]
            found.setdefault(
                fingerprint(bare(texts[case.number]) if isinstance(asked, str) else asked.identity), case
            )
        cases = [found[key] for key in sorted(found)][:_MOST_ROWS]
        own = [texts[case.number] for case in cases]
        kept: set[int] = set()
        for place, others in enumerate(twins(own, own) if own else ()):
            if not (others & kept and isinstance(cases[place].asked[0], str)):
                kept.add(place)
        if skipped := len(self.cases.cases) - len(found) + len(cases) - len(kept):
            self.notices.append(
                f"Left out, since they repeat another row, or nearly do, or have no answer: {pluralized(skipped, 'row')}."
            )
        if len(found) > _MOST_ROWS:
            self.notices.append(
                f"Of the {len(found):,} different rows, {_MOST_ROWS:,} are used, drawn at random."
            )
        return [cases[place] for place in sorted(kept)]

    def _covering(self, cases: list[Case], count: int, labels: Labels) -> set[int]:
        """The numbers of the first rows, but for what it takes to have each label both among them and among the rest."""
        expectation = self.expectations[0]
        name_for = once(
            lambda expected: next(
                (name_of(v) for v in labels.values if same(v, expectation.wanted(expected))), None
            )
        )
        names = {case.number: name_for(case.expected) for case in cases}
        sizes, seen, ranks = Counter(names.values()), Counter[str | None](), {}
        for number, name in names.items():
            seen[name] += 1
            is_needed = name and (sizes[name] < _FEWEST_OF_A_LABEL or seen[name] == sizes[name])
            ranks[number] = 2 if is_needed else 0 if name and seen[name] == 1 else 1
        firsts = min(Counter(ranks.values())[0], self.max_requests // _LEAST_REQUESTS_A_HELD_OUT_ROW)
        held = set(sorted(ranks, key=ranks.__getitem__)[: max(count, firsts)])
        if few := [name for name in labels.names if sizes[name] < _FEWEST_OF_A_LABEL]:
            self.notices.append(
                f"These labels have fewer than {_FEWEST_OF_A_LABEL} rows, too few to learn and to test: {_listed(few)}."
            )
        if untested := [name for name in labels.names if name not in {*few, *map(names.get, held)}]:
            self.notices.append(f"max_requests allows no held-out row of these labels: {_listed(untested)}.")
        return held


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _start(preset: Preset, prompt: Any, schema: Any) -> Variant:
    """The preset is made a whole task, so that whatever `tune` returns can be used alone."""
    variant = Variant.of(preset, prompt, structure_of(schema))
    if not variant.template:
        raise LemonError('Say how a row becomes a prompt, here or in the preset: prompt="Label: {text}".')
    whole = preset.replace(
        prompt=variant.template.text, reply_schema=variant.structure and variant.structure.schema
    )
    return variant._replace(preset=preset if whole == preset else whole)
