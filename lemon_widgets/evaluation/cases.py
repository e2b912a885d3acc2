"""The prompts and the expected answers of a comparison, as each of its presets words them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.expectation import Expectation
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.jsontext import mended
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.runner.item import Asked
from lemon_widgets.runner.prompts import Prompts
from lemon_widgets.runner.task import Task
from lemon_widgets.schemas.structure import Structure, structure_of
from lemon_widgets.tables.frames import Table, expected_values, table_of


class Arm(NamedTuple):
    """A preset, with the call's prompt and schema or else its own."""

    preset: Preset
    template: Template | None
    structure: Structure | None

    @classmethod
    def of(cls, preset: Preset, prompt: Any, structure: Structure | None) -> "Arm":
        prompt = preset.prompt if prompt is None else prompt
        template = None if prompt is None else Template(prompt)
        return cls(preset, template, structure or structure_of(preset.reply_schema))

    def task(self) -> Task:
        return Task(self.preset, self.structure, self.template)


class Case(NamedTuple):
    """A prompt or a row of the table: its place, and what each arm asks for it."""

    number: int
    asked: tuple[Asked, ...]
    expected: Any

    def prompt(self, arm: int) -> str:
        return asked if isinstance(asked := self.asked[arm], str) else asked.text


class Cases(NamedTuple):
    """`table` is the user's, or else has the prompts. `notices` tell of rows that had to be left out."""

    arms: Sequence[Arm]
    cases: Sequence[Case]
    table: Table
    notices: Sequence[str]
    expected: Any

    def expectation(self, arm: Arm) -> Expectation:
        column = self.expected if isinstance(self.expected, str) else None
        return Expectation(arm.structure, column, [case.expected for case in self.cases])

    def scoring(self, score: Any) -> Scoring:
        arms = () if self.expected is None else self.arms
        expectations = {arm.preset: self.expectation(arm) for arm in arms}
        return Scoring(score, expectations, has_schema=any(arm.structure for arm in self.arms))


def cases_of(data: Any, arms: Sequence[Arm], expected: Any) -> Cases:
    templates = {arm.template.text: arm.template for arm in arms if arm.template}
    if (lacking := next((arm for arm in arms if not arm.template), None)) and hasattr(data, "columns"):
        whose = f" The preset {lacking.preset.name} has none." if templates else ""
        raise LemonError(
            f'To compare on a table, say how a row becomes a prompt: prompt="Label: {{text}}".{whose}'
        )
    texts: dict[str | None, Sequence[Asked | LemonError]] = {}
    if lacking:
        data = listed("prompts", data.to_pylist() if hasattr(data, "to_pylist") else data)
        texts[None], table = list(map(mended, data)), table_of(data, "prompt")
    data = [data] if isinstance(data, str) else list(data) if isinstance(data, Iterator) else data
    for text, template in templates.items():
        prompts = Prompts(data, template)
        texts[text], table = prompts.texts, prompts.table
    rows = list(zip(*(texts[arm.template.text if arm.template else None] for arm in arms), strict=True))
    if isinstance(expected, Mapping) and None in texts and all(text in expected for text in texts[None]):
        expected = [expected[text] for text in texts[None]]
    answers = expected_values(expected, table if templates else None, len(rows))
    cases, left_out = [], []
    for number, row in enumerate(rows):
        if len(asked := tuple(text for text in row if isinstance(text, Asked))) == len(row):
            cases.append(Case(number, asked, answers and answers.values[number]))
        else:
            left_out.append((number, next(text for text in row if isinstance(text, LemonError))))
    if not cases:
        why = left_out[0][1] if left_out else ""
        raise LemonError(f"One or more prompts are needed, and the table gives none. {why}")
    notices = [
        f"Left out: {len(left_out):,} of {len(rows):,} rows, first row {number:,}. {why}"
        for number, why in left_out[:1]
    ]
    return Cases(arms, cases, table, notices, expected)


def listed(what: str, value: Any, *kinds: type) -> list[Any]:
    values = [value] if isinstance(value, str | Preset) or not isinstance(value, Iterable) else list(value)
    if not values or not all(isinstance(item, (str, *kinds)) and item for item in values):
        raise LemonError(f"This needs one or more {what}, not {value!r:.80}.")
    return values
