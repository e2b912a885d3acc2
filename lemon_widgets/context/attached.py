"""Fitting attachments into the window. Each goes whole if it fits, and else as a part that says it is one."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lemon_widgets.attachments.content import Content
from lemon_widgets.context import table_tool
from lemon_widgets.context.excerpts import CHARACTERS_PER_TOKEN, Count, opening, sections, spread
from lemon_widgets.context.recall.index import RecallIndex
from lemon_widgets.context.tokens.counter import Counter, clip, fair_share
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import SessionFileError
from lemon_widgets.loop import in_thread
from lemon_widgets.messages import Attachment, Message, ToolResult
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs

if TYPE_CHECKING:  # pyarrow and DuckDB are loaded only once a table is attached
    from lemon_widgets.tables.typed import TypedTable

_INDEXES_KEPT = 2
_SEARCHED_DOCUMENTS = 64
# For the line that says which part this is.
_LABEL_TOKENS = 48
_SPARE_TOKENS = 32
# For the tool, a query and its result.
_QUERY_TOKENS = 400
_FEW_ROWS = 5
_MARK_TOKENS = 8
_ONLY_A_PART = "This is only a part: "


class Abilities(NamedTuple):
    """Whether the model can see images, and whether it can query tables. None is unknown."""

    sees: bool | None
    queries: bool | None


class Attached:
    """Decides what a session sends of its attachments, and searches or queries the rest of them later."""

    def __init__(self, blobs: Blobs, status: Status) -> None:
        self._blobs, self._status = blobs, status
        self._indexes: dict[tuple[Attachment, ...], RecallIndex] = {}
        self._from_csv: dict[str, TypedTable] = {}  # by blob
        self._querying = asyncio.Lock()  # one at a time, so that the limit on memory holds for the session

    async def fitted(
        self,
        turn: list[Message],
        room: int,
        counter: Counter,
        model: Abilities,
        earlier: Sequence[Attachment],
    ) -> list[Message]:
        """The turn within `room` tokens, with the text that is sent for each attachment that is new in it.

        `earlier` are the tables that have names in the conversation already.
        """
        new = turn if len(turn) == 1 else [message for message in turn if message.role == "tool"]
        parts = list(dict.fromkeys(part for message in new for part in message.attachments))
        fitted = _optional_images(parts, room // 2 if model.sees is not False else 0)
        texts = [part for part in parts if part.is_text]
        bare = [
            _replaced(message, fitted | {part: replace(part, sent="") for part in texts}) for message in turn
        ]
        room -= counter.messages(bare) + _SPARE_TOKENS
        queries = len(turn) == 1 and model.queries
        fitted |= await self._share(texts, turn[0].text, room, counter, queries, earlier)
        self._tell([fitted.get(part, part) for part in parts])
        return [_replaced(message, fitted) for message in turn]

    def _tell(self, parts: list[Attachment]) -> None:
        """One notice of all that is left out."""
        said = [f"{part.name} is sent without {part.lacks}." for part in parts if part.lacks]
        if images := [part.name for part in parts if part.part and not part.is_text]:
            said.append(f"Left out, as the model cannot see them or has no room: {'; '.join(images)}.")
        cut = [part for part in parts if part.part and part.is_text]
        if len(documents := [part for part in cut if part.part.startswith("its beginning")]) > 1:
            cut = [part for part in cut if part not in documents]
            said.append(
                f"{len(documents):,} documents do not fit the window. The model is sent their best passages."
            )
        said += [
            f"{part.name} ({part.about}) does not fit the window. The model is sent {part.part}."
            for part in cut
        ]
        if said:
            self._status.notice(" ".join(said), once=True)

    async def _share(
        self,
        parts: list[Attachment],
        question: str,
        room: int,
        counter: Counter,
        queries: bool | None,
        earlier: Sequence[Attachment],
    ) -> dict[Attachment, Attachment]:
        """Short attachments go whole, and the long ones share the rest of the room. Documents pool their shares."""
        room, count = max(room, 0), counter.at_most
        longest = room * CHARACTERS_PER_TOKEN
        contents = {part: content for part in parts if (content := self._content(part))}
        fitted = {part: part for part in parts}
        for part, content in contents.items():
            text = content.whole(part.kind) if isinstance(content, Content) else content.text(longest)
            fitted[part] = replace(part, sent=_framed(part, text), part="", table="")
        await counter.learn(whole.sent for whole in fitted.values() if len(whole.sent) < longest)
        sizes = {
            part: count(whole.sent) if len(whole.sent) < longest else room + 1
            for part, whole in fitted.items()
        }
        share = fair_share(list(sizes.values()), room)
        documents = {}
        for part, content in contents.items():
            own = share - count(_framed(part, "")) - _LABEL_TOKENS
            if sizes[part] <= share and not getattr(content, "left_out", 0):
                continue
            if not isinstance(content, Content) or content.delimiter:
                table, named = (
                    await in_thread(partial(self._typed, part, content)),
                    [*earlier, *fitted.values()],
                )
                fitted[part] = await self._cut_table(part, table, named, own, count, queries)
            elif part.kind == "table":
                fitted[part] = _cut_array(part, content, own, count)
            elif part.kind == "code":
                fitted[part] = _cut(part, "the start and the end", clip(content.whole(part.kind), own, count))
            else:
                documents[part] = content
        return fitted | self._searched(documents, question, share * len(documents), count)

    async def _cut_table(
        self,
        part: Attachment,
        table: "TypedTable",
        named: list[Attachment],
        room: int,
        count: Count,
        queries: bool | None,
    ) -> Attachment:
        """A table's notes, statistics and some rows. A model that is known to call tools needs few of those."""
        from lemon_widgets.tables import sql

        total, name = len(table.data), ""
        if notes := " ".join(table.notes):
            self._status.notice(f"{part.name}: {notes:.2000}", once=True)
        shown = itertools.islice(sql.statistics(table), max(room, 0) // 16)  # no more could fit
        summary = clip(await in_thread(lambda: "\n".join(shown)), room // (4 if notes else 2), count)
        above = [clip(notes, room // 4, count), f"Over all rows:\n{summary}"]
        if queries is not False and table.data.num_columns:
            names = {each.table: each for each in named if each.table}
            name = next((n for n, each in names.items() if each == part), "") or sql.table_name(
                part.name, names
            )
            definition = clip(sql.definition(name, table), room // 3, count)
            above.append(
                f"To answer from all {total:,} rows, call {table_tool.NAME} with SQL on the table {definition}."
            )
            room = (room - _QUERY_TOKENS) // 2
        most = _FEW_ROWS if name and queries else total
        text, rows = _with_rows(above, f"\n{table.header}", table.lines, total, most, room, count)
        which = (
            f"{rows} from all {total:,}, and statistics{', with a tool to query the rest' if name else ''}"
        )
        return replace(_cut(part, which, text), table=name)

    async def query(self, tables: Sequence[Attachment], text: str) -> str:
        """The result of a model's SQL on these tables. Raises `LemonError` with words for the model."""
        from lemon_widgets.tables import sql

        def read(part: Attachment) -> "TypedTable":
            if (content := self._content(part)) is None:
                raise SessionFileError(self._blobs.lack_of(part))
            return self._typed(part, content)

        async with self._querying:
            return await in_thread(
                lambda: sql.query({part.table: partial(read, part) for part in tables}, text)
            )

    def _searched(
        self, documents: dict[Attachment, Content], question: str, room: int, count: Count
    ) -> dict[Attachment, Attachment]:
        """The documents, cut to the passages that suit the question best. Their openings take the room that is left."""
        if not documents:
            return {}
        room -= sum(count(_framed(part, _ONLY_A_PART)) + _LABEL_TOKENS // 3 for part in documents)
        room = room * 2 // 3  # the rest is left for the passages that later questions find
        found = self._index(tuple(documents)).find(question, room * 4 // 5, count)
        left, fitted = (room - sum(count(line) + 1 for line in found)) // len(documents), {}
        for part, content in documents.items():
            own = [line.removeprefix(mark) for line in found if line.startswith(mark := _mark(part))]
            which = f"its beginning and {pluralized(len(own), 'passage')} found for the message"
            start = opening(content, part, left, count)
            fitted[part] = (
                _cut(part, which, "\n".join([start, "[…]", *own]))
                if own
                else _cut(part, "its beginning", start)
            )
        return fitted

    def passages(self, sent: Sequence[Attachment], question: str, room: int, count: Count) -> list[str]:
        """Lines that bear on a new question, from earlier documents of which only a part was sent."""
        documents = []
        for part in dict.fromkeys(part for part in sent if part.part.startswith("its beginning")):
            if any(part in key for key in self._indexes) or self._blobs.of(part):
                documents.append(part)
            else:
                self._status.notice(f"{self._blobs.lack_of(part)} It cannot be searched again.", once=True)
        try:
            return (
                self._index(tuple(documents[-_SEARCHED_DOCUMENTS:])).recall(question, room, count)
                if documents
                else []
            )
        except SessionFileError as error:
            self._status.notice(f"{error} It cannot be searched again.", once=True)
            return []

    def close(self) -> None:
        self._from_csv.clear()
        while self._indexes:
            self._indexes.popitem()[1].close()

    def _content(self, part: Attachment) -> "Content | TypedTable | None":
        """The whole of an attachment, or None if only the text that was sent before is left of it."""
        data = self._blobs.of(part) or b""
        with contextlib.suppress(ValueError, OSError):
            if data.startswith(b"ARROW"):
                from lemon_widgets.tables.typed import TypedTable

                return TypedTable.from_bytes(data)
            return Content.read(data)
        if part.sent:
            return None
        raise SessionFileError(self._blobs.lack_of(part))

    def _typed(self, part: Attachment, content: "Content | TypedTable") -> "TypedTable":
        """A table with its types. Those of CSV text are read the first time that they are needed."""
        from lemon_widgets.tables.delimited import read_csv

        if not isinstance(content, Content):
            return content
        if part.blob not in self._from_csv:
            self._from_csv[part.blob] = read_csv(content.whole(part.kind))[0].typed()
        return self._from_csv[part.blob]

    def _whole(self, part: Attachment) -> Content:
        if not isinstance(content := self._content(part), Content):
            raise SessionFileError(self._blobs.lack_of(part))
        return content

    def _index(self, parts: tuple[Attachment, ...]) -> RecallIndex:
        if parts not in self._indexes:
            texts = [
                (_mark(part) + label, text)
                for part in parts
                for label, text in sections(self._whole(part), part)
            ]
            if len(self._indexes) == _INDEXES_KEPT:
                self._indexes.pop(next(iter(self._indexes))).close()
            self._indexes[parts] = RecallIndex()
            self._indexes[parts].add(texts)
        return self._indexes[parts]


def _mark(part: Attachment) -> str:
    """What begins the label of each of its passages."""
    return f"{part.name[-60:]}, "


def _cut_array(part: Attachment, content: Content, room: int, count: Count) -> Attachment:
    kept, above = len(content.pieces), [content.summary and f"Over all rows:\n{content.summary}"]
    text, rows = _with_rows(
        above, "", lambda places: [content.pieces[at] for at in places], kept, kept, room, count
    )
    among = f"the first {kept:,} of {kept + content.left_out:,}" if content.left_out else f"all {kept:,}"
    return _cut(part, f"{rows} from {among}, and statistics", text)


def _with_rows(
    above: list[str],
    header: str,
    lines: Callable[[Sequence[int]], list[str]],
    total: int,
    most: int,
    room: int,
    count: Count,
) -> tuple[str, str]:
    """The lines `above`, followed by as many rows as fit, and those rows' number in words."""
    above = [*filter(None, above), f"Some rows:{header}"]
    rows = spread(lines, total, most, room - count("\n".join(above)), count)
    return "\n".join([*above, *rows] if rows else above[:-1]), pluralized(len(rows), "row")


def _optional_images(parts: list[Attachment], room: int) -> dict[Attachment, Attachment]:
    """The images that a message can do without and that `room` does not hold, each as a short mark."""
    marks = {}
    for part in (part for part in parts if part.is_optional):
        if (room := room - part.tokens) < 0:
            marks[part] = replace(part, part="a mark", tokens=_MARK_TOKENS)
    return marks


def _cut(part: Attachment, which: str, text: str) -> Attachment:
    """The attachment, sent as `text`. `which` says in words what part of the whole that is."""
    return replace(part, sent=_framed(part, f"{_ONLY_A_PART}{which}.\n{text}"), part=which, table="")


def _replaced(message: Message, fitted: dict[Attachment, Attachment]) -> Message:
    """The message with its attachments as they were fitted."""
    parts = [fitted.get(part, part) if isinstance(part, Attachment) else part for part in message.parts]
    texts = [part for part in parts if isinstance(part, Attachment) and part.is_text]
    if message.role != "tool" or not texts:
        return Message(message.role, tuple(parts))
    # A tool's result is one text, which can be clipped and stubbed later as any other is.
    result, *media = (part for part in parts if part not in texts)
    said = [] if message.text == " ".join(part.mark for part in texts) else [message.text]
    call_id = result.call_id if isinstance(result, ToolResult) else None
    return Message("tool", (ToolResult(call_id, "\n".join([*said, *(part.sent for part in texts)])), *media))


def _framed(part: Attachment, text: str) -> str:
    return f"[{part.name}: {part.about}]\n{text}\n[end of {part.name}]"
