"""Fitting attachments into the window: whole if they fit, and else a part that says it is one."""

import asyncio
import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from lemon_widgets.attachments.content import Content, counted
from lemon_widgets.context import table_tool
from lemon_widgets.context.excerpts import CHARACTERS_PER_TOKEN, Count, opening, sections, spread
from lemon_widgets.context.recall.index import RecallIndex
from lemon_widgets.context.tokens.counter import Counter, clip, fair_share
from lemon_widgets.errors import LemonError, SessionFileError
from lemon_widgets.loop import in_thread
from lemon_widgets.messages import Attachment, Message, ToolResult
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs

if TYPE_CHECKING:
    from lemon_widgets.context.querying import Database, Grid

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
_RESERVED = ("table", "order", "group", "index", "values", "transaction", "select", "check", "default")


class Reader(NamedTuple):
    """What the model can do. None is unknown."""

    sees: bool | None
    queries: bool | None


class Attached:
    def __init__(self, blobs: Blobs, status: Status) -> None:
        self._blobs, self._status = blobs, status
        self._indexes: dict[tuple[Attachment, ...], RecallIndex] = {}
        self._database: Database | None = None
        self._querying = asyncio.Lock()

    async def fitted(self, turn: list[Message], room: int, counter: Counter, reader: Reader) -> list[Message]:
        """The turn within `room` tokens, with the text that is sent for each attachment that is new in it."""
        new = turn if len(turn) == 1 else [message for message in turn if message.role == "tool"]
        parts = list(dict.fromkeys(part for message in new for part in message.attachments))
        fitted = _optional_images(parts, room // 2 if reader.sees is not False else 0)
        texts = [part for part in parts if part.is_text]
        bare = [
            _replaced(message, fitted | {part: replace(part, sent="") for part in texts}) for message in turn
        ]
        room -= counter.messages(bare) + _SPARE_TOKENS
        fitted |= await self._share(texts, turn[0].text, room, counter, len(turn) == 1 and reader.queries)
        self._tell([fitted.get(part, part) for part in parts])
        return [_replaced(message, fitted) for message in turn]

    def _tell(self, parts: list[Attachment]) -> None:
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
        self, parts: list[Attachment], question: str, room: int, counter: Counter, queries: bool | None
    ) -> dict[Attachment, Attachment]:
        """Short attachments go whole, and the long ones share the rest of the room. Documents pool their shares."""
        contents = {part: content for part in parts if (content := self._content(part))}
        fitted = {
            part: replace(part, sent=_framed(part, contents[part].whole(part.kind)), part="", table="")
            if part in contents
            else part
            for part in parts
        }
        room, count = max(room, 0), counter.at_most
        longest = room * CHARACTERS_PER_TOKEN
        await counter.learn(whole.sent for whole in fitted.values() if len(whole.sent) < longest)
        sizes = {
            part: count(whole.sent) if len(whole.sent) < longest else room + 1
            for part, whole in fitted.items()
        }
        share = fair_share(list(sizes.values()), room)
        documents = {}
        for part, content in contents.items():
            own = share - count(_framed(part, "")) - _LABEL_TOKENS
            if sizes[part] <= share and not content.left_out:
                continue
            if content.delimiter or part.kind == "table":
                taken = {each.table for each in fitted.values()}
                fitted[part] = await self._table(
                    part, content, _table_name(part.name, taken), own, count, queries
                )
            elif part.kind == "code":
                fitted[part] = _cut(part, "the start and the end", clip(content.whole(part.kind), own, count))
            else:
                documents[part] = content
        return fitted | self._searched(documents, question, share * len(documents), count)

    async def _table(
        self, part: Attachment, content: Content, name: str, room: int, count: Count, queries: bool | None
    ) -> Attachment:
        """A model that is known to call tools needs few rows. One that may not call them gets more."""
        grid = await self._load(part, content, name) if content.delimiter and not content.left_out else None
        database, total = self._database, len(grid.rows if grid else content.pieces)
        summary = content.summary or (
            await in_thread(lambda: database.summary(name)) if database and grid else ""
        )
        above = [grid.title if grid else "", summary and f"Over all rows:\n{clip(summary, room // 2, count)}"]
        may_query = bool(grid) and queries is not False
        if database and may_query:
            definition = clip(database.definition(name), room // 3, count)
            above.append(
                f"To answer from all {total:,} rows, call {table_tool.NAME} with SQL on the table {definition}."
            )
            room = (room - _QUERY_TOKENS) // 2
        header = next(_lines([grid.names])) if grid else content.header
        above = [line for line in [*above, "Some rows:", header] if line]
        rows = spread(
            lambda places: (
                list(_lines(grid.rows[at] for at in places))
                if grid
                else [content.pieces[at] for at in places]
            ),
            total,
            _FEW_ROWS if may_query and queries else total,
            room - count("\n".join(above)),
            count,
        )
        among = (
            f"the first {total:,} of {total + content.left_out:,}" if content.left_out else f"all {total:,}"
        )
        which = f"{counted(len(rows), 'row')} from {among}, and statistics{', with a tool to query the rest' * may_query}"
        text = "\n".join([*above, *rows] if rows else above[: above.index("Some rows:")])
        return replace(_cut(part, which, text), table=name * may_query)

    async def _load(self, part: Attachment, content: Content, name: str) -> "Grid | None":
        """None for a table that SQLite cannot hold."""
        from lemon_widgets.context.querying import MOST_COLUMNS, Database, Grid

        database = self._database = self._database or Database()
        grid = await in_thread(lambda: Grid.of(content, part.kind))
        if not 0 < len(grid.names) <= MOST_COLUMNS:
            return None
        if not database.holds(name, part.blob):
            await in_thread(lambda: database.put(name, part.blob, grid))
        return grid

    async def query(self, tables: Sequence[Attachment], sql: str) -> str:
        """Of two tables with one name, the later counts. Raises `LemonError` with words for the model."""
        async with self._querying:
            named = {part.table: part for part in tables}
            for name, part in named.items():
                if not (self._database and self._database.holds(name, part.blob)):
                    await self._load(part, self._whole(part), name)
            if not (database := self._database):
                raise LemonError("No table is attached.")
            database.keep_only(named)
            return await in_thread(lambda: database.query(sql))

    def _searched(
        self, documents: dict[Attachment, Content], question: str, room: int, count: Count
    ) -> dict[Attachment, Attachment]:
        """The best passages of them all. Their openings take what those leave."""
        if not documents:
            return {}
        room -= sum(count(_framed(part, _ONLY_A_PART)) + _LABEL_TOKENS // 3 for part in documents)
        room = room * 2 // 3  # the rest is left for the passages that later questions find
        found = self._index(tuple(documents)).find(question, room * 4 // 5, count)
        left, fitted = (room - sum(count(line) + 1 for line in found)) // len(documents), {}
        for part, content in documents.items():
            own = [line.removeprefix(mark) for line in found if line.startswith(mark := _mark(part))]
            which = f"its beginning and {counted(len(own), 'passage')} found for the message"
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
        while self._indexes:
            self._indexes.popitem()[1].close()
        if self._database:
            self._database.close()

    def _content(self, part: Attachment) -> Content | None:
        """None if only the text that was sent before is left of it."""
        with contextlib.suppress(ValueError):
            return Content.read(self._blobs.of(part) or b"")
        if part.sent:
            return None
        raise SessionFileError(self._blobs.lack_of(part))

    def _whole(self, part: Attachment) -> Content:
        if not (content := self._content(part)):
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


def _lines(rows: Iterable[list[str]]) -> Iterator[str]:
    from lemon_widgets.attachments.tables import csv_lines

    return csv_lines(rows)


def _optional_images(parts: list[Attachment], room: int) -> dict[Attachment, Attachment]:
    """Those that `room` does not hold, each as a mark."""
    marks = {}
    for part in (part for part in parts if part.is_optional):
        if (room := room - part.tokens) < 0:
            marks[part] = replace(part, part="a mark", tokens=_MARK_TOKENS)
    return marks


def _table_name(name: str, taken: set[str]) -> str:
    """One that needs no quotes in SQL."""
    bare = re.sub(r"\W+", "_", re.sub(r"\.(csv|tsv|parquet|xl\w+|ods)\b", "", name.lower())).strip("_")
    bare = f"data_{bare}".removesuffix("_table") if not bare[:1].isalpha() or bare in _RESERVED else bare
    return next(
        each for each in (bare, *(f"{bare}_{number}" for number in range(2, 100))) if each not in taken
    )


def _cut(part: Attachment, which: str, text: str) -> Attachment:
    return replace(part, sent=_framed(part, f"{_ONLY_A_PART}{which}.\n{text}"), part=which, table="")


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


def _framed(part: Attachment, text: str) -> str:
    return f"[{part.name}: {part.about}]\n{text}\n[end of {part.name}]"
