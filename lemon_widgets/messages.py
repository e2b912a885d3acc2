"""A conversation's messages, as immutable values made of typed parts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeVar

Role = Literal["system", "user", "assistant", "tool"]
P = TypeVar("P")


@dataclass(frozen=True)
class Usage:
    """Token counts as the server reported them; zero where it did not."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


@dataclass(frozen=True, slots=True)
class Text:
    text: str


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


class ToolCall(NamedTuple):
    """`arguments` is the text that the model wrote, which may not be valid JSON."""

    id: str
    name: str
    arguments: str

    def parsed(self) -> dict[str, Any] | None:
        """The arguments as an object, or None where they are anything else."""
        try:
            value = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """`call_id` is None in a given history that does not say which call this answers."""

    call_id: str | None
    text: str


@dataclass(frozen=True, slots=True)
class Image:
    url: str
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class Audio:
    data: str
    format: str


@dataclass(frozen=True, slots=True)
class Foreign:
    """A part of a given history that this library does not know. It goes to the server as it came."""

    json: str


Media = Image | Audio | Foreign
Part = Text | Reasoning | ToolCall | ToolResult | Media


class Message(NamedTuple):
    role: Role
    parts: tuple[Part, ...]

    @classmethod
    def of(cls, role: Role, text: str) -> "Message":
        return cls(role, (Text(text),))

    def only(self, kind: type[P]) -> list[P]:
        return [part for part in self.parts if isinstance(part, kind)]

    @property
    def text(self) -> str:
        """What was said, or what a tool returned."""
        return "\n".join([part.text for part in self.parts if isinstance(part, (Text, ToolResult))])

    @property
    def reasoning(self) -> str:
        return "\n\n".join(part.text for part in self.only(Reasoning))

    @property
    def calls(self) -> list[ToolCall]:
        return self.only(ToolCall)

    @property
    def media(self) -> list[Media]:
        return [part for part in self.parts if isinstance(part, Media)]

    def with_text(self, text: str) -> "Message":
        """This message with other words, and the same images and audio."""
        return Message(self.role, (Text(text), *self.media))


class Prompt(NamedTuple):
    """What one call to a model is sent. `parts` gives its size in tokens, by what they are spent on."""

    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]]
    parts: dict[str, int]

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())
