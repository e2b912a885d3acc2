"""Fitting attachments into the window: whole if they fit, and else a part that says it is one."""

import bisect
import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

from lemon_widgets.attachments.content import Content, counted
from lemon_widgets.context.recall.index import RecallIndex
from lemon_widgets.context.tokens.counter import Counter, clip, fair_share
from lemon_widgets.errors import SessionFileError
from lemon_widgets.messages import Attachment, Message, ToolResult
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs

_LINES_IN_A_SECTION = 40
_INDEXES_KEPT = 4
# For the line that says which part this is.
_LABEL_TOKENS = 48
_SPARE_TOKENS = 32
# Hardly any text packs more into a token, so what is longer than this allows need not be counted.
_CHARACTERS_PER_TOKEN = 16

Count = Callable[[str], int]


class Attached:
    def __init__(self, blobs: Blobs, status: Status) -> None:
        self._blobs, self._status = blobs, status
        self._indexes: dict[str, RecallIndex] = {}

    async def fitted(self, turn: list[Message], room: int, counter: Counter) -> list[Message]:
        """The turn within `room` tokens, with the text that is sent for each attachment that is new in it."""
        new = turn if len(turn) == 1 else [message for message in turn if message.role == "tool"]
        parts = list(dict.fromkeys(part for message in new for part in message.attachments if part.is_text))
        bare = [_replaced(message, {part: replace(part, sent="") for part in parts}) for message in turn]
        fitted = await self._share(
            parts, turn[0].text, room - counter.messages(bare) - _SPARE_TOKENS, counter
        )
        for part in fitted.values():
            if part.part:
                self._status.notice(
                    f"{part.name} ({part.about}) does not fit the window. The model is sent {part.part}.",
                    once=True,
                )
        return [_replaced(message, fitted) for message in turn]

    async def _share(
        self, parts: list[Attachment], question: str, room: int, counter: Counter
    ) -> dict[Attachment, Attachment]:
        """Short attachments go whole, and the long ones share the rest of the room equally."""
        contents = [self._content(part) for part in parts]
        wholes = [
            replace(part, sent=_framed(part, content.whole(part.kind)), part="") if content else part
            for part, content in zip(parts, contents, strict=True)
        ]
        room = max(room, 0)
        longest = room * _CHARACTERS_PER_TOKEN
        await counter.learn(whole.sent for whole in wholes if len(whole.sent) < longest)
        sizes = [counter.at_most(whole.sent) if len(whole.sent) < longest else room + 1 for whole in wholes]
        share = fair_share(sizes, room)
        return {
            part: self._part_of(part, content, question, share, counter.at_most)
            if content and (size > share or content.left_out)
            else whole
            for part, content, whole, size in zip(parts, contents, wholes, sizes, strict=True)
        }

    def passages(self, sent: Sequence[Attachment], question: str, room: int, count: Count) -> list[str]:
        """Lines that bear on a new question, from earlier documents of which only a part was sent."""
        documents = list(dict.fromkeys(part for part in sent if part.kind in ("document", "pdf")))[
            -_INDEXES_KEPT:
        ]
        lines, longest_name = [], max((count(part.name) + 1 for part in documents), default=0)
        for part in documents:
            try:
                index = self._index(part)
            except SessionFileError as error:
                self._status.notice(f"{error} It cannot be searched again.", once=True)
                continue
            found = index.recall(question, room // len(documents), lambda line: count(line) + longest_name)
            lines += [f"{part.name}, {line}" for line in found]
        return lines

    def close(self) -> None:
        while self._indexes:
            self._indexes.popitem()[1].close()

    def _content(self, part: Attachment) -> Content | None:
        """None if only the text that was sent before is left of it."""
        with contextlib.suppress(ValueError):
            return Content.read(self._blobs.of(part) or b"")
        if part.sent:
            return None
        raise SessionFileError(self._blobs.lack_of(part))

    def _part_of(
        self, part: Attachment, content: Content, question: str, room: int, count: Count
    ) -> Attachment:
        room -= count(_framed(part, "")) + _LABEL_TOKENS
        if part.kind == "table":
            which, text = _first_rows(content, room, count)
        elif part.kind == "code":
            which, text = "the start and the end", clip(content.whole(part.kind), room, count)
        else:
            # The rest of the room is left for the passages that later questions find.
            which, text = self._searched(part, content, question, room * 2 // 3, count)
        return replace(part, sent=_framed(part, f"This is only a part: {which}.\n{text}"), part=which)

    def _searched(
        self, part: Attachment, content: Content, question: str, room: int, count: Count
    ) -> tuple[str, str]:
        """The opening, which has a title or the columns' names, takes what the passages leave."""
        found = self._index(part, content).find(question, room * 4 // 5, count)
        lines = content.whole(part.kind)[: room * _CHARACTERS_PER_TOKEN].splitlines(keepends=True)
        words = [word for line in lines for word in (line.split(" ") if len(line) > 400 else [line])]
        pieces = [word if word.endswith("\n") else f"{word} " for word in words]
        opening = "".join(pieces[: _how_many(pieces, room - sum(count(line) + 1 for line in found), count)])
        if not found:
            return "its beginning, since no passage matches the message", opening
        which = f"its beginning and {counted(len(found), 'passage')} found for the message"
        return which, "\n".join([opening, "[…]", *found])

    def _index(self, part: Attachment, content: Content | None = None) -> RecallIndex:
        if part.blob not in self._indexes:
            if not (content := content or self._content(replace(part, sent=""))):
                raise SessionFileError(self._blobs.lack_of(part))
            if len(self._indexes) == _INDEXES_KEPT:
                self._indexes.pop(next(iter(self._indexes))).close()
            self._indexes[part.blob] = RecallIndex()
            self._indexes[part.blob].add(_sections(part, content))
        return self._indexes[part.blob]


def _replaced(message: Message, fitted: dict[Attachment, Attachment]) -> Message:
    parts = [fitted.get(part, part) if isinstance(part, Attachment) else part for part in message.parts]
    texts = [part for part in parts if isinstance(part, Attachment) and part.is_text]
    if message.role != "tool" or not texts:
        return Message(message.role, tuple(parts))
    # A tool's result is one text, which can be clipped and stubbed later as any other is.
    result, *media = (part for part in parts if part not in texts)
    said = [] if message.text == " ".join(part.mark for part in texts) else [message.text]
    call_id = result.call_id if isinstance(result, ToolResult) else None
    return Message("tool", (ToolResult(call_id, "\n".join([*said, *(part.sent for part in texts)])), *media))


def _sections(part: Attachment, content: Content) -> list[tuple[str, str]]:
    if part.kind == "pdf":
        return [(f"page {number}", page) for number, page in enumerate(content.pieces, 1)]
    lines = content.whole(part.kind).split("\n")
    starts = range(0, len(lines), _LINES_IN_A_SECTION)
    sections = ((start, lines[start : start + _LINES_IN_A_SECTION]) for start in starts)
    return [(f"lines {start + 1}-{start + len(section)}", "\n".join(section)) for start, section in sections]


def _first_rows(content: Content, room: int, count: Count) -> tuple[str, str]:
    summary = content.summary and f"Over all rows:\n{clip(content.summary, room // 2, count)}"
    opening = [line for line in (summary, "The first rows:", content.header) if line]
    kept = _how_many(content.pieces, room - count("\n".join(opening)), count)
    which = f"the first {kept:,} of {len(content.pieces) + content.left_out:,} rows, and statistics"
    return which, "\n".join([*opening, *content.pieces[:kept]]) if kept else summary


def _how_many(pieces: Sequence[str], room: int, count: Count) -> int:
    """How many of the first pieces fit, each on a line of its own."""
    ends = itertools.takewhile(
        room.__ge__, itertools.accumulate(len(piece) // _CHARACTERS_PER_TOKEN + 1 for piece in pieces)
    )
    tried = range(1, len(list(ends)) + 1)
    return bisect.bisect_right(tried, room, key=lambda number: count("\n".join(pieces[:number])))


def _framed(part: Attachment, text: str) -> str:
    return f"[{part.name}: {part.about}]\n{text}\n[end of {part.name}]"
