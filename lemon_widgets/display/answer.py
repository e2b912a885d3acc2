"""A turn's text, reasoning, tool calls and attachments, as a cell, the panel and an export all show them."""

import base64
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from lemon_widgets.context.render import rounds
from lemon_widgets.markdown import fenced, folded, inert, plain
from lemon_widgets.messages import Attachment, Message, Reasoning, Text
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.storage.records import CallFacts
from lemon_widgets.tools.calling import CallState, state_of

_LONGEST = 20_000  # characters


class ShownCall(NamedTuple):
    """A tool call with its result, ready for display."""

    name: str
    arguments: str
    state: CallState
    result: str
    seconds: float | None = None
    printed: str = ""
    # The id of the question that it waits for a click to answer.
    approval: str | None = None
    # It waits for an answer in a cell.
    asks_in_cell: bool = False
    pictures: tuple[Attachment, ...] = ()


AnswerPart = Text | Reasoning | ShownCall


def question_in(messages: Iterable[Message]) -> str | None:
    asked = [message.text for message in messages if message.role == "user"]
    return "\n\n".join(asked) if asked else None


def answer_parts(messages: Sequence[Message], facts: Iterable[CallFacts] = ()) -> Iterator[AnswerPart]:
    """What the model said and did, in order. `facts` belong to its calls, and a given history has none."""
    known, results = iter(facts), (message for message in messages if message.role == "tool")
    for message, pairs in rounds(messages):
        if message.role == "assistant":
            yield from [Reasoning(message.reasoning)] if message.reasoning else []
            yield from [Text(message.text)] if message.text else []
        for call, result in pairs:
            fact = next(known, CallFacts())
            made = answer.attachments if (answer := next(results, None)) else ()
            yield ShownCall(
                call.name,
                _cut(call.arguments),
                state_of(result),
                _cut(result),
                fact.seconds,
                fact.printed,
                pictures=tuple(part for part in made if part.kind == "image"),
            )


def as_markdown(parts: Iterable[AnswerPart], *, for_file: bool = False) -> str:
    """The parts as Markdown, with reasoning and tool calls folded."""
    blocks = []
    for part in parts:
        if isinstance(part, Text):
            blocks.append(inert(part.text, for_file=for_file))
        elif isinstance(part, Reasoning):
            blocks.append(folded("Reasoning", fenced(_cut(part.text))))
        else:
            sections = {"Arguments": part.arguments, "Printed": part.printed, "Result": part.result}
            body = "".join(f"\n{title}\n{fenced(text)}" for title, text in sections.items() if text)
            time = "" if part.seconds is None else f" · {part.seconds:.2f} s"
            blocks.append(folded(f"{part.name} · {part.state}{time}", body))
    return "\n\n".join(filter(None, blocks))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:_LONGEST]}\n… {len(text) - _LONGEST:,} more characters"


class ShownAttachment(NamedTuple):
    """An attachment ready for display, with the blobs that have its bytes."""

    attachment: Attachment
    # The model or one of its tools made it, so it belongs to the answer and not to the question.
    is_generated: bool
    blobs: Blobs

    @property
    def about(self) -> str:
        part = self.attachment
        return part.about + (f" · sent {part.part}" if part.part else "")

    @property
    def lack(self) -> str:
        return self.blobs.lack_of(self.attachment)

    def data(self) -> bytes | None:
        """The bytes of an image or a sound, unless they are lost."""
        return self.blobs.of(self.attachment)

    def url(self) -> str | None:
        part, data = self.attachment, self.data()
        # The media type comes from the session file, and goes into a page only if it is a known one.
        mime = "application/octet-stream" if part.suffix == "bin" else part.mime
        return None if data is None else f"data:{mime};base64,{base64.b64encode(data).decode()}"


def attachments_in(messages: Iterable[Message], blobs: Blobs) -> tuple[ShownAttachment, ...]:
    return tuple(
        ShownAttachment(part, message.role != "user", blobs)
        for message in messages
        for part in message.attachments
    )


def attachments_markdown(
    attachments: Iterable[ShownAttachment],
    *,
    generated: bool,
    address: Callable[[ShownAttachment], str | None] = ShownAttachment.url,
) -> str:
    """Markdown for the user's attachments, each folded to a line, or with `generated` for the model's."""
    blocks = []
    for item in attachments:
        part = item.attachment
        if item.is_generated != generated:
            continue
        if part.is_text:
            body = fenced(part.sent or "(It was not sent.)")
        elif not (url := address(item)):
            body = f"\n{plain(item.lack)}\n"
        elif part.kind == "image":
            body = f"\n![{plain(part.name)}]({url})\n"
        else:
            body = f'\n<audio controls src="{url}"></audio>\n'
        blocks.append(body.strip() if generated else folded(f"Attached: {part.name} · {item.about}", body))
    return "\n\n".join(blocks)
