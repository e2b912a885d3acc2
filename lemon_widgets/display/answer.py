"""What the model said and did in a turn, in the order that a cell, the panel and an export all show it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from lemon_widgets.context.render import rounds
from lemon_widgets.markdown import fenced, folded, inert
from lemon_widgets.messages import Attachment, Message, Reasoning, Text
from lemon_widgets.storage.records import CallFacts
from lemon_widgets.tools.calling import CallState, state_of

_LONGEST = 20_000  # characters


class ShownCall(NamedTuple):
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
    """`facts` belong to the calls, in order. A history that was given has none."""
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
    """Reasoning and tool calls are folded."""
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
