"""`compare`: its arguments, checked, as requests, and their replies as rows."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.context.fitting import Context
from lemon_widgets.context.history import History
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.row import Row
from lemon_widgets.generation.generate import Room
from lemon_widgets.generation.schema import Structure
from lemon_widgets.jsontext import mended
from lemon_widgets.messages import Prompt, Usage
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of, short_name
from lemon_widgets.provenance import Provenance
from lemon_widgets.redaction import is_path, without_home
from lemon_widgets.runner.item import Asked, Item, Keys
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.migrations.format4 import comparison_keys
from lemon_widgets.storage.records import new_id
from lemon_widgets.tables.frames import Table, column, is_missing
from lemon_widgets.tables.template import Prompts


class Case(NamedTuple):
    """A prompt, with its place among the prompts or in the table."""

    number: int
    asked: Asked
    expected: Any

    @property
    def prompt(self) -> str:
        return self.asked if isinstance(self.asked, str) else self.asked.text


class Experiment(NamedTuple):
    cases: Sequence[Case]
    template: tuple[str, ...]
    notices: Sequence[str]
    presets: Sequence[Preset]
    models: Sequence[str]
    repeats: int
    history: bool
    structure: Structure | None
    # How a migrated comparison knows the server.
    migrated_server: str

    @property
    def key(self) -> str:
        verb, prompts = (
            "compare with history" if self.history else "compare",
            [case.prompt for case in self.cases],
        )
        return key_of(
            verb, prompts, list(map(effect_of, self.presets)), self.models, self.repeats, *self._schema
        )

    @property
    def _schema(self) -> list[str]:
        return [self.structure.digest] if self.structure else []

    def _grid(self) -> Iterable[tuple[Case, str, Preset, int]]:
        return itertools.product(self.cases, self.models, self.presets, range(self.repeats))

    def items(self, history: History, context: Context) -> list[Item]:
        """Equal rows are asked one by one, so each copy has a key of its own."""
        items, seen, turns = [], Counter[tuple[str, str]](), asyncio.Lock()
        keys = {id(preset): (Keys(preset, self.structure), effect_of(preset)) for preset in self.presets}
        before = [True, *history.edits] if self.history else []
        for case, model, preset, repeat in self._grid():
            own, effect = keys[id(preset)]
            copy = seen[first := (own.of(case.asked, repeat, 0, before), model)]
            seen[first] += 1
            items.append(
                item := Item(
                    case.asked, preset, self.structure, model, own.of(case.asked, repeat, copy, before)
                )
            )
            digests = (part.digest for part in item.message.attachments)
            request = [case.prompt, effect, *(before or [False]), *self._schema, *digests]
            item.migrated_key, item.stand_in_key = comparison_keys(
                request, repeat, copy, self.migrated_server
            )
            item.fit = sent_after(history, item, context, turns) if self.history else None
        return items

    def rows(self, items: list[Item], model: str = "") -> list[Row]:
        """A row for each item, with no score yet. One that has not been answered is taken to be for `model`."""
        return [
            _row(item, case, repeat, model)
            for item, (case, _, _, repeat) in zip(items, self._grid(), strict=True)
        ]


def sent_after(
    history: History, item: Item, context: Context, turns: asyncio.Lock
) -> Callable[[Target, Room], Awaitable[Prompt]]:
    turn = new_id()  # no turn has it, so what is compacted for this request holds for no other

    async def fit(target: Target, room: Room) -> Prompt:
        frame = context.frame(history, target, [item.message], room=room, turn=turn, structure=item.structure)
        async with turns:  # so that requests share the summaries that the first one has made
            prompt = await context.fit(frame, room)
        item.sent = tuple(frame.fitted[0].attachments) if frame.fitted else ()
        return prompt

    return fit


def _row(item: Item, case: Case, repeat: int, model: str) -> Row:
    answer, error, model = item.answer, item.error, item.model or item.named or model
    # Checkpoints are told apart by their folders, which the user has written and the file does not hold.
    model = without_home(item.named) if is_path(item.named) else short_name(model)
    made: dict[str, Any] = {}
    if answer and not answer.has_failed:
        names = (
            "text",
            "reasoning",
            "finish_reason",
            "seconds",
            "first_token_seconds",
            "tokens_per_second",
            "load_seconds",
        )
        made = {name: getattr(answer.record, name) for name in names} | {
            "usage": Usage(answer.record.prompt_tokens, answer.record.completion_tokens),
            "provenance": Provenance.of(answer.batch.provenance, model, answer.time),
        }
    return Row(
        prompt=case.prompt,
        model=model,
        preset=item.preset,
        repeat=repeat,
        case=case.number,
        expected=case.expected,
        parsed=item.parsed,
        error=str(error) if error else None,
        replayed=item.replayed,
        **made,
    )


def cases_of(data: Any, template: str | None, expected: Any) -> tuple[list[Case], tuple[str, ...], list[str]]:
    """The prompts to compare, their template, and a notice if rows of the table had to be left out."""
    if template is None and hasattr(data, "columns"):
        raise LemonError('To compare on a table, say how a row becomes a prompt: prompt="Label: {text}".')
    prompts = None if template is None else Prompts(data, template)
    texts = (
        prompts.texts
        if prompts
        else listed("prompts", data.to_pylist() if hasattr(data, "to_pylist") else data)
    )
    answers = _answers(expected, prompts.table if prompts else None, len(texts))
    cases = [
        Case(number, mended(text) if isinstance(text, str) else text, answers[number])
        for number, text in enumerate(texts)
        if isinstance(text, Asked)
    ]
    if not cases:
        raise LemonError(
            f"compare() needs one or more prompts, and the table gives none. {texts[0] if texts else ''}"
        )
    shared = prompts.template if prompts else ("", "")
    if not (left_out := [number for number, text in enumerate(texts) if not isinstance(text, Asked)]):
        return cases, shared, []
    return (
        cases,
        shared,
        [
            f"Left out: {len(left_out):,} of {len(texts):,} rows, first row {left_out[0]:,}. {texts[left_out[0]]}"
        ],
    )


def _answers(expected: Any, table: Table | None, count: int) -> list[Any]:
    if expected is None:
        return [None] * count
    if isinstance(expected, str) and table:
        return column(table, expected)
    if hasattr(expected, "to_pylist"):
        expected = expected.to_pylist()
    answers = (
        list(expected) if isinstance(expected, Iterable) and not isinstance(expected, str) else [expected]
    )
    if len(answers) != count:
        raise LemonError(
            f"expected is a column's name, or one value for each of the {count:,} prompts, not {expected!r:.60}."
        )
    return [None if is_missing(answer) else answer for answer in answers]


def listed(what: str, value: Any, *kinds: type) -> list[Any]:
    values = [value] if isinstance(value, str | Preset) or not isinstance(value, Iterable) else list(value)
    if not values or not all(isinstance(item, (str, *kinds)) and item for item in values):
        raise LemonError(f"compare() needs one or more {what}, not {value!r:.80}.")
    return values
