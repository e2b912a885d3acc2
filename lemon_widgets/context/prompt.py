"""Putting one request's messages together from its parts."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from lemon_widgets.context import table_tool
from lemon_widgets.context.examples import Example, as_messages
from lemon_widgets.context.history import Block, History, cost
from lemon_widgets.context.render import MESSAGE_HEADING, Round, clipped, prefaced, rounds, sendable
from lemon_widgets.context.tokens.counter import PER_MESSAGE, Counter, clip
from lemon_widgets.context.tokens.estimate import estimate_tokens
from lemon_widgets.errors import PromptTooLarge
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.messages import Attachment, Message, Prompt
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import Preset
from lemon_widgets.schemas.structure import Structure

_SUMMARY_HEADING = "Summary of the earlier part of this conversation:"
_RECALL_HEADING = "Excerpts from earlier in this conversation, which may help:"
_HINT_HEADING = "Tools that may suit the next message (enable one before you call it):"
_PER_SCHEMA = 4
_TOOLS_PREAMBLE = 64


class Tools(Protocol):
    """What the budget needs of the tools that a request offers."""

    def introduce(self, request: str, scope: object, budget: int) -> list[str]:
        """Prepare the listing of the tools, and return the lines that go beside the request."""

    def meta_schemas(self) -> list[dict[str, Any]]: ...
    def enabled_schemas(self) -> dict[str, dict[str, Any]]: ...
    def eviction_order(self) -> tuple[list[str], list[str]]:
        """The enabled tools that are sent, least recently used first: the others, and this turn's."""

    def evict(self, names: Iterable[str]) -> None: ...


@dataclass
class Frame:
    """One model call's inputs."""

    history: History
    target: Target
    counter: Counter
    system: str
    current: list[Message]
    # The id of the turn that is being answered. What is compacted for it holds only where it follows.
    turn: str | None
    window: int | None
    tools: Tools | None = None
    # The preset's examples. Where only the nearest are sent, `shown` is None until they are found.
    examples: Sequence[Example] = ()
    shown: Sequence[Example] | None = ()
    # The tools that are left out to make room.
    evicted: tuple[str, ...] = ()
    # A line for each tool that suits the message, where the listing has no room for them all.
    matches: list[str] = field(default_factory=list)
    # It is said beside the message in this call alone.
    remark: str = ""
    # After an overflow: the window to plan for, which is smaller than the real one.
    squeeze: int | None = None
    # Found once for a turn, so that its rounds share a prefix.
    recalled: list[str] | None = None
    # `current` with its attachments as they were fitted, for the caller to record. None if there were none to fit.
    fitted: list[Message] | None = None
    # Whether the model may be offered SQL, and the tables of earlier turns that it could query.
    may_query: bool = False
    earlier_tables: Sequence[Attachment] = ()

    @property
    def tables(self) -> list[Attachment]:
        own = (part for part in self.current[0].attachments if part.table)
        return [*self.earlier_tables, *own] if self.may_query else []

    @property
    def question(self) -> str:
        return self.current[0].text

    @property
    def max_tokens(self) -> int | None:
        return self.target.preset.sampling.max_tokens

    @property
    def limit(self) -> int | None:
        return self.squeeze or self.window

    @property
    def is_first_call(self) -> bool:
        return len(self.current) == 1 and not self.squeeze

    @property
    def hint(self) -> str:
        return "\n".join([_HINT_HEADING, *self.matches]) if self.matches else ""

    @property
    def enabled(self) -> dict[str, dict[str, Any]]:
        schemas = self.tools.enabled_schemas() if self.tools else {}
        return {name: schema for name, schema in schemas.items() if name not in self.evicted}

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return [*self.fixed_schemas, *self.enabled.values()]

    @property
    def fixed_schemas(self) -> list[dict[str, Any]]:
        return [*(self.tools.meta_schemas() if self.tools else []), *[table_tool.SCHEMA] * bool(self.tables)]

    def eviction_order(self) -> tuple[list[str], list[str]]:
        return self.tools.eviction_order() if self.tools else ([], [])

    def leave_out_hints_of(self, blocks: list[Block]) -> None:
        held = (
            {line for block in blocks if block.hint for line in block.hint.split("\n")}
            if self.matches
            else ()
        )
        self.matches = [line for line in self.matches if line not in held]

    def without_message(self, history: History | None = None) -> "Frame":
        """What any message at this place, or at the end of `history`, has in common with this one."""
        empty = [Message.of("user", "")]
        return Frame(
            history or self.history,
            self.target,
            self.counter,
            self.system,
            empty,
            None,
            self.window,
            self.tools,
            self.examples,
            None if self.target.preset.nearest else self.shown,
            may_query=self.may_query,
            earlier_tables=self.tables if history else self.earlier_tables,
        )


def system_prompt(preset: Preset, structure: Structure | None) -> str:
    return structure.instruct(preset.system_prompt) if structure else preset.system_prompt


