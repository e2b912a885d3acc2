"""What the expected answers mean under one schema: which part of a reply they stand for, and whether they can match."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any, Protocol

from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.matching import (
    Unordered,
    bare,
    boolean,
    moment,
    number,
    once,
    plain,
    same,
    written,
)
from lemon_widgets.schemas.columns import TEXT, ColumnType, kind_of
from lemon_widgets.schemas.structure import Structure


class Scorable(Protocol):
    """What is read of a comparison's `Row`."""

    @property
    def case(self) -> int: ...
    @property
    def text(self) -> str: ...
    @property
    def parsed(self) -> Any: ...
    @property
    def expected(self) -> Any: ...
    @property
    def has_failed(self) -> bool: ...


Confusion = dict[Any, dict[Any, list[Scorable]]]

_READERS = {"integer": number, "number": number, "boolean": boolean, "date": moment, "time": moment}


class Expectation:
    """Reads the expected answers of one table, and compares replies with them.

    `column` names the answers, if they are a column. `field` is the one field of a record that they stand for.
    """

    def __init__(self, structure: Structure | None, column: str | None, answers: list[Any]) -> None:
        self.structure, self._answers = structure, answers
        self._kind = kind = kind_of(structure.plain_schema, structure.plain_schema) if structure else TEXT
        names = list(kind.inner) if kind.name == "object" else []
        records = [record for record in map(_record, answers) if record is not None]
        named = list(dict.fromkeys(name for record in records for name in record))
        self._are_records = bool(names and records) and not (column in names and column not in named)
        if self._are_records:
            self.field = named[0] if len(named) == 1 and named[0] in names else None
        else:
            self.field = column if column in names else names[0] if len(names) == 1 else None
        self.fields = (
            [name for name in names if name in named] if self._are_records and not self.field else []
        )
        self.is_clear = not names or bool(self.field) or self._are_records
        self._nullable = {name for name in [None, *names] if structure and structure.takes_null(name)}
        by_reply = dict(zip(structure.fields, names, strict=False)) if structure else {}
        self._labels = {
            by_reply.get(labels.field or ""): labels.values
            for labels in (structure.labels if structure else ())
        }

    def wanted(self, expected: Any) -> Any:
        """An expected answer, as the compared part of a reply should be."""
        if not self._are_records or (record := _record(expected)) is None:
            return plain(expected)
        if self.field:
            return plain(record.get(self.field))
        return {name: v for name, v in record.items() if plain(v) is not None or name in self._nullable}

    def counts(self, expected: Any) -> bool:
        """A missing answer is null where the schema allows that, and else leaves its row without a score."""
        wanted = self.wanted(expected)
        return self.field in self._nullable if wanted is None else wanted != {} or not self._are_records

    def given(self, row: Scorable) -> Any:
        value = _with_sets(self.structure.typed(row.parsed), self._kind) if self.structure else row.text
        return plain(value.get(self.field) if self.field and isinstance(value, dict) else value)

    def scores(self, row: Scorable) -> dict[str | None, bool | None]:
        """Under None, whether all is right. Under each field's name, whether that is."""
        given, wanted = self.given(row), self.wanted(row.expected)
        if not self.counts(row.expected):
            return dict.fromkeys([None, *self.fields])
        return {None: same(given, wanted)} | {
            name: same(given, {name: wanted[name]}) if name in (wanted or ()) else None
            for name in self.fields
        }

    def as_reply(self, expected: Any) -> Any:
        """The value of a right reply, to show as an example. Raises `LemonError` if no reply can be right."""
        wanted, kind = self.wanted(expected), self._kind.inner[self.field] if self.field else self._kind
        if fault := self.fault(wanted):
            raise LemonError(f"{fault}.")
        if lacking := [name for name in self.fields if name not in (wanted or ())]:
            raise LemonError(f"It has no {lacking[0]}.")
        value = _as_kind(wanted, kind, self._labels.get(self.field))
        if self.fields and value:
            value = {name: _as_kind(v, kind.inner[name], self._labels.get(name)) for name, v in value.items()}
        return {self.field: value} if self.field and len(self._kind.inner) > 1 else value

    def commonest(self, answers: Iterable[Any]) -> Any:
        """Of equally common answers, the first. Each of several accepted ones is an answer."""
        kind = self._kind.inner[self.field] if self.field else self._kind

        @once
        def classes(expected: Any) -> list[tuple[str, Any]]:
            wanted = self.wanted(expected)
            values = wanted if isinstance(wanted, list) and kind.name != "list" else [wanted]
            return [(_class_of(value), value) for value in values]

        found = [pair for answer in answers for pair in classes(answer)]
        counts = Counter(name for name, _ in found)
        return max(found, key=lambda pair: counts[pair[0]], default=("", None))[1]

    def confusion(self, rows: Iterable[Scorable], field: str | None = None) -> Confusion | None:
        """The rows by the answer that was expected and the one that was given. None unless those are single values.

        A failed request gives None.
        """
        alike: dict[object, list[Scorable]] = defaultdict(list)
        for row in rows:
            expected = row.expected if isinstance(row.expected, str | int | None) else id(row)
            alike[expected, row.text, row.has_failed].append(row)
        pairs = []
        for group in (group for group in alike.values() if self.counts(group[0].expected)):
            wanted, given = (
                self.wanted(group[0].expected),
                None if group[0].has_failed else self.given(group[0]),
            )
            if field and field not in (wanted or ()):
                continue
            if field:
                wanted, given = plain(wanted[field]), given and plain(given.get(field))
            if isinstance(wanted, dict | list) or isinstance(given, dict | list):
                return None
            pairs.append((wanted, given, group))
        names: dict[str, Any] = {}
        found: Confusion = {names.setdefault(_class_of(wanted), wanted): {} for wanted, _, _ in pairs}
        for wanted, given, group in pairs:
            name = names[_class_of(wanted)]
            other = name if same(given, wanted) else names.setdefault(_class_of(given), given)
            found[name].setdefault(other, []).extend(group)
        return found or None

    def has_labels(self, field: str | None = None) -> bool:
        return (field or self.field) in self._labels

    def check(self) -> list[str]:
        """Raises `LemonError` if no answer can ever match. Returns a notice if some cannot."""
        if not self.is_clear:
            raise LemonError(
                f"The schema has the fields {', '.join(self._kind.inner)}, and it is not clear which one is "
                "expected. Name the column as that field, or pass a function: score=lambda parsed, expected: ..."
            )
        wanted = [self.wanted(answer) for answer in self._answers if self.counts(answer)]
        if not wanted:
            raise LemonError("Every expected answer is missing, so no reply can be scored.")
        faults = [fault for value in wanted if (fault := self.fault(value))]
        if len(faults) == len(wanted):
            raise LemonError(f"No reply can match an expected answer: {faults[0]}.")
        some = f"No reply can match {len(faults):,} of the {len(wanted):,} expected answers"
        return [f"{some}: {faults[0]}."] if faults else []

    def fault(self, wanted: Any) -> str | None:
        """Why no reply can be this value, if none can."""
        if not self.structure:
            is_record = isinstance(wanted, dict)
            return f"{wanted!r:.60} has fields, and there is no schema" if is_record else None
        kind = self._kind.inner[self.field] if self.field else self._kind
        return self._fault(wanted, kind, self._labels.get(self.field), is_top=not self.field)

    def _fault(self, value: Any, kind: ColumnType, labels: Any = None, *, is_top: bool = False) -> str | None:
        value = plain(value)
        if value is None or (kind.name in ("any", "list") and not labels):
            return None
        if kind.name == "object":
            if (record := _record(value)) is None:
                return f"{value!r:.60} is not a dict of the fields {', '.join(kind.inner)}"
            faults = (
                self._fault(inner, kind.inner[name], self._labels.get(name) if is_top else None)
                if name in kind.inner
                else f"the schema has no field {name!r:.60}"
                for name, inner in record.items()
            )
            return next(filter(None, faults), None)
        if labels:
            is_label = any(same(label, value) for label in labels)
            return None if is_label else f"{value!r:.60} is none of the labels {list(labels)!r:.200}"
        read = _READERS.get(kind.name, lambda each: None if isinstance(each, dict) else each)
        is_read = any(
            read(plain(each)) is not None for each in (value if isinstance(value, list) else [value])
        )
        return None if is_read else f"{value!r:.60} is no {kind.name}"


