"""`tune`'s arguments, checked: the presets to start from, and the rows to search on and to hold out."""

from numbers import Real
from typing import Any

from lemon_widgets.arguments import whole_number
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.cases import Case, Variant, cases_of
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.labels.labelling import MOST_REQUESTS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.schemas.structure import structure_of
from lemon_widgets.tables.frames import rows_of
from lemon_widgets.tuning.naming import result_name

FEWEST_ROWS = 4
# The held-out rows are asked twice, and most of the requests are for the search.
_REQUESTS_A_HELD_OUT_ROW = 5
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
    ) -> None:
        if not (isinstance(holdout, Real) and 0 < float(holdout) < 1):
            raise LemonError(f"holdout is a share of the rows, between 0 and 1, not {holdout!r:.60}.")
        self.holdout, self.max_requests = (
            float(holdout),
            whole_number("max_requests", max_requests, _LEAST_REQUESTS),
        )
        if expected is None:
            raise LemonError("tune() needs expected=, the column of right answers.")
        self.starts = [_start(preset, prompt, schema) for preset in presets for prompt in prompts]
        self.name = result_name(presets[0], Template(self.starts[0].preset.prompt), expected)
        self.tasks = [start.task() for start in self.starts]
        self.cases = cases_of(table, self.starts, expected)
        self.scoring = self.cases.scoring(score)
        self.expectations = list(filter(None, self.cases.expectations))
        rows, answered = self._distinct(), self.expectations[0].counts
        known = [case for case in rows if answered(case.expected)]
        count = min(round(len(known) * self.holdout), self.max_requests // _REQUESTS_A_HELD_OUT_ROW)
        if count < 1 or len(known) - count < FEWEST_ROWS:
            raise LemonError(
                f"tune() needs {FEWEST_ROWS} rows to search on and one to hold out, and this table has "
                f"{len(known):,} different rows with an answer. A hundred or more make a sound verdict."
            )
        self.held_out, self.searched = sorted(known[:count], key=lambda case: case.number), known[count:]
        self.notices = [*self.cases.notices, *self.scoring.notices]
        if skipped := len(self.cases.cases) - len(known):
            self.notices.append(
                f"Left out, since they repeat another row or have no answer: {skipped:,} rows."
            )

    @property
    def most_requests_a_row(self) -> int:
        has_labels = any(task.structure and task.structure.asked_for for task in self.tasks)
        return (MOST_REQUESTS if has_labels else 1) + 2 * len(self.scoring.judges)

    def _distinct(self) -> list[Case]:
        """One of each set of equal rows, in an order that follows from their own values.

        So neither the answers, the prompt's wording nor the order of the table decide what is held out.
        """
        names = sorted({name for start in self.starts if start.template for name in start.template.names})
        values = list(rows_of(self.cases.table, names))
        found: dict[str, Case] = {}
        for case in self.cases.cases:
            asked = case.asked[0]
            own = [" ".join(str(value).casefold().split()) for value in values[case.number].values()]
            key = fingerprint(own if isinstance(asked, str) else asked.identity)
            if key not in found or found[key].expected is None:
                found[key] = case
        return [found[key] for key in sorted(found)]


def _start(preset: Preset, prompt: Any, schema: Any) -> Variant:
    """The preset is made a whole task, so that whatever `tune` returns can be used alone."""
    variant = Variant.of(preset, prompt, structure_of(schema))
    if not variant.template:
        raise LemonError('Say how a row becomes a prompt, here or in the preset: prompt="Label: {text}".')
    whole = preset.replace(
        prompt=variant.template.text, reply_schema=variant.structure and variant.structure.schema
    )
    return variant._replace(preset=preset if whole == preset else whole)