def _messages(
    system: str, examples: Iterable[Example], summary: str, blocks: list[Block], current: list[Message]
) -> list[Message]:
    """The order of every prompt. What most requests share comes first, where the server's cache holds it."""
    shown, told = as_messages(examples), summary and f"{_SUMMARY_HEADING}\n{summary}"
    turns = [*(message for block in blocks for message in block.messages), *current]
    # Some templates allow one system message only, so the summary joins it, or else follows the examples.
    if shown and told:
        turns[0], told = prefaced(turns[0], [told]), ""
    opening = "\n\n".join(filter(None, [system, told]))
    return [*([Message.of("system", opening)] if opening else []), *shown, *turns]


def lone_prompt(system: str, examples: Sequence[Example], text: str, room: PromptLimits) -> Prompt:
    """A prompt with no history and no attachment. Nothing in it can give way, so the server alone counts it."""
    messages = _messages(system, examples, "", [], [Message.of("user", text)])
    tokens = room.refused_tokens or sum(estimate_tokens(m.text) for m in messages) + PER_MESSAGE * (
        len(messages) + 1
    )
    if room.refused:
        window = f"the window of {room.window:,} tokens" if room.window else "the model's window"
        what = "This prompt, with its examples," if examples else "This prompt"
        raise PromptTooLarge(
            f"{what} takes about {tokens:,} tokens, and does not fit {window}. Shorten it, or raise ctx_size.",
            text=text,
            needed=tokens,
        )
    return Prompt(messages, (), {"recent turns": tokens})


def examples_cost(examples: Iterable[Example], counter: Counter) -> int:
    texts = [text for example in examples for text in example]
    return counter.total(texts, PER_MESSAGE * len(texts))


def refuse_examples(preset: Preset, tokens: int, window: int, text: str = "") -> PromptTooLarge:
    return PromptTooLarge(
        f"The system prompt and the examples of the preset {preset.name} take about {tokens:,} tokens, which leaves "
        f"no room in the window of {window:,}. Use fewer examples, send only the nearest, or raise ctx_size.",
        text=text,
        needed=tokens,
    )


def schema_text(schema: dict[str, Any]) -> str:
    return json.dumps(schema, ensure_ascii=False)


def schema_cost(schema: dict[str, Any], counter: Counter) -> int:
    return counter.total([schema_text(schema)], _PER_SCHEMA)


class Parts:
    """The sizes of a frame's parts, and the prompt that they make."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._counter = frame, frame.counter

    @property
    def system(self) -> int:
        """With the examples. The nearest change with each message, so room is kept for the longest."""
        costs = sorted(examples_cost([example], self._counter) for example in self._frame.examples)
        return self._instructions + sum(costs[-(self._frame.target.preset.nearest or 0) :])

    @property
    def _instructions(self) -> int:
        return self._counter.total([self._frame.system], PER_MESSAGE) + self._counter.overhead

    def tools(self, schemas: list[dict[str, Any]]) -> int:
        return sum(schema_cost(schema, self._counter) for schema in schemas) + _TOOLS_PREAMBLE * bool(schemas)

    @property
    def fixed(self) -> int:
        return self.system + self.tools(self._frame.fixed_schemas)

    @property
    def question(self) -> int:
        return self._counter.messages(self._frame.current[:1])

    def turn(self, turn: list[Round] | None = None) -> int:
        messages = sendable(turn, finished=False) if turn else self._frame.current
        return self._counter.messages(messages) + self._counter.total([self._frame.hint, self._frame.remark])

    def summary(self, text: str) -> int:
        return self._counter.total([_SUMMARY_HEADING, *text.split("\n")], text.count("\n") + 2) if text else 0

    def recalled(self, lines: list[str]) -> int:
        return self._counter.total([_RECALL_HEADING, MESSAGE_HEADING, *lines], len(lines) + 4) if lines else 0

    def without_turn(self, summary: str, blocks: list[Block]) -> int:
        return (
            self.system
            + self.tools(self._frame.schemas)
            + self.summary(summary)
            + cost(blocks, self._counter)
        )

    def assemble(self, summary: str, blocks: list[Block], held: int, ceiling: int | None) -> Prompt:
        """The prompt, in which `blocks` take `held` tokens.

        Past `ceiling`, recalled text gives way first, then results, then the summary.
        """
        frame, recalled = self._frame, list(self._frame.recalled or ())
        turn = list(rounds(frame.current))
        if ceiling is not None:
            room = ceiling - self.without_turn(summary, []) - held
            while recalled and self.recalled(recalled) + self.turn(turn) > room:
                recalled.pop(0)
            turn = clipped(turn, room, self._counter.at_most, self.turn)
            if (excess := self.turn(turn) - room) > 0:
                left = self._counter(summary) - excess - summary.count("\n")
                summary = clip(summary, left, self._counter.at_most) if left > 16 else ""
        current = sendable(turn, finished=False)
        excerpts = "\n".join([_RECALL_HEADING, *recalled]) if recalled else ""
        current[0] = prefaced(current[0], list(filter(None, [excerpts, frame.hint, frame.remark])))
        parts = {
            "system prompt": self._instructions,
            **({"examples": examples_cost(frame.shown, self._counter)} if frame.shown else {}),
            "tools": self.tools(schemas := frame.schemas),
            "summary": self.summary(summary),
            "recalled": self.recalled(recalled),
            "recent turns": held + self.turn(turn),
        }
        return Prompt(_messages(frame.system, frame.shown or (), summary, blocks, current), schemas, parts)
