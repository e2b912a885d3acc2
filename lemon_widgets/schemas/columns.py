"""The type of a column, as a JSON Schema gives it. It never depends on which rows happened to succeed."""

import json
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

_DEEPEST = 6  # a schema can refer to itself
_SCALARS = {"string": "text", "integer": "integer", "number": "number", "boolean": "boolean"}
_FORMATS = {"date": "date", "date-time": "time"}
_TYPES_OF = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class ColumnType(NamedTuple):
    """A column's type, or "any" if mixed. `inner` has an object's fields, or under "" a list's items."""

    name: str
    inner: dict[str, "ColumnType"]
    is_set: bool = False

    def typed(self, value: Any) -> Any:
        """A JSON value as a column holds it. Raises `ValueError` or `OverflowError` if it cannot."""
        if value is None or self.name in ("any", "boolean"):
            return value
        if self.name == "list":
            return list(map(self.inner[""].typed, value))
        if self.name == "object":
            return {name: inner.typed(value.get(name)) for name, inner in self.inner.items()}
        if self.name == "integer" and not -(2**63) <= value < 2**63:
            raise OverflowError(f"{value!s:.30} is too large for a column of integers")
        return _CONVERTERS[self.name](value)

    def for_arrow(self, value: Any) -> Any:
        """A value for an Arrow column, which has one type. So one of the type "any" becomes its JSON."""
        if value is None:
            return None
        if self.name == "list":
            return list(map(self.inner[""].for_arrow, value))
        if self.name == "object":
            return {name: inner.for_arrow(value[name]) for name, inner in self.inner.items()}
        return json.dumps(value) if self.name == "any" else value


class Column(NamedTuple):
    kind: ColumnType
    values: list[Any]


TEXT, NUMBER, _ANY = ColumnType("text", {}), ColumnType("number", {}), ColumnType("any", {})


def _in_utc(text: str) -> datetime:
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


_CONVERTERS: dict[str, Any] = {
    "text": lambda text: text.encode(errors="replace").decode(),  # Arrow refuses half a surrogate pair
    "integer": int,
    "number": float,
    "date": date.fromisoformat,
    "time": _in_utc,
}


def kind_of(schema: Any, root: dict[str, Any], depth: int = 0) -> ColumnType:
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return _ANY
    if isinstance(reference := schema.get("$ref"), str):
        group, _, name = reference.removeprefix("#/").partition("/")
        return kind_of(root.get(group, {}).get(name), root, depth + 1)
    if options := schema.get("anyOf") or schema.get("oneOf"):
        return _common([kind_of(option, root, depth + 1) for option in options if option != {"type": "null"}])
    listed = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    types = schema.get("type") or [_TYPES_OF.get(type(value)) for value in listed] or ["object"]
    if isinstance(types, list):
        return _common(
            [kind_of(schema | {"type": name or "any"}, root, depth) for name in types if name != "null"]
        )
    if types == "array" and "prefixItems" not in schema:
        return ColumnType(
            "list", {"": kind_of(schema.get("items"), root, depth + 1)}, bool(schema.get("uniqueItems"))
        )
    if types == "object" and (fields := schema.get("properties")):
        return ColumnType("object", {name: kind_of(field, root, depth + 1) for name, field in fields.items()})
    if types == "string" and schema.get("format") in _FORMATS:
        return ColumnType(_FORMATS[schema["format"]], {})
    return ColumnType(_SCALARS.get(types, "any"), {})


def _common(kinds: list[ColumnType]) -> ColumnType:
    if {kind.name for kind in kinds} == {"integer", "number"}:
        return ColumnType("number", {})
    return kinds[0] if kinds and all(kind == kinds[0] for kind in kinds) else _ANY
