"""Three ways to keep a conversation within a window: a real `Session`, truncation and a rolling summary."""

import copy
import json
import shutil
from pathlib import Path
from typing import Any, Protocol

import lemon_widgets as lw
from benchmarks.conversations import Message
from benchmarks.loopback import MODEL, Json
from benchmarks.playback import SUMMARY_REQUEST, Model, prompt_ids, written

_SYSTEM = "You are a helpful assistant."
# The baselines divide the window as a session does by default.
_DEFAULTS = lw.Compaction()
_RESERVE = _SUMMARY_SHARE = 0.15

Turn = list[Message]


class Strategy(Protocol):
    def play(self, turn: Turn) -> None:
        """Send the turn's user message, and return its recorded results for the model's tool calls."""

    def ask(self, text: str) -> None:
        """Send a message, and leave the conversation as it was."""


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


class RealSession:
    def __init__(self, url: str, folder: Path, tools: list[Json]) -> None:
        self._url, self._folder, self._tools = url, folder, tools
        self._results: list[str] = []
        self._copy: lw.Session | None = None
        self.session = self._open("main")

    def _open(self, name: str) -> lw.Session:
        preset = lw.Preset(name="Benchmark", system_prompt=_SYSTEM)
        session = lw.Session(
            name,
            directory=self._folder,
            base_url=self._url,
            model=MODEL,
            preset=preset,
            replay=False,
            max_tool_rounds=50,
        )
        for tool in self._tools:
            session.add_tool(lw.Tool(**tool["function"], function=self._next_result), enabled=True)
        return session

    async def _next_result(self, **_arguments: Any) -> str:
        return self._results.pop(0)

    def play(self, turn: Turn) -> None:
        self._results = [message["content"] for message in turn if message["role"] == "tool"]
        self.session.chat(turn[0]["content"])
        assert not self._results, "a recorded tool call did not run"

    def ask(self, text: str) -> None:
        """Ask a copy. Loading takes a question back but not a compaction, so one of those ends the copy."""
        if self._copy:
            self._copy.load(self.session.path)
        else:
            shutil.copy(self.session.path, self._folder / "copy.lemon.jsonl")
            self._copy = self._open("copy")
        try:
            self._copy.chat(text)
        finally:
            if _compactions(self._copy) > _compactions(self.session):
                self._copy.close()
                self._copy = None

    def close(self) -> None:
        for session in filter(None, (self.session, self._copy)):
            session.close()


def _compactions(session: lw.Session) -> int:
    return sum(json.loads(line)["type"] == "compaction" for line in session.path.read_bytes().splitlines())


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

    def ask(self, text: str) -> None:
        copy.copy(self)._call([{"role": "user", "content": text}])

    def _call(self, current: Turn) -> None:
        while self._turns and self._share(self._turns, current) > 1 - _RESERVE:
            self._turns = self._turns[1:]
        self._model.complete(self._prompt(self._turns, current), self._tools)

    def _prompt(self, turns: list[Turn], current: Turn) -> list[Message]:
        system = {"role": "system", "content": f"{_SYSTEM}\n\n{self._summary}".strip()}
        return [system, *(message for turn in turns for message in turn), *current]

    def _share(self, turns: list[Turn], current: Turn) -> float:
        return len(prompt_ids(self._prompt(turns, current), self._tools)) / self._model.window


class RollingSummary(Truncation):
    """Over the trigger, rewrite one summary to take in all but the recent turns."""

    def _call(self, current: Turn) -> None:
        if self._share(self._turns, current) > _DEFAULTS.trigger:
            recent = self._turns[-_DEFAULTS.keep_turns :]
            while recent and self._share(recent, current) > _DEFAULTS.target:
                recent = recent[1:]
            if older := self._turns[: len(self._turns) - len(recent)]:
                self._fold(older)
            self._turns = recent
        super()._call(current)

    def _fold(self, turns: list[Turn]) -> None:
        limit = int(self._model.window * _SUMMARY_SHARE)
        text = "\n".join([self._summary, *(f"{m['role']}: {written(m)}" for turn in turns for m in turn)])
        while True:  # what one call cannot hold is cut off, so that the call is never refused
            request = [{"role": "user", "content": SUMMARY_REQUEST.format(words=limit // 2, text=text)}]
            if len(prompt_ids(request, [])) + limit <= self._model.window:
                break
            text = text[: len(text) * 9 // 10]
        self._summary = self._model.complete(request, [], limit)[0]["content"]
