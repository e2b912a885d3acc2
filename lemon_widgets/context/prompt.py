"""Assembling a prompt from its parts: system prompt, examples, summary, turns, recalled text and tools."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from lemon_widgets.context import table_tool
from lemon_widgets.context.examples import Example, as_messages
from lemon_widgets.context.history import History, SentTurn, cost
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
# The tokens that a chat template adds to each tool's schema, and once to all of them.
_PER_SCHEMA = 4
_TOOLS_PREAMBLE = 64


class OfferedTools(Protocol):
    """The tools of a request. The meta tools list and enable the others. An evicted tool is no longer sent."""

    def introduce(self, request: str, scope: object, budget: int) -> list[str]:
        """List the tools within `budget` tokens, and return a line for each that suits `request`."""

    def meta_schemas(self) -> list[dict[str, Any]]: ...
    def enabled_schemas(self) -> dict[str, dict[str, Any]]: ...
    def eviction_order(self) -> tuple[list[str], list[str]]:
        """The names of the tools that are sent, least recently used first: earlier turns', and this turn's."""

    def evict(self, names: Iterable[str]) -> None: ...


@dataclass
class Frame:
    """The inputs of one model call, before they are fitted to the window. Fitting fills in the later fields."""

    history: History
    target: Target
    counter: Counter
    system: str
    # The turn so far: the user's message, and any tool calls and results.
    current: list[Message]
    # The id of the turn that is being answered. A compaction made for it applies only to its branch.
    turn: str | None
    window: int | None
    tools: OfferedTools | None = None
    # The preset's examples, and those that are sent. `shown` is None until the nearest are found.
    examples: Sequence[Example] = ()
    shown: Sequence[Example] | None = ()
    # The tools that are left out to make room.
    evicted: tuple[str, ...] = ()
    # A line for each tool that suits the message, where the listing has no room for them all.
    matches: list[str] = field(default_factory=list)
    # A note to the model about evicted tools, sent with this call only.
    tool_note: str = ""
    # After an overflow: the window to plan for, which is smaller than the real one.
    squeeze: int | None = None
    # Quotations from earlier turns. They are found once a turn, so that its calls share a cached prefix.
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
        return [
            *(self.tools.meta_schemas() if self.tools else []),
            *([table_tool.SCHEMA] if self.tables else []),
        ]

    def eviction_order(self) -> tuple[list[str], list[str]]:
        return self.tools.eviction_order() if self.tools else ([], [])

    def leave_out_hints_of(self, turns: list[SentTurn]) -> None:
        """Drop the suggestions of tools that these earlier turns contain already."""
        earlier = (
            {line for sent in turns if sent.hint for line in sent.hint.split("\n")} if self.matches else ()
        )
        self.matches = [line for line in self.matches if line not in earlier]

    def without_message(self, history: History | None = None) -> "Frame":
        """A copy with an empty message, at this place in the conversation or at the end of `history`."""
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
    system: str, examples: Iterable[Example], summary: str, turns: list[SentTurn], current: list[Message]
) -> list[Message]:
    """A prompt's messages. What changes least comes first, so that the server's prefix cache covers it."""
    shown, summary_text = as_messages(examples), summary and f"{_SUMMARY_HEADING}\n{summary}"
    talk = [*(message for sent in turns for message in sent.messages), *current]
    # Some templates allow one system message only, so the summary joins it, or else follows the examples.
    if shown and summary_text:
        talk[0], summary_text = prefaced(talk[0], [summary_text]), ""
    opening = "\n\n".join(filter(None, [system, summary_text]))
    return [*([Message.of("system", opening)] if opening else []), *shown, *talk]


def lone_prompt(system: str, examples: Sequence[Example], text: str, limits: PromptLimits) -> Prompt:
    """A prompt with no history and no attachment. It cannot be shortened, so an overflow raises."""
    messages = _messages(system, examples, "", [], [Message.of("user", text)])
    tokens = limits.refused_tokens or sum(estimate_tokens(m.text) for m in messages) + PER_MESSAGE * (
        len(messages) + 1
    )
    if limits.refused:
        window = f"the window of {limits.window:,} tokens" if limits.window else "the model's window"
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


class PromptParts:
    """The size in tokens of each part of a frame's prompt, and the assembly of that prompt."""

    def __init__(self, frame: Frame) -> None:
        self._frame, self._counter = frame, frame.counter

    @property
    def system(self) -> int:
        """The system prompt and the examples. Where only the nearest are sent, the longest are counted."""
        costs = sorted(examples_cost([example], self._counter) for example in self._frame.examples)
        return self._instructions + sum(costs[-(self._frame.target.preset.nearest or 0) :])

    @property
    def _instructions(self) -> int:
        return self._counter.total([self._frame.system], PER_MESSAGE) + self._counter.overhead

    def tools(self, schemas: list[dict[str, Any]]) -> int:
        return sum(schema_cost(schema, self._counter) for schema in schemas) + (
            _TOOLS_PREAMBLE if schemas else 0
        )

    @property
    def fixed(self) -> int:
        """What no compaction can shrink."""
        return self.system + self.tools(self._frame.fixed_schemas)

    @property
    def question(self) -> int:
        return self._counter.messages(self._frame.current[:1])

    def turn(self, turn: list[Round] | None = None) -> int:
        messages = sendable(turn or list(rounds(self._frame.current)), finished=False)
        return self._counter.messages(messages) + self._counter.total(
            [self._frame.hint, self._frame.tool_note]
        )

    def summary(self, text: str) -> int:
        return self._counter.total([_SUMMARY_HEADING, *text.split("\n")], text.count("\n") + 2) if text else 0

    def recalled(self, lines: list[str]) -> int:
        return self._counter.total([_RECALL_HEADING, MESSAGE_HEADING, *lines], len(lines) + 4) if lines else 0

    def without_turn(self, summary: str, turns: list[SentTurn]) -> int:
        """All but the turn in progress and the recalled text."""
        return (
            self.system + self.tools(self._frame.schemas) + self.summary(summary) + cost(turns, self._counter)
        )

    def assemble(
        self, summary: str, turns: list[SentTurn], history_tokens: int, ceiling: int | None
    ) -> Prompt:
        """The prompt, in which `turns` take `history_tokens` tokens.

        Past `ceiling`, recalled text is dropped first, then tool results are clipped, and then the summary.
        """
        frame, recalled = self._frame, list(self._frame.recalled or ())
        turn = list(rounds(frame.current))
        if ceiling is not None:
            free = ceiling - self.without_turn(summary, []) - history_tokens
            while recalled and self.recalled(recalled) + self.turn(turn) > free:
                recalled.pop(0)
            turn = clipped(turn, free, self._counter.at_most, self.turn)
            if (excess := self.turn(turn) - free) > 0:
                left = self._counter(summary) - excess - summary.count("\n")
                summary = clip(summary, left, self._counter.at_most) if left > 16 else ""
        current = sendable(turn, finished=False)
        excerpts = "\n".join([_RECALL_HEADING, *recalled]) if recalled else ""
        current[0] = prefaced(current[0], list(filter(None, [excerpts, frame.hint, frame.tool_note])))
        parts = {
            "system prompt": self._instructions,
            **({"examples": examples_cost(frame.shown, self._counter)} if frame.shown else {}),
            "tools": self.tools(schemas := frame.schemas),
            "summary": self.summary(summary),
            "recalled": self.recalled(recalled),
            "recent turns": history_tokens + self.turn(turn),
        }
        return Prompt(_messages(frame.system, frame.shown or (), summary, turns, current), schemas, parts)
