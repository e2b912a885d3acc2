"""The user's corrections to a column of labels. The session file holds them by each row's content."""

import contextlib
import hashlib
import json
import time
from collections import Counter
from typing import Any

from lemon_widgets import loop
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.examples import as_json
from lemon_widgets.schemas.columns import NUMBER, Column, ColumnType
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.status import Status
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import Correction
from lemon_widgets.tables.frames import column, table_of

_KINDS = {str: "text", bool: "boolean", int: "integer", float: "number"}


class Corrections:
    """A correction fits a row if they agree in the columns that both have, among which is its longest value.

    So it outlives a new order, a new column, and another label from the model.
    """

    def __init__(self, data: Any, name: str, journal: Journal, status: Status, *, may_write: bool) -> None:
        self._table = table = table_of(data, "text")
        self.name, self._journal, self._status, self._may_write = name, journal, status, may_write
        self._own = column(table, name)
        try:
            self.given = [_label(value) for value in self._own]
        except ValueError as error:
            raise LemonError(f"The column {name!r} does not hold labels: {error}.") from None
        self.confidence, self._was_checked = (
            column(table, key) if (key := f"{name}_{suffix}") in table.names else [None] * len(table)
            for suffix in ("confidence", "checked")
        )
        # A column with a confidence is the model's too, and says nothing of which row this is.
        made = {
            name,
            *(key.rpartition("_")[0] for key in table.names if key.endswith(("_confidence", "_checked"))),
        }
        made |= {
            "error",
            f"{name}_error",
            *(f"{key}_{end}" for key in made for end in ("confidence", "checked")),
        }
        self.content = {key: column(table, key) for key in table.names if key not in made}
        if not (self.content and len(table)):
            raise LemonError(f"review() needs rows, and a column beside {name!r} to know them by.")
        self._digests = {key: list(map(_digest, values)) for key, values in self.content.items()}
        self._rows_by: dict[tuple[str, ...], dict[tuple[str, ...], list[int]]] = {}
        self._latest: dict[int, Correction] = {}
        self._read: tuple[object, int] = None, 0
        self._undone: list[tuple[int, Correction | None]] = []

    def __len__(self) -> int:
        return len(self.given)

    @property
    def version(self) -> int:
        return len(self._journal.tree.corrections)

    @property
    def can_undo(self) -> bool:
        return bool(self._undone)

    def checked(self) -> dict[int, Any]:
        """The label of each row that has been checked."""
        latest = loop.call(self._catch_up)
        before = {
            row: self.given[row] for row, was in enumerate(self._was_checked) if was and row not in latest
        }
        return before | {row: record.label for row, record in latest.items() if record.checked}

    def labels(self) -> list[Any]:
        """The table's labels, the commonest first, and then any that the user has added."""
        counts = Counter(label for label in self.given if label is not None)
        return list(dict.fromkeys([*(label for label, _ in counts.most_common()), *self.checked().values()]))

    def correct(self, row: Any, label: Any) -> None:
        if isinstance(row, bool) or not hasattr(row, "__index__") or not 0 <= row < len(self):
            raise LemonError(f"A row is given by its position, from 0 to {len(self) - 1:,}, not {row!r:.60}.")
        label, row = self._of_the_column(label), int(row)
        before = loop.call(self._catch_up).get(row)
        if not (before and before.checked and before.label == label):
            self._undone.append((row, before))
            self._write(row, label, checked=True)

    def undo(self) -> int | None:
        """Take back the last correction of this review, and return its row."""
        if not self._undone:
            return None
        row, before = self._undone.pop()
        self._write(row, before and before.label, checked=bool(before and before.checked))
        return row

    def table(self) -> Any:
        checked, own = self.checked(), dict(zip(self.given, self._own, strict=True))
        labels = [checked.get(row, label) for row, label in enumerate(self.given)]
        kinds = {type(own.get(label, label)) for label in labels if label is not None}
        kind = ColumnType(
            _KINDS.get(kinds.pop(), "any") if len(kinds) == 1 else "any" if kinds else "text", {}
        )
        columns = {
            self.name: Column(kind, [own.get(label, label) for label in labels]),
            f"{self.name}_checked": Column(
                ColumnType("boolean", {}), [row in checked for row in range(len(self))]
            ),
        }
        if (name := f"{self.name}_confidence") in self._table.names:  # it was that of the model's label
            kept = [
                sure if labels[row] == self.given[row] else None for row, sure in enumerate(self.confidence)
            ]
            columns[name] = Column(NUMBER, kept)
        return self._table.extended(columns)

    def _of_the_column(self, value: Any) -> Any:
        """A label in the column's own type, also where it was typed as text."""
        try:
            label = _label(value)
        except ValueError as error:
            raise LemonError(f"That is no label: {error}.") from None
        kinds = {type(each) for each in self.given if each is not None}
        if isinstance(label, str) and kinds and str not in kinds:
            with contextlib.suppress(ValueError):
                label = _label(json.loads(label.lower()))
        if label is not None and len(kinds) == 1 and type(label) not in kinds:
            example = next(each for each in self.given if each is not None)
            raise LemonError(
                f"The labels of {self.name!r} are such as {example!r:.40}, and {value!r:.40} is not."
            )
        return label

    def _write(self, row: int, label: Any, *, checked: bool) -> None:
        if not self._may_write:
            self._undone.clear()
            raise LemonError('replay="only" is set, so nothing can be saved.')
        keys = sorted(self.content, key=lambda key: -len(str(self.content[key][row])))

        def write() -> None:
            with self._journal.writing():
                # After a merge, the latest may be from a clock that is ahead of this one.
                last = self._catch_up().get(row)
                now = max(time.time_ns() // 1000, last.time + 1 if last else 0)
                digests = {key: self._digests[key][row] for key in keys}
                self._journal.add(
                    Correction(column=self.name, row=digests, label=label, checked=checked, time=now)
                )
            self._status.changed()
            self._journal.check()

        loop.call(write)

    def _catch_up(self) -> dict[int, Correction]:
        tree = self._journal.tree
        if self._read[0] is not tree:
            self._read, self._latest = (tree, 0), {}
        for record in (each for each in tree.corrections[self._read[1] :] if each.column == self.name):
            for row in self._rows_of(record):
                if row not in self._latest or record.time >= self._latest[row].time:
                    self._latest[row] = record
        self._read = tree, len(tree.corrections)
        return dict(self._latest)

    def _rows_of(self, record: Correction) -> list[int]:
        if next(iter(record.row), None) not in self._digests:
            return []
        if (shared := tuple(sorted(record.row.keys() & self._digests.keys()))) not in self._rows_by:
            rows = self._rows_by[shared] = {}
            for row, digests in enumerate(zip(*(self._digests[key] for key in shared), strict=True)):
                rows.setdefault(digests, []).append(row)
        return self._rows_by[shared].get(tuple(record.row[key] for key in shared), [])


def _label(value: Any) -> Any:
    if isinstance(label := as_json(value), dict | list):
        raise ValueError(f"{value!r:.60} is more than one value")
    return label


def _digest(value: Any) -> str:
    """The same for a value in any library's table, and after git or a CSV file has changed its line ends."""
    try:
        text = name_of(as_json(value))
    except ValueError:
        text = hashlib.sha256(value.tobytes()).hexdigest() if hasattr(value, "tobytes") else str(value)
    return fingerprint(" ".join(text.split()))[:12]
