"""A conversation's messages, as immutable values made of typed parts."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeVar

Role = Literal["system", "user", "assistant", "tool"]
AttachmentKind = Literal["table", "document", "pdf", "code", "image", "audio"]
P = TypeVar("P")

# The media type of an attachment whose bytes are a typed table.
TYPED_TABLE = "application/vnd.apache.arrow.file"
AUDIO_TYPES = {
    "wav": "audio/wav",
    "mp3": "audio/mpeg",
    "flac": "audio/flac",
    "ogg": "audio/ogg",
    "m4a": "audio/mp4",
}

# How the id of a written call begins. An id goes wherever its call does: into the file, and through `get_history`.
WRITTEN_ID = "txt0"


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
    """A model's call of a tool. `arguments` is the text that it wrote, which may not be valid JSON."""

    id: str
    name: str
    arguments: str

    @property
    def was_written(self) -> bool:
        """Whether the model wrote it as text, which the server did not recognise as a call."""
        return self.id.startswith(WRITTEN_ID)

    def parsed(self) -> dict[str, Any] | None:
        """The arguments as an object, or None where they are anything else."""
        try:
            value = json.loads(self.arguments.strip() or "{}")
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """What a tool returned. `call_id` is None in a given history that does not say which call this answers."""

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


@dataclass(frozen=True, slots=True)
class Attachment:
    """A value or a file that goes with a message. Two are equal if they have one name and were made from the same."""

    name: str
    kind: AttachmentKind
    digest: str
    # A few words for the user and the model, such as its size.
    about: str = field(compare=False)
    # The SHA-256 and the media type of the bytes that are stored for it.
    blob: str = field(compare=False)
    mime: str = field(compare=False)
    # What an image or a sound is taken to cost, or 0 if that is not known.
    tokens: int = field(default=0, compare=False)
    # The text that the model was sent for it and, if the whole did not fit, which part that is.
    sent: str = field(default="", compare=False, repr=False)
    part: str = field(default="", compare=False)
    # The name under which the model may query the whole of a table that was cut.
    table: str = field(default="", compare=False)
    # What was in the file and could not be read, for a notice when it is first sent.
    lacks: str = field(default="", compare=False, repr=False)
    # An image that its message can do without.
    is_optional: bool = field(default=False, compare=False, repr=False)
    # The bytes, for one that was made in this kernel and not read from a record.
    data: bytes | None = field(default=None, compare=False, repr=False)
    # For a table, the DataFrame, or the workbook's bytes and suffix and the sheet's title. Only a migration reads it.
    origin: Any = field(default=None, compare=False, repr=False)
    # The kind and the bytes of each document that it was read from, by its label in a folder or else under "".
    # Only a migration reads the bytes.
    sources: dict[str, tuple[str, bytes]] | None = field(default=None, compare=False, repr=False)

    @property
    def is_text(self) -> bool:
        return self.kind not in ("image", "audio")

    @property
    def is_sent_whole(self) -> bool:
        return not self.is_text or bool(self.sent and not self.part)

    @property
    def mark(self) -> str:
        """The placeholder that names it in a text."""
        return f"[{self.name}]"

    @property
    def suffix(self) -> str:
        """Its file suffix. The media type may come from a session file, so only known ones count."""
        images = {kind: f"image/{kind}" for kind in ("png", "jpeg", "webp", "gif")}
        return next((suffix for suffix, mime in (AUDIO_TYPES | images).items() if mime == self.mime), "bin")


Media = Image | Audio | Foreign | Attachment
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

    @property
    def attachments(self) -> list[Attachment]:
        return self.only(Attachment)

    @property
    def identity(self) -> Any:
        """What replay recognises a question by. With no attachment it is the text, as session files have it."""
        attached = [[part.name, part.kind, part.digest] for part in self.attachments]
        return [self.text, attached] if attached else self.text

    def with_text(self, text: str) -> "Message":
        """This message with other words, and the same attachments."""
        return Message(self.role, (Text(text), *self.media))


class Prompt(NamedTuple):
    """What one call to a model is sent. `parts` gives its size in tokens, by what they are spent on."""

    messages: Sequence[Message]
    tools: Sequence[dict[str, Any]]
    parts: dict[str, int]

    @property
    def has_media(self) -> bool:
        # A message with one part is nearly always text, and a long history is looked through for every request.
        return any(m.media for m in self.messages if len(m.parts) != 1 or type(m.parts[0]) is not Text)

    @property
    def is_all_text(self) -> bool:
        """Whether its size can be counted. What an image or a sound costs depends on the model."""
        media = (part for message in self.messages for part in message.media) if self.has_media else ()
        return all(isinstance(part, Attachment) and part.is_text for part in media)

    @property
    def tokens(self) -> int:
        return sum(self.parts.values())
