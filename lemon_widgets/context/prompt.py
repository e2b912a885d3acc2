"""Putting one request's messages together from its parts."""

import json
from dataclasses import dataclass
from typing import Any, Protocol

from lemon_widgets.context.budget import listing_budget
from lemon_widgets.context.render import Round, clipped, rounds, sendable
from lemon_widgets.context.tokens import PER_MESSAGE, Counter, clip
from lemon_widgets.context.view import Block, History, cost
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.generate import Room
from lemon_widgets.presets.preset import Preset

_SUMMARY_HEADING = "Summary of the earlier part of this conversation:"
_RECALL_HEADING = "Excerpts from earlier in this conversation, which may help:"
_MESSAGE_HEADING = "The new message:"
_PER_SCHEMA = 4
_TOOLS_PREAMBLE = 64


class Tools(Protocol):
    """What the budget needs of the tools that a request offers."""

    def introduce(self, request: str, scope: object, budget: int) -> str:
        """Prepare the listing of the tools, and return what goes beside the request."""

    def meta_schemas(self) -> list[dict[str, Any]]: ...
    def enabled_schemas(self) -> dict[str, dict[str, Any]]: ...
    def eviction_order(self) -> tuple[list[str], list[str]]:
        """The enabled tools that are sent, least recently used first: the others, and this turn's."""

    def evict(self, name: str) -> None: ...


@dataclass
class Frame:
    """One model call's inputs."""

    history: History
    system: str
    current: list[Message]
    # The id of the turn that is being answered. What is compacted for it holds only where it follows.
    turn: str | None
    window: int | None
    max_tokens: int | None = None
    tools: Tools | None = None
    hint: str = ""
    # After an overflow: the window to plan for, which is smaller than the real one.
    squeeze: int | None = None
    # Found once for a turn, so that its rounds share a prefix.
    recalled: list[str] | None = None
    # `current` with its attachments as they were fitted, for the caller to record. None if there were none to fit.
    fitted: list[Message] | None = None

    @property
    def question(self) -> str:
        return self.current[0].text

    @property
    def schemas(self) -> list[dict[str, Any]]:
        return [*self.tools.meta_schemas(), *self.tools.enabled_schemas().values()] if self.tools else []


def frame_for(
    history: History,
    preset: Preset,
    current: list[Message],
    room: Room,
    turn: str | None,
    tools: Tools | None,
) -> Frame:
    frame = Frame(history, preset.system_prompt, current, turn, room.window, preset.sampling.max_tokens)
    frame.squeeze = room.squeeze
    if tools and room.tools:
        scope = room.window, history.branch.head.start
        frame.tools, frame.hint = tools, tools.introduce(frame.question, scope, listing_budget(room.window))
    return frame


def schema_text(schema: dict[str, Any]) -> str:
    return json.dumps(schema, ensure_ascii=False)


def schema_cost(schema: dict[str, Any], counter: Counter) -> int:
    return counter.total([schema_text(schema)], _PER_SCHEMA)


class Parts:
    """The sizes of a frame's parts, and the prompt that they make."""

    def __init__(self, frame: Frame, counter: Counter) -> None:
        self._frame, self._counter = frame, counter

    @property
    def system(self) -> int:
        return self._counter.total([self._frame.system], PER_MESSAGE) + self._counter.overhead

    def tools(self, schemas: list[dict[str, Any]]) -> int:
        return sum(schema_cost(schema, self._counter) for schema in schemas) + _TOOLS_PREAMBLE * bool(schemas)

    @property
    def fixed(self) -> int:
        return self.system + self.tools(self._frame.tools.meta_schemas() if self._frame.tools else [])

    @property
    def question(self) -> int:
        return self._counter.messages(self._frame.current[:1])

    def turn(self, turn: list[Round] | None = None) -> int:
        messages = sendable(turn, finished=False) if turn else self._frame.current
        return self._counter.messages(messages) + self._counter(self._frame.hint)

    def summary(self, text: str) -> int:
        return self._counter.total([_SUMMARY_HEADING, *text.split("\n")], text.count("\n") + 2) if text else 0

    def recalled(self, lines: list[str]) -> int:
        return (
            self._counter.total([_RECALL_HEADING, _MESSAGE_HEADING, *lines], len(lines) + 4) if lines else 0
        )

    def without_turn(self, summary: str, blocks: list[Block]) -> int:
        return (
            self.system
            + self.tools(self._frame.schemas)
            + self.summary(summary)
            + cost(blocks, self._counter)
        )

    def assemble(self, summary: str, blocks: list[Block], ceiling: int | None) -> Prompt:
        """The prompt. Past `ceiling`, recalled text gives way first, then results, then the summary."""
        frame, recalled = self._frame, list(self._frame.recalled or ())
        turn = list(rounds(frame.current))
        if ceiling is not None:
            room = ceiling - self.without_turn(summary, blocks)
            while recalled and self.recalled(recalled) + self.turn(turn) > room:
                recalled.pop(0)
            turn = clipped(turn, room, self._counter.at_most, self.turn)
            if (excess := self.turn(turn) - room) > 0:
                left = self._counter(summary) - excess - summary.count("\n")
                summary = clip(summary, left, self._counter.at_most) if left > 16 else ""
        current = sendable(turn, finished=False)
        before = [_RECALL_HEADING, *recalled, ""] if recalled else []
        before += [frame.hint, ""] if frame.hint else []
        if before:
            current[0] = current[0].with_text("\n".join([*before, _MESSAGE_HEADING, frame.question]))
        # Some templates allow one system message only, so the summary joins it.
        system = "\n\n".join(filter(None, [frame.system, summary and f"{_SUMMARY_HEADING}\n{summary}"]))
        messages = [Message.of("system", system)] if system else []
        messages += [message for block in blocks for message in block.messages]
        parts = {
            "system prompt": self.system,
            "tools": self.tools(schemas := frame.schemas),
            "summary": self.summary(summary),
            "recalled": self.recalled(recalled),
            "recent turns": cost(blocks, self._counter) + self.turn(turn),
        }
        return Prompt(messages + current, schemas, parts)
