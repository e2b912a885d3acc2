"""One reply of a model, assembled from the events of its stream."""

import contextlib
import itertools
import json
import re
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass
from typing import Any

from lemon_widgets.backends.events import (
    CacheReport,
    CallPiece,
    Event,
    Finish,
    LogprobsPiece,
    ReasoningPiece,
    SpeedReport,
    TextPiece,
    UsageReport,
)
from lemon_widgets.jsontext import mended
from lemon_widgets.logprobs import Token, of_answer
from lemon_widgets.messages import Message, Part, Prompt, Reasoning, Text, ToolCall, Usage

# The tags in which models write their reasoning, where a server leaves them in the text.
_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: str = ""


class Completion:
    """A reply as it arrives. Pieces are only appended, so a chunk is cheap, and readers join them."""

    def __init__(self) -> None:
        self.parsed: Any = None
        # What was spent on replies that missed the schema, and when the first of them began to arrive.
        self.rejected: list[Usage] = []
        self.first_token_at: float | None = None
        self.begin(Prompt((), (), {}))

    def begin(self, prompt: Prompt) -> None:
        """Note that `prompt` is being sent, and drop what an earlier try has left."""
        self.prompt, self._sent_at = prompt, time.perf_counter()
        self.finish_reason: str | None = None
        self.usage = Usage()
        self.first_token_seconds: float | None = None
        # The tokens of each chunk, and how many pieces of text had arrived by then.
        self._logprobs: list[tuple[tuple[Token, ...], int]] = []
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._by_position: dict[int | None, _Call] = {}
        self._timed_speed: float | None = None
        self._cached: int | None = None

    async def read(self, events: AsyncGenerator[Event]) -> "Completion":
        """Take in a whole stream. What has arrived stays here if the stream fails or is cancelled."""
        async with contextlib.aclosing(events):
            async for event in events:
                self.take(event)
        return self

    def take(self, event: Event) -> None:
        if isinstance(event, TextPiece):
            self._text.append(event.text)
        elif isinstance(event, ReasoningPiece):
            self._reasoning.append(event.text)
        elif isinstance(event, CallPiece):
            self._join(event)
        else:
            self._note(event)
            return
        if self.first_token_seconds is None:
            self.first_token_seconds = self.seconds
            self.first_token_at = self.first_token_at or time.perf_counter()

    def note_rejected(self) -> None:
        self.rejected.append(self.usage)

    @property
    def has_streamed(self) -> bool:
        """Whether some of the text has been handed to the user's code."""
        return False

    def _note(self, event: Finish | UsageReport | CacheReport | SpeedReport | LogprobsPiece) -> None:
        match event:
            case Finish(reason):
                self.finish_reason = mended(reason)
            case UsageReport(usage):
                self.usage = usage
            case CacheReport(count):
                self._cached = count
            case LogprobsPiece(tokens):
                self._logprobs.append((tokens, len(self._text)))
            case SpeedReport(speed):
                self._timed_speed = speed

    def _join(self, piece: CallPiece) -> None:
        call = self._continued(piece)
        if call is None:
            self._calls.append(call := _Call(piece.id or new_call_id()))
        self._by_position[piece.position] = call
        if piece.name != call.name:
            call.name += piece.name
        call.arguments += piece.arguments

    def _continued(self, piece: CallPiece) -> _Call | None:
        """The call that a piece belongs to, or None if it begins another."""
        calls, position = self._calls, piece.position
        call = calls[-1] if position is None and calls else self._by_position.get(position)
        if piece.id:
            if position is not None and call is None:
                return None
            return next((known for known in [call, *calls] if known and known.id == piece.id), None)
        if call is None:
            return calls[-1] if calls and not piece.name else None
        is_whole = call.arguments.rstrip().endswith("}") or position is None
        return None if piece.name and call.name and is_whole else call

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self._sent_at

    @property
    def cached_tokens(self) -> int | None:
        """How many tokens of the prompt the server took from its cache. None unless it gave a possible count."""
        return None if 0 < self.usage.prompt_tokens < (self._cached or 0) else self._cached

    @property
    def calls(self) -> list[ToolCall]:
        """The tool calls, each with an id of its own."""
        ids = [call.id for call in self._calls]
        return [
            ToolCall(
                new_call_id() if call.id in ids[:index] else mended(call.id),
                mended(call.name),
                mended(_unquoted(call.arguments)),
            )
            for index, call in enumerate(self._calls)
        ]

    def message(self) -> Message:
        """The answer and the reasoning so far, including reasoning in tags such as `<think>`."""
        thought, text = split_reasoning(
            self._whole(self._text), is_whole=self.finish_reason is not None, is_parsed=bool(self._reasoning)
        )
        reasoning = self._whole(self._reasoning) + thought
        parts: tuple[Part, ...] = (Reasoning(reasoning), Text(text)) if reasoning else (Text(text),)
        return Message("assistant", parts)

    @property
    def logprobs(self) -> list[Token]:
        """The answer's tokens with their probabilities, without those of the reasoning."""
        if not (self._logprobs and (message := self.message()).text):
            return []
        ends = [0, *itertools.accumulate(map(len, self._text))]
        start = ends[-1] - len(message.text) if message.reasoning or ends[-1] > len(message.text) else -1
        tokens = [token for some, pieces in self._logprobs if ends[pieces] > start for token in some]
        return of_answer(tokens, message.text, follows_reasoning=start >= 0)

    @property
    def has_logprobs(self) -> bool:
        return bool(self._logprobs)

    def take_reasoning_for_answer(self) -> None:
        self._text, self._reasoning = [self.message().reasoning], []
        self._logprobs = [(tokens, 1) for tokens, _ in self._logprobs]

    def _whole(self, pieces: list[str]) -> str:
        text = "".join(pieces)
        awaits_other_half = self.finish_reason is None and "\ud800" <= text[-1:] <= "\udbff"
        return mended(text[:-1] if awaits_other_half else text)

    @property
    def is_empty(self) -> bool:
        return not (self._calls or "".join(self._text).strip() or "".join(self._reasoning).strip())

    def speed(self) -> float | None:
        """Tokens per second as the server timed them, else as they arrived up to now."""
        if self._timed_speed or self.first_token_seconds is None:
            return self._timed_speed
        tokens = self.usage.completion_tokens or len(self._text) + len(self._reasoning)
        return (tokens - 1) / (self.seconds - self.first_token_seconds) if tokens > 1 else None


