"""Ways to keep a conversation within a window: a real `Session`, and three baselines."""

import copy
import json
import re
import sqlite3
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, Protocol

import lemon_widgets as lw
from benchmarks.conversations import Message, Turn
from benchmarks.loopback import Json
from benchmarks.playback import encode, prompt_ids, written

SYSTEM = "You are a helpful assistant."
_SUMMARY_REQUEST = "Summarise this conversation in at most {words} words.\n\n{text}\n\nSummary:"
# The baselines divide the window as a session does by default.
_DEFAULTS = lw.Compaction()
_RESERVE = _SUMMARY_SHARE = 0.15


class Model(Protocol):
    window: int

    def complete(self, messages: list[Message], tools: list[Json], limit: int | None = None) -> Message: ...


class Strategy(Protocol):
    def play(self, turn: Turn) -> None:
        """Send the turn's user message, and return its recorded results for the model's tool calls."""

    def ask(self, text: str) -> str:
        """The answer to a message, which leaves the conversation as it was."""


def schemas_of(messages: list[Message]) -> list[Json]:
    """A bare schema for each tool that is called: its name, and the names of its arguments."""
    arguments: dict[str, Json] = {}
    for call in (call["function"] for m in messages for call in m.get("tool_calls") or ()):
        arguments.setdefault(call["name"], {}).update({key: {} for key in json.loads(call["arguments"])})
    functions = [
        {"name": name, "description": "", "parameters": {"type": "object", "properties": properties}}
        for name, properties in sorted(arguments.items())
    ]
    return [{"type": "function", "function": function} for function in functions]


def pause(session: lw.Session) -> None:
    """Take as long over a reply as the session takes to prepare for the next message."""
    while session.snapshot().working_ahead:
        time.sleep(0.002)


class RealSession:
    def __init__(self, url: str, model: str, folder: Path, tools: list[Json], **options: Any) -> None:
        self._results: list[str] = []
        options = {
            "preset": lw.Preset(name="Benchmark", system_prompt=SYSTEM),
            "max_tool_rounds": 50,
        } | options
        self.session = lw.Session(
            "main", directory=folder, base_url=url, model=model, replay=False, **options
        )
        for tool in tools:
            self.session.add_tool(lw.Tool(**tool["function"], function=self._next_result), enabled=True)

    async def _next_result(self, **_arguments: Any) -> str:
        return self._results.pop(0)

    def play(self, turn: Turn) -> None:
        self._results = [message["content"] for message in turn if message["role"] == "tool"]
        self.session.chat(turn[0]["content"])
        assert not self._results, "a recorded tool call did not run"
        pause(self.session)

    def ask(self, text: str) -> str:
        self.session.work_ahead = False
        reply = self.session.chat(text)
        self.session.undo()
        return reply.text

    def close(self) -> None:
        self.session.close()


class Truncation:
    """Before each call, drop the oldest turns until the prompt leaves room for the reply."""

    def __init__(self, model: Model, tools: list[Json]) -> None:
        self._model, self._tools = model, tools
        self._turns: list[Turn] = []
        self._summary = ""

    def play(self, turn: Turn) -> None:
        try:
            for index, message in enumerate(turn):
                if message["role"] == "assistant":
                    self._call(turn[:index])
        finally:
            self._turns = [*self._turns, turn]

    def skip(self, turn: Turn) -> None:
        """Take in a turn as `play` does, without asking for its reply."""
        self._make_room(turn[:1])
        self._turns = [*self._turns, turn]

    def ask(self, text: str) -> str:
        return written(copy.copy(self)._call([{"role": "user", "content": text}]))

    def _call(self, current: Turn) -> Message:
        self._make_room(current)
        return self._model.complete(self._prompt(self._turns, current), self._tools)

    def _make_room(self, current: Turn) -> None:
        while self._turns and self._share(self._turns, current) > 1 - _RESERVE:
            self._turns = self._turns[1:]

    def _prompt(self, turns: list[Turn], current: Turn) -> list[Message]:
        system = {"role": "system", "content": f"{SYSTEM}\n\n{self._summary}".strip()}
        return [system, *(message for turn in turns for message in turn), *current]

    def _share(self, turns: list[Turn], current: Turn) -> float:
        return len(prompt_ids(self._prompt(turns, current), self._tools)) / self._model.window


class RollingSummary(Truncation):
    """Over the trigger, rewrite one summary to take in all but the recent turns."""

    def _make_room(self, current: Turn) -> None:
        if self._share(self._turns, current) > _DEFAULTS.trigger:
            recent = self._turns[-_DEFAULTS.keep_turns :]
            while recent and self._share(recent, current) > _DEFAULTS.target:
                recent = recent[1:]
            if older := self._turns[: len(self._turns) - len(recent)]:
                self._fold(older)
            self._turns = recent
        super()._make_room(current)

    def _fold(self, turns: list[Turn]) -> None:
        limit = int(self._model.window * _SUMMARY_SHARE)
        text = "\n".join([self._summary, *(f"{m['role']}: {written(m)}" for turn in turns for m in turn)])
        while True:  # what one call cannot hold is cut off, so that the call is never refused
            request = [{"role": "user", "content": _SUMMARY_REQUEST.format(words=limit // 2, text=text)}]
            if len(prompt_ids(request, [])) + limit <= self._model.window:
                break
            text = text[: len(text) * 9 // 10]
        self._summary = self._model.complete(request, [], limit)["content"]


class FullTextSearch:
    """The plainest search: every word of the query, ranked by SQLite."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:")
        self._db.execute("CREATE VIRTUAL TABLE said USING fts5(line, tokenize='porter unicode61')")

    def add(self, messages: Iterable[tuple[str, str]]) -> None:
        self._db.executemany("INSERT INTO said VALUES (?)", ((f"{who}: {text}",) for who, text in messages))

    def find(self, query: str, budget: int, count: Callable[[str], int]) -> list[str]:
        words, found = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", query)) or '""', []
        for (line,) in self._db.execute("SELECT line FROM said(?) ORDER BY rank LIMIT 100", (words,)):
            if (size := count(line) + 1) <= budget:
                found.append(line)
                budget -= size
        return found


class FullText(RollingSummary):
    """A rolling summary, and before each message what `FullTextSearch` finds for it in a quarter of the window."""

    def __init__(self, model: Model, tools: list[Json]) -> None:
        super().__init__(model, tools)
        self._search = FullTextSearch()

    def _fold(self, turns: list[Turn]) -> None:
        super()._fold(turns)
        self._search.add((message["role"], written(message)) for turn in turns for message in turn)

    def _call(self, current: Turn) -> Message:
        self._make_room(current)
        window, text = self._model.window, current[0]["content"]
        room = int(window * min(1 - _RESERVE - self._share(self._turns, current), 1 / 4))
        found = self._search.find(text, room, lambda line: len(encode(line)))
        asked = [current[0] | {"content": "\n".join([*found, text])}, *current[1:]]
        return self._model.complete(self._prompt(self._turns, asked), self._tools)
