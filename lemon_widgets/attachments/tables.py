"""DataFrames, sheets and NumPy arrays as attachments."""

import hashlib
import itertools
import json
import math
from dataclasses import replace
from typing import Any

import numpy

from lemon_widgets.attachments.content import MAX_CHARACTERS, Content, stored
from lemon_widgets.conversion import plain_value, pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import TYPED_TABLE, Attachment, AttachmentKind
from lemon_widgets.tables.typed import TypedTable, refuse_too_many_cells
from lemon_widgets.tables.workbooks import read_workbook

_KEPT_CHARACTERS = 50_000_000  # of an array


def table_attachment(name: str, frame: Any) -> Attachment:
    refuse_too_many_cells(name, math.prod(frame.shape) if hasattr(frame, "shape") else len(frame))
    table = TypedTable.of_frame(frame)
    about = f"CSV, {pluralized(len(table.data), 'row')} × {pluralized(table.data.num_columns, 'column')}"
    return replace(_attachment(name, "table", about, table, table.digest()), origin=frame)


def sheet_attachments(name: str, data: bytes, suffix: str, lacks: list[str]) -> list[Attachment]:
    """One for each visible sheet. `lacks` names what else the workbook holds, such as its pictures."""
    sheets, hidden = read_workbook(data, suffix)
    if not sheets:
        raise LemonError(f"{name} has no visible cell with a value.")
    lacking = "; ".join([*lacks, pluralized(hidden, "hidden sheet")] if hidden else lacks)
    parts = []
    for sheet in sheets:
        about = f"a sheet as CSV, {pluralized(sum(map(bool, sheet.rows)), 'line')}"
        about += f", without {lacking}" if lacking else ""
        label, text = f"{name}, sheet {sheet.title}" if len(sheets) > 1 else name, sheet.text()
        part = _attachment(label, "document", about, sheet.grid().typed(text), Content([text]).source(about))
        parts.append(replace(part, lacks=lacking, origin=(data, suffix, sheet.title)))
        lacking = ""
    return parts


def _attachment(name: str, kind: AttachmentKind, about: str, table: TypedTable, source: bytes) -> Attachment:
    if len(table.written) > MAX_CHARACTERS:  # no window holds that
        table = table._replace(written="")
    return stored(name, kind, about, TYPED_TABLE, table.to_bytes(), source=source)


def array_attachment(name: str, array: Any) -> Attachment:
    """An array may have any number of dimensions, so it goes as lines of JSON and cannot be queried."""
    refuse_too_many_cells(name, array.size)
    array = array if numpy.ma.isMaskedArray(array) else numpy.asarray(array)
    lines, measured = itertools.tee(
        json.dumps(plain_value(row), ensure_ascii=False, default=str) for row in array
    )
    ends = itertools.takewhile(
        _KEPT_CHARACTERS.__ge__, itertools.accumulate(len(row) + 1 for row in measured)
    )
    rows = [row for row, _ in zip(lines, ends, strict=False)]
    summary = ""
    if array.dtype.kind in "iuf" and (known := numpy.ma.masked_invalid(array).compressed()).size:
        summary = (
            f"{array.size - known.size:,} missing or infinite, min {known.min()}, "
            f"mean {known.mean(dtype=float):.6g}, max {known.max()}"
        )
    tail = array[len(rows) :]
    rest = repr(tail.tolist()).encode() if array.dtype.hasobject else tail.tobytes()
    about = f"{array.dtype} array of shape {array.shape}, a line for each row"
    return Content(rows, "", summary, len(tail)).attached(name, "table", about, hashlib.sha256(rest).digest())