def _unquoted(arguments: str) -> str:
    """Some models encode their arguments twice, which makes them one JSON string."""
    with contextlib.suppress(ValueError):
        if arguments.lstrip().startswith('"'):
            return str(json.loads(arguments))
    return arguments


def only_reasoning(finish_reason: str | None) -> str:
    """What is wrong with a reply that has no answer, as the words after "The reply"."""
    why = "the tokens ran out first" if finish_reason == "length" else "it stopped"
    return f"has reasoning and no answer: {why}. Raise max_tokens, or pass thinking=False"


def new_call_id() -> str:
    return uuid.uuid4().hex[:9]  # Mistral's template accepts only nine letters and digits


class StreamedCompletion(Completion):
    """A completion that gives `listener` each new piece of the answer, and none of the reasoning."""

    def __init__(self, listener: Callable[[str], None]) -> None:
        super().__init__()
        self._listener, self._streamed = listener, ""

    @property
    def has_streamed(self) -> bool:
        return bool(self._streamed)

    def take(self, event: Event) -> None:
        super().take(event)
        if isinstance(event, TextPiece | Finish) and not self._streamed.startswith(
            text := self.message().text
        ):
            self._listener(text.removeprefix(self._streamed))
            self._streamed = text


def split_reasoning(text: str, *, is_whole: bool, is_parsed: bool) -> tuple[str, str]:
    """The reasoning in a reply's text, and the answer. `is_parsed` says that the server has sent reasoning apart."""
    start = text.lstrip()
    for opening, closing in _TAGS.items():
        if start.startswith(opening):
            thought, _, answer = start.removeprefix(opening).partition(closing)
            return thought.strip(), answer.lstrip()
        if start and not is_whole and opening.startswith(start):
            return "", ""
        # Some chat templates write the opening tag themselves, so that only the closing one arrives.
        if closing in start and (found := _closing(start, opening, closing)):
            thought = start[: found.start()]
            if not (is_parsed and thought):
                return thought.strip(), start[found.end() :].lstrip()
    return "", text


def _closing(text: str, opening: str, closing: str) -> re.Match[str] | None:
    """The tag that ends the reasoning. One in code, in quotes or between words is the answer's own text."""
    mark = re.escape(closing)
    for found in re.finditer(rf"""(?<![ "']){mark}|{mark}(?=\n)""", text):
        before = text[: found.start()]
        if opening not in before and before.count("`") % 2 == 0:
            return found
    return None
