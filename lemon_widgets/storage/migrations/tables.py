"""DataFrames and workbooks that were attached before tables had types, when a digest was of a table's CSV text.

A session file holds only that digest, and keys that were made from it, so this cannot be migrated as the file
is read. Instead, a message that the file has a reply to takes the recorded digests when the notebook sends it.
"""

import hashlib
import itertools
import json
import marshal
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

from lemon_widgets.conversion import plain_value, series_values
from lemon_widgets.messages import TYPED_TABLE, Attachment, Message, Text
from lemon_widgets.storage.migrations.readings import recorded_prompts, with_recorded_documents
from lemon_widgets.storage.tree import Tree

T = TypeVar("T")
_KEPT_CHARACTERS, _AT_ONCE = 50_000_000, 50_000
_LEFT_OUT = b'[["It is left out."]]'


class _Earlier(NamedTuple):
    """An attachment of today, with what its digest was made from. With no `pieces`, it is made as it was."""

    part: Attachment
    pieces: list[str] | None = None
    header: str = ""
    rest: bytes = b""
    # Each column's name, and its library's name for its type.
    types: Sequence[tuple[str, str]] = ()

    def is_recorded_as(self, old: Attachment) -> bool:
        if (
            self.pieces is None
            or old.name.partition(", sheet ")[0] != self.part.name.partition(", sheet ")[0]
        ):
            return old == self.part
        # The digest ignored types. But a column of text has other statistics, and those were recorded.
        sent = {
            name: _is_text(kind)
            for name, kind in re.findall(r"(?m)^- (.*?) \((.*)\): [\d,]+ missing", old.sent)
        }
        if any(sent.get(name, _is_text(kind)) != _is_text(kind) for name, kind in dict(self.types).items()):
            return False
        source = json.dumps([self.pieces, self.header, old.about]).encode() + self.rest
        return hashlib.sha256(source).hexdigest()[:32] == old.digest


def as_recorded(prompts: Sequence[T], tree: Tree) -> list[T]:
    """The prompts, of which each message that the file has under earlier digests takes those."""
    prompts = with_recorded_documents(prompts, tree)
    if not any(map(_has_tables, prompts)):
        return list(prompts)
    recorded = defaultdict(list)
    for text, parts, _ in recorded_prompts(tree):
        if parts and all(part.mime != TYPED_TABLE for part in parts):
            recorded[text].append(parts)
    return [_matched(each, recorded) if _has_tables(each) else each for each in prompts]


def _has_tables(prompt: Any) -> bool:
    return isinstance(prompt, Message) and any(part.origin is not None for part in prompt.attachments)


def _matched(message: Any, recorded: dict[str, list[list[Attachment]]]) -> Any:
    candidates = recorded.get(message.text)
    if not candidates or message.attachments in candidates:
        return message
    earlier = list(_earlier(message.attachments))
    for parts in candidates:
        if len(parts) == len(earlier) and all(map(_Earlier.is_recorded_as, earlier, parts)):
            known = (
                replace(new.part, name=old.name, digest=old.digest)
                for new, old in zip(earlier, parts, strict=True)
            )
            return Message("user", (Text(message.text), *known))
    return message


def _earlier(parts: list[Attachment]) -> Iterator[_Earlier]:
    books: dict[int, dict[str, Attachment]] = defaultdict(dict)
    for part in parts:
        if type(part.origin) is tuple:
            books[id(part.origin[0])][part.origin[2]] = part
    for part in parts:
        if type(part.origin) is not tuple:
            yield _Earlier(part) if part.origin is None else _frame(part)
        elif sheets := books.pop(id(part.origin[0]), None):
            yield from _sheets(part, sheets)


def _sheets(first: Attachment, visible: dict[str, Attachment]) -> Iterator[_Earlier]:
    """Hidden sheets were attached too, and a cell was its bare value."""
    from lemon_widgets.tables.typed import csv_lines
    from lemon_widgets.tables.workbooks import stored_sheets

    blob = hashlib.sha256(_LEFT_OUT).hexdigest()
    hidden = replace(
        first, about="a hidden sheet", blob=blob, mime="application/json", data=_LEFT_OUT, lacks=""
    )
    for sheet in stored_sheets(*first.origin[:2]):
        if rows := list(filter(None, sheet.rows)):
            places = range(max(map(max, rows)) + 1)
            cells = ([getattr(row.get(place), "value", row.get(place)) for place in places] for row in rows)
            yield _Earlier(visible.get(sheet.title, hidden), ["\n".join(csv_lines(cells))])


def _frame(part: Attachment) -> _Earlier:
    from lemon_widgets.tables.typed import csv_lines, named_series

    columns = list(named_series(part.origin))
    lines = csv_lines(zip(*(map(plain_value, series_values(series)) for _, series in columns), strict=True))
    kept = sum(end <= _KEPT_CHARACTERS for end in itertools.accumulate(len(line) + 1 for line in lines))
    rest = b"".join(_digest(series[kept:]) for _, series in columns) if kept < len(lines) else b""
    types = [
        (name, str(s.to_native().type if s.implementation.is_pyarrow() else s.to_native().dtype))
        for name, s in columns
    ]
    return _Earlier(part, lines[:kept], csv_lines([[name for name, _ in columns]])[0], rest, types)


def _digest(series: Any) -> bytes:
    """A hash of a narwhals column, for the rows past those that were kept as text."""
    if (is_pandas := series.implementation.is_pandas()) and series.to_native().dtype != object:
        hashes = series.implementation.to_native_namespace().util.hash_pandas_object(
            series.to_native(), index=False
        )
        return hashlib.sha256(hashes.to_numpy().tobytes()).digest()
    is_plain = not is_pandas and re.fullmatch(r"U?Int\d+|Float\d+|String|Boolean", str(series.dtype))
    digest = hashlib.sha256()
    for piece in (series[start : start + _AT_ONCE] for start in range(0, len(series), _AT_ONCE)):
        digest.update(
            marshal.dumps(piece.to_list(), 2)
            if is_plain
            else ascii(plain_value(series_values(piece))).encode()
        )
    return digest.digest()


def _is_text(kind: str) -> bool:
    return kind.lower().startswith(("str", "large_str", "obj", "cat", "dict", "enum"))
