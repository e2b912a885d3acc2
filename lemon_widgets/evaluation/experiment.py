"""`compare`: its arguments, checked, as requests, and their replies as rows."""

import asyncio
import functools
import itertools
import sys
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lemon_widgets.context import table_tool
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.history import History
from lemon_widgets.context.prompt import system_prompt
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.evaluation.cases import Arm, Case
from lemon_widgets.evaluation.row import Row, Sent
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.messages import Message, Prompt, Text, Usage
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest, short_name
from lemon_widgets.provenance import Provenance
from lemon_widgets.redaction import is_path, without_home
from lemon_widgets.runner.item import Item
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.migrations.format4 import comparison_keys
from lemon_widgets.storage.records import new_id

_MOST_QUERIES = 8


class Experiment(NamedTuple):
    arms: Sequence[Arm]
    cases: Sequence[Case]
    models: Sequence[str]
    repeats: int
    history: bool
    # How a migrated comparison knows the server.
    migrated_server: str

    @property
    def presets(self) -> list[Preset]:
        return [arm.preset for arm in self.arms]

    @property
    def key(self) -> str:
        verb, prompts = (
            "compare with history" if self.history else "compare",
            [case.prompt(0) for case in self.cases],
        )
        effects = list(map(preset_digest, self.presets))
        return key_of(verb, prompts, effects, self.models, self.repeats, *_digests(self.arms[0]))

    def grid(self) -> Iterable[tuple[Case, str, int, int]]:
        """Each case, model, arm and repeat, in the order of the rows."""
        return itertools.product(self.cases, self.models, range(len(self.arms)), range(self.repeats))

    async def items(self, history: History, context: Context, embed: Embed | None) -> list[Item]:
        """Equal rows are asked one by one, so each copy has a key of its own."""
        items, seen, turns = [], Counter[tuple[str, str]](), asyncio.Lock()
        tasks, before = [arm.task() for arm in self.arms], [True, *history.edits] if self.history else []
        firsts = [
            await task.items([case.asked[arm] for case in self.cases], embed, is_scored=True)
            for arm, task in enumerate(tasks)
        ]
        places = {case.number: place for place, case in enumerate(self.cases)}
        for case, model, arm, repeat in self.grid():
            task, item = tasks[arm], replace(firsts[arm][places[case.number]], named=model, migrated_key="")
            copy = seen[first := (task.key(item, repeat, 0, before), model)]
            seen[first] += 1
            item.key = task.key(item, repeat, copy, before)
            if task.has_migrated:
                digests = [*_digests(self.arms[arm]), *(part.digest for part in item.message.attachments)]
                request = [item.prompt, task.migrated_effect, *(before or [False]), *digests]
                item.migrated_key, item.stand_in_key = comparison_keys(
                    request, repeat, copy, self.migrated_server
                )
            item.fit = sent_after(history, item, context, turns) if self.history else None
            items.append(item)
        return items

    def rows(self, items: list[Item], model: str = "") -> list[Row]:
        """A row for each item, with no score yet. One that has not been answered is taken to be for `model`."""
        return [
            row_of(item, case, self.arms[arm].preset, repeat, model)
            for item, (case, _, arm, repeat) in zip(items, self.grid(), strict=True)
        ]


def _digests(arm: Arm) -> list[str]:
    return [arm.structure.digest] if arm.structure else []


def sent_after(
    history: History, item: Item, context: Context, turns: asyncio.Lock
) -> Callable[[Target, PromptLimits], Awaitable[Prompt]]:
    turn = new_id()  # no turn has it, so what is compacted for this request holds for no other

    async def fit(target: Target, room: PromptLimits) -> Prompt:
        asked = Message("user", (Text(item.prompt), *item.sent)) if item.queries else item.message
        frame = context.frame(
            history,
            target,
            [asked, *table_tool.as_messages(item.queries)],
            room=room,
            turn=turn,
            structure=item.structure,
            examples=item.examples,
        )
        frame.may_query &= item.asked_for == "reply" and len(item.queries) < _MOST_QUERIES
        async with turns:  # so that requests share the summaries that the first one has made
            prompt = await context.fit(frame, room)
        item.sent = tuple(frame.fitted[0].attachments) if frame.fitted else ()
        item.query = functools.partial(context.query, frame) if frame.tables else None
        return prompt

    return fit


def row_of(item: Item, case: Case, preset: Preset, repeat: int = 0, model: str = "") -> Row:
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
            "memory": answer.batch.memory,
        }
    system = sys.intern(system_prompt(item.preset, item.structure))  # all rows of a column share it
    return Row(
        prompt=item.prompt,
        model=model,
        preset=preset,
        repeat=repeat,
        case=case.number,
        expected=case.expected,
        parsed=item.parsed,
        error=str(error) if error else None,
        replayed=item.replayed,
        confidence=next(iter(item.confidence.values()), None),
        _sent=Sent(
            system,
            item.examples,
            item.asked,
            item.preset,
            item.structure.sent if item.structure else None,
            item.asked_for == "label",
        ),
        **made,
    )
