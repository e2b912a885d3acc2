"""The user's corrections to a column of labels. The session file holds them by their question and each row's values."""

import contextlib
import json
import time
from typing import Any

from pydantic import TypeAdapter, ValidationError

from lemon_widgets import loop
from lemon_widgets.calls.state import State
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.labels.combining import AnsweredBy
from lemon_widgets.labels.questions import origin_of, own_columns, row_digests
from lemon_widgets.presets.examples import as_json
from lemon_widgets.schemas.columns import NUMBER, TEXT, Column, ColumnType
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.storage.migrations.corrections import question_and_row
from lemon_widgets.storage.records import Correction
from lemon_widgets.tables.frames import column, table_of

_KINDS = {str: "text", bool: "boolean", int: "integer", float: "number"}
# What the columns beside the labels hold, by the ends of their names. A CSV file may have made text of them.
_BESIDE: dict[str, TypeAdapter[Any]] = {
    "confidence": TypeAdapter(list[float | None]),
    "checked": TypeAdapter(list[bool | None]),
    "by": TypeAdapter(list[AnsweredBy | None]),
}


class Corrections:
    """The checked labels of one column. They outlive a new order, a new column, and another answer from the model."""

    def __init__(self, state: State, data: Any, name: str) -> None:
        self._table = table = table_of(data, "text")
        self.name, self._journal, self._status = name, state.journal, state.status
        self._may_write, self._own = not state.key.only_replays, column(table, name)
        try:
            self.given = [None if label == "" else label for label in map(_label, self._own)]
        except ValueError as error:
            raise LemonError(f"The column {name!r} does not hold labels: {error}.") from None
        self._beside = {end: own for end in _BESIDE if (own := self._read_beside(end))}
        self.confidence, self.was_checked = (
            self._beside.get(end) or [None] * len(table) for end in ("confidence", "checked")
        )
        if f"{name}_checked" in table.names and len(table) and "checked" not in self._beside:
            raise LemonError(
                f"review() writes true or false in the column '{name}_checked', which holds other values. Rename it."
            )
        self.content = {key: column(table, key) for key in own_columns(table, name)}
        if not (self.content and len(table)):
            raise LemonError(f"review() needs rows, and a column beside {name!r} to know them by.")
        self.origin = origin_of(state, data, table, name, self.given)
        # What the prompt used is shown first.
        self.content = {
            key: column(table, key) for key in self.origin.question.values if self.origin.is_mapped
        } | self.content
        self.digests = row_digests([column(table, key) for key in self.origin.question.values])
        self._errors = self._column(f"{name}_error" if f"{name}_error" in table.names else "error")
        self._distinct = list(dict.fromkeys(self.given))
        self._rows_by: dict[tuple[str, ...], dict[str, list[int]]] = {}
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
            row: self.given[row] for row, was in enumerate(self.was_checked) if was and row not in latest
        }
        return before | {row: record.label for row, record in latest.items() if record.checked}

    def labels(self) -> list[Any]:
        """The schema's labels, or else the table's in their natural order, and then any that the user has added."""
        own = (label for label in self._distinct if label is not None)
        offered = self.origin.question.labels or sorted(
            own, key=lambda label: (isinstance(label, str), label)
        )
        return list(
            dict.fromkeys([*offered, *(label for label in self.checked().values() if label is not None)])
        )

    def has_label(self, row: int) -> bool:
        """Null is a label only where the schema offers it, and the row has not failed."""
        return self.given[row] is not None or (
            None in (self.origin.question.labels or ()) and self._errors[row] is None
        )

    def correct(self, row: Any, label: Any, *, may_add: bool = False) -> None:
        """Where a schema names the labels, another is refused unless it `may_add` one."""
        if isinstance(row, bool) or not hasattr(row, "__index__") or not 0 <= row < len(self):
            raise LemonError(f"A row is given by its position, from 0 to {len(self) - 1:,}, not {row!r:.60}.")
        label, row = self._of_the_column(label), int(row)
        if self.origin.question.labels and not may_add and label not in (None, *self.labels()):
            near = suggest(name_of(label), map(name_of, self.labels()))
            raise LemonError(f"{label!r:.60} is none of the labels of {self.name!r}. {near}")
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
        kinds = {float} if kinds == {int, float} else kinds
        kind = ColumnType(
            _KINDS.get(kinds.pop(), "any") if len(kinds) == 1 else "any" if kinds else "text", {}
        )
        columns = {
            self.name: Column(kind, [own.get(label, label) for label in labels]),
            f"{self.name}_checked": Column(
                ColumnType("boolean", {}), [row in checked for row in range(len(self))]
            ),
        }
        for end, its_kind in (("confidence", NUMBER), ("by", TEXT)):  # they tell of the model's label
            if end in self._beside:
                rows = zip(self._beside[end], labels, self.given, strict=True)
                kept = [value if label == given else None for value, label, given in rows]
                columns[f"{self.name}_{end}"] = Column(its_kind, kept)
        return self._table.extended(columns)

    def _read_beside(self, end: str) -> list[Any] | None:
        """The values of a column such as `reply_confidence`. None if there is none, or it is the user's own."""
        if (name := f"{self.name}_{end}") in self._table.names:
            values = [None if isinstance(each, str) and not each else each for each in self._column(name)]
            with contextlib.suppress(ValidationError):
                return list(_BESIDE[end].validate_python(values))
        return None

    def _column(self, name: str) -> list[Any]:
        return column(self._table, name) if name in self._table.names else [None] * len(self._table)

    def _of_the_column(self, value: Any) -> Any:
        """A label in the column's own type, also where it was typed as text."""
        try:
            label = _label(value)
        except ValueError as error:
            raise LemonError(f"That is no label: {error}.") from None
        known = [each for each in self.origin.question.labels or self._distinct if each is not None]
        named = {name_of(each): each for each in self.origin.question.labels or known}
        if isinstance(label, str) and label in named:
            return named[label]
        kinds = set(map(type, known))
        if isinstance(label, str) and kinds and str not in kinds:
            with contextlib.suppress(ValueError):
                label = _label(json.loads(label.lower()))
        fitting = kinds | {int} if float in kinds else kinds  # 2.0 has become 2
        if label is not None and len(kinds) == 1 and type(label) not in fitting:
            raise LemonError(
                f"The labels of {self.name!r} are such as {known[0]!r:.40}, and {value!r:.40} is not."
            )
        return label

    def _write(self, row: int, label: Any, *, checked: bool) -> None:
        if not self._may_write:
            self._undone.clear()
            raise LemonError('replay="only" is set, so nothing can be saved.')
        question = self.origin.question

        def write() -> None:
            with self._journal.writing():
                # After a merge, the latest may be from a clock that is ahead of this one.
                last = self._catch_up().get(row)
                now = max(time.time_ns() // 1000, last.time + 1 if last else 0)
                made = Correction(
                    column=self.name,
                    question=question.id,
                    row=self.digests[row],
                    label=label,
                    checked=checked,
                    time=now,
                )
                self._journal.add(question, made)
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
        tree = self._journal.tree
        question, digest = (
            (tree.questions[record.question], str(record.row))
            if record.question
            else question_and_row(record)
        )
        is_own = question == self.origin.question or self.origin.takes(question, record.label, self._distinct)
        if not (is_own and question.values and set(question.values) <= set(self._table.names)):
            return []
        if question.values not in self._rows_by:
            rows = self._rows_by[question.values] = {}
            for row, each in enumerate(row_digests([column(self._table, key) for key in question.values])):
                rows.setdefault(each, []).append(row)
        return self._rows_by[question.values].get(digest, [])


def _label(value: Any) -> Any:
    if isinstance(label := as_json(value), dict | list):
        raise ValueError(f"{value!r:.60} is more than one value")
    return label
