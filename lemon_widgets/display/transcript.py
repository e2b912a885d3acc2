"""The end of a conversation as HTML and as text, of a size that a notebook can keep."""

import functools
from collections.abc import Iterator, Sequence
from html import escape
from typing import NamedTuple, Protocol

from lemon_widgets.display.answer import AnswerPart, ShownAttachment, ShownCall
from lemon_widgets.markdown import as_html
from lemon_widgets.messages import Reasoning, Text

MOST_TURNS = 50
_MOST_CHARACTERS = 60_000  # of HTML
_LONGEST_MESSAGE = 4000
_BUBBLE = "white-space:pre-wrap;margin:14px 0 8px;padding:6px 12px;border-radius:10px;background:#8882"


class PastTurn(Protocol):
    @property
    def question(self) -> str | None: ...
    @property
    def parts(self) -> tuple[AnswerPart, ...]: ...
    @property
    def caption(self) -> tuple[str, ...]: ...
    @property
    def attachments(self) -> tuple[ShownAttachment, ...]: ...


class Rendered(NamedTuple):
    """A part of the transcript, as HTML and as plain text."""

    html: str
    text: str


def transcript(title: str, settings: str, turns: Sequence[PastTurn], length: int, file: str) -> Rendered:
    """As many of `turns` as fit. They are the last of the conversation's `length`, and `file` has them all."""
    kept: list[Rendered] = []
    for turn in reversed(turns):
        block = _joined(list(_blocks(turn)))
        if kept and sum(len(each.html) for each in [block, *kept]) > _MOST_CHARACTERS:
            break
        kept.insert(0, block)
    shown, earlier = turns[len(turns) - len(kept) :], length - len(kept)
    kinds = {type(part) for turn in shown for part in turn.parts}
    lacks = {
        "the first turn" if earlier == 1 else f"the first {earlier:,} turns": earlier,
        "reasoning": Reasoning in kinds,
        "the tools' arguments and results": ShownCall in kinds,
        "what the attachments hold": any(turn.attachments for turn in shown),
    }
    left_out = ", ".join(what for what, is_left_out in lacks.items() if is_left_out)
    about = f"Left out here: {left_out}. {file} has everything." if left_out else ""
    head = Rendered(f"<p>{_inert(title, 'b')}</p>", title)
    return _joined([head, _small(settings), _small(about), *kept, _small("Run this cell to go on.")])


def _blocks(turn: PastTurn) -> Iterator[Rendered]:
    if turn.question:
        asked = turn.question[:_LONGEST_MESSAGE]
        yield Rendered(f'<div style="{_BUBBLE}"><b>You:</b> {_inert(asked)}</div>', f"You: {asked}")
        yield _rest(len(turn.question) - len(asked))
    if names := ", ".join(item.attachment.name for item in turn.attachments):
        yield _small(f"With {names}")
    room, rest = _LONGEST_MESSAGE, 0
    for part in turn.parts:
        if isinstance(part, ShownCall):
            yield _small(f"Tool {part.name[:100]}: {part.state}")
        elif isinstance(part, Text):
            yield _reply(said := part.text[:room])
            room, rest = room - len(said), rest + len(part.text) - len(said)
    yield _rest(rest)
    yield _small(" · ".join(turn.caption))


@functools.lru_cache(maxsize=4 * MOST_TURNS)
def _reply(text: str) -> Rendered:
    return Rendered(as_html(text), text)


def _rest(characters: int) -> Rendered:
    return _small(f"… {characters:,} more characters are left out." if characters else "")


def _small(text: str) -> Rendered:
    return Rendered(text and f"<div>{_inert(text, 'small')}</div>", text)


def _inert(text: str, tag: str = "span") -> str:
    return f'<{tag} class="tex2jax_ignore mathjax_ignore">{escape(text)}</{tag}>'


def _joined(blocks: list[Rendered]) -> Rendered:
    return Rendered("".join(html for html, _ in blocks), "\n".join(text for _, text in blocks if text))
