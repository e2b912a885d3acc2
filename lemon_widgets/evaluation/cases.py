"""The prompts and the expected answers of a comparison, as each of its presets words them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lemon_widgets.arguments import one_or_more
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.expectation import Expectation
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.jsontext import mended
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.template import Template
from lemon_widgets.runner.prompts import Prompts
from lemon_widgets.runner.task import Asked, Task, text_of
from lemon_widgets.schemas.structure import Structure, structure_of
from lemon_widgets.tables.frames import Table, aligned, column, expected_values, table_of


class Variant(NamedTuple):
    """One of the things that are compared: a preset, with the call's prompt and schema or else its own."""

    preset: Preset
    template: Template | None
    structure: Structure | None

    @classmethod
    def of(cls, preset: Preset, prompt: Any, structure: Structure | None) -> "Variant":
        prompt = preset.prompt if prompt is None else prompt
        template = None if prompt is None else Template(prompt)
        return cls(preset, template, structure or structure_of(preset.reply_schema))

    def task(self) -> Task:
        return Task(self.preset, self.structure, self.template)


class Case(NamedTuple):
    """A prompt or a row of the table: its place, and what each variant asks for it."""

    number: int
    asked: tuple[Asked, ...]
    expected: Any

    def prompt(self, variant: int) -> str:
        return text_of(self.asked[variant])


class Cases(NamedTuple):
    """All cases of a call. `table` is the user's, or else has the prompts. `notices` tell of rows that had to be left out."""

    variants: Sequence[Variant]
    cases: Sequence[Case]
    table: Table
    notices: Sequence[str]
    expected: Any
    # One for each variant, or None for each where no answers are expected.
    expectations: Sequence[Expectation | None]
    # A sentence, if a prompt names the column of the expected answers, or a copy of it.
    giveaway: str

    def scoring(self, score: Any) -> Scoring:
        has_schema = any(variant.structure for variant in self.variants)
        return Scoring(score, list(filter(None, self.expectations)), has_schema=has_schema)


def cases_of(data: Any, variants: Sequence[Variant], expected: Any) -> Cases:
    templates = {variant.template.text: variant.template for variant in variants if variant.template}
    if (lacking := next((variant for variant in variants if not variant.template), None)) and hasattr(
        data, "columns"
    ):
        whose = f" The preset {lacking.preset.name} has none." if templates else ""
        raise LemonError(
            f'To compare on a table, say how a row becomes a prompt: prompt="Label: {{text}}".{whose}'
        )
    texts: dict[str | None, Sequence[Asked | LemonError]] = {}
    if lacking:
        expected = aligned(expected, getattr(data, "index", None))
        data = one_or_more("prompts", data.to_pylist() if hasattr(data, "to_pylist") else data)
        texts[None], table = list(map(mended, data)), table_of(data, "prompt")
    data = [data] if isinstance(data, str) else list(data) if isinstance(data, Iterator) else data
    for text, template in templates.items():
        prompts = Prompts(data, template)
        texts[text], table = prompts.texts, prompts.table
    rows = list(
        zip(
            *(texts[variant.template.text if variant.template else None] for variant in variants), strict=True
        )
    )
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
    name, values = expected if isinstance(expected, str) else None, [case.expected for case in cases]
    expectations = [
        None if expected is None else Expectation(each.structure, name, values) for each in variants
    ]
    used = {name for template in templates.values() for name in template.names if name in table.names}
    named = sorted(used & ({name} if name else set(values[0]) if answers and answers.are_columns else set()))
    copies = [
        each
        for each in sorted(used)
        if answers and list(map(str, column(table, each))) == list(map(str, answers.values))
    ]
    said = [
        f"A prompt has {{{each}}}, which holds the expected answers, so the model is shown them."
        for each in named or copies
    ]
    if f"{name}_checked" in table.names and (unchecked := column(table, f"{name}_checked").count(False)):
        notices.append(
            f"{unchecked:,} of the {len(table):,} expected answers are not checked, and may be a model's own. "
            f"For true figures, keep to the rows where {name}_checked is true."
        )
    return Cases(variants, cases, table, [*notices, *said], expected, expectations, said[0] if said else "")
