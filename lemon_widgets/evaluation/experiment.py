"""`compare`: its arguments, checked, as requests, and their replies as rows."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.context.fitting import Context
from lemon_widgets.context.history import History
from lemon_widgets.context.prompt import frame_for
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.row import Row
from lemon_widgets.generation.generate import Room
from lemon_widgets.generation.schema import Structure
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Attachment, Prompt, Usage
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of, short_name
from lemon_widgets.provenance import Provenance
from lemon_widgets.replay.keys import key_of
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.storage.records import new_id
from lemon_widgets.tables.frames import Table, column, is_missing
from lemon_widgets.tables.template import Prompts


class Case(NamedTuple):
    """A prompt, with its place among the prompts or in the table."""

    number: int
    prompt: str
    expected: Any
    attachments: tuple[Attachment, ...] = ()

    @classmethod
    def of(cls, number: int, asked: Asked, expected: Any) -> "Case":
        if isinstance(asked, str):
            return cls(number, asked, expected)
        return cls(number, asked.text, expected, tuple(asked.attachments))


class Experiment(NamedTuple):
    cases: Sequence[Case]
    presets: Sequence[Preset]
    models: Sequence[str]
    repeats: int
    history: bool
    structure: Structure | None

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
        effects = {id(preset): effect_of(preset) for preset in self.presets}
        shared = [self.history, *(history.edits if self.history else ()), *self._schema]
        for case, model, preset, repeat in self._grid():
            parts = [
                case.prompt,
                effects[id(preset)],
                repeat,
                *shared,
                *(part.digest for part in case.attachments),
            ]
            first = fingerprint(parts)
            key = fingerprint([*parts, copy]) if (copy := seen[first, model]) else first
            seen[first, model] += 1
            items.append(item := Item(case.prompt, preset, self.structure, key, model, twin=first))
            item.attachments = case.attachments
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
) -> Callable[[Room], Awaitable[Prompt]]:
    turn = new_id()  # no turn has it, so what is compacted for this run holds for no other

    async def fit(room: Room) -> Prompt:
        frame = frame_for(history, item.preset, [item.message], room, turn, None)
        frame.system = item.structure.instruct(frame.system) if item.structure else frame.system
        async with turns:  # so that runs share the summaries that the first one has made
            prompt = await context.fit(frame, room)
        item.attachments = tuple(frame.fitted[0].attachments) if frame.fitted else ()
        return prompt

    return fit


def _row(item: Item, case: Case, repeat: int, model: str) -> Row:
    run, error, model = item.run, item.error, short_name(item.model or item.named or model)
    made: dict[str, Any] = {}
    if run and run.finish_reason != "error":
        made = {
            "text": run.text,
            "reasoning": run.reasoning,
            "finish_reason": run.finish_reason,
            "usage": Usage(run.prompt_tokens, run.completion_tokens),
            "seconds": run.seconds,
            "first_token_seconds": run.first_token_seconds,
            "tokens_per_second": run.tokens_per_second,
            "load_seconds": run.load_seconds,
            "provenance": Provenance.of(run.provenance, model, run.time),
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


def cases_of(data: Any, template: str | None, expected: Any) -> tuple[list[Case], list[str]]:
    """The prompts to compare, and a notice if rows of the table had to be left out."""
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
        Case.of(number, text, answers[number]) for number, text in enumerate(texts) if isinstance(text, Asked)
    ]
    if not cases:
        raise LemonError(
            f"compare() needs one or more prompts, and the table gives none. {texts[0] if texts else ''}"
        )
    if not (left_out := [number for number, text in enumerate(texts) if not isinstance(text, Asked)]):
        return cases, []
    return cases, [
        f"Left out: {len(left_out):,} of {len(texts):,} rows, first row {left_out[0]:,}. {texts[left_out[0]]}"
    ]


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