def cell_counts(confusion: Confusion) -> dict[Any, dict[Any, int]]:
    return {name: {given: len(rows) for given, rows in each.items()} for name, each in confusion.items()}


def macro_f1(confusion: dict[Any, dict[Any, int]], *, counts_others: bool) -> float:
    """The mean F1 of the expected answers. With `counts_others`, also of the labels that were only given."""
    given = Counter[Any]()
    for counts in confusion.values():
        given.update(counts)
    scores = [
        2 * counts.get(name, 0) / (sum(counts.values()) + given[name]) for name, counts in confusion.items()
    ]
    others = given.keys() - confusion.keys() - {None} if counts_others else ()
    return sum(scores) / (len(scores) + len(others))


def _record(value: Any) -> dict[str, Any] | None:
    value = written(value) if isinstance(value, str) else plain(value)
    return value if isinstance(value, dict) else None


def _as_kind(value: Any, kind: ColumnType, labels: Any) -> Any:
    """A value from a table in the type that the schema wants."""
    value = plain(value)
    if value is None or (labels and not (value := [label for label in labels if same(label, value)])):
        return None
    if kind.name in ("list", "object") and not labels:
        return written(value) if isinstance(value, str) else value
    value = value[0] if isinstance(value, list) and value else value
    if kind.name in ("integer", "number") and (found := number(value)) is not None:
        return int(found) if found == int(found) else float(found)
    return value


def _class_of(value: Any) -> str:
    if isinstance(value, Unordered):
        return repr(sorted(map(_class_of, value)))
    return bare(str(value)).removesuffix(".0") if value is not None else ""


def _with_sets(value: Any, kind: ColumnType) -> Any:
    """A JSON Schema has no type for a set, and says `uniqueItems`."""
    if isinstance(value, dict) and kind.name == "object":
        return {name: _with_sets(inner, kind.inner.get(name, TEXT)) for name, inner in value.items()}
    if isinstance(value, list) and kind.name == "list":
        return (Unordered if kind.is_set else list)(_with_sets(inner, kind.inner[""]) for inner in value)
    return value
