"""A preset's examples as JSON values, from pairs or from a table."""

import os
from collections.abc import Iterable, Mapping
from datetime import datetime, time
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from lemon_widgets.conversion import plain_value
from lemon_widgets.errors import PresetError
from lemon_widgets.presets.options import ReadOnly
from lemon_widgets.presets.template import Template
from lemon_widgets.tables.frames import expected_values, rows_of, table_of

# A question is a text or a row, and an answer any JSON value.
Example = tuple[Any, Any]


def checked_examples(pairs: Any) -> tuple[Example, ...]:
    """Pairs of question and answer as JSON values. Raises `ValueError` for anything else."""
    if isinstance(pairs, str | Mapping) or hasattr(pairs, "columns") or not isinstance(pairs, Iterable):
        raise ValueError("give a list of pairs of question and answer. For a table, use with_examples()")
    examples = []
    for number, pair in enumerate(pairs, 1):
        match pair:
            case [str(question), answer] if question.strip():
                pass
            case [Mapping() as row, answer] if row:
                question = ReadOnly({str(name): _cell(value) for name, value in row.items()})  # type: ignore[assignment]
            case _:
                raise ValueError(
                    f"example {number} is not a question, as a text or a dict, and an answer: {pair!r:.60}"
                )
        examples.append((question, as_json(answer)))
    return tuple(examples)


def examples_from(data: Any, expected: Any, prompt: str) -> list[Example]:
    """A table's rows as examples. A preset is shared, so columns that the prompt does not use are dropped."""
    names = Template(prompt).names if prompt else []
    table = table_of(data, names[0] if names and names[0] else "text")
    if (answers := expected_values(expected, table, len(table))) is None:
        raise PresetError("with_examples() needs expected=, the column of right answers.")
    taken = [expected] if isinstance(expected, str) else list(expected) if answers.are_columns else []
    if not (names := names or [name for name in table.names if name not in taken]):
        raise PresetError("The table has no column beside the answers to make a question of.")
    return list(zip(rows_of(table, names), answers.values, strict=True))


def _cell(value: Any) -> Any:
    """A row's value, in a form that a prompt shows as it shows the value itself."""
    if isinstance(value, os.PathLike | bytes) or hasattr(value, "_repr_png_"):
        raise ValueError(f"an example is text, and cannot hold the attachment {value!r:.60}")
    value = plain_value(value)
    return value if isinstance(value, str | int | float | None) else str(value)


def as_json(value: Any) -> Any:
    """An answer as a JSON value. Raises `ValueError`."""
    match value := plain_value(value):
        case Mapping():
            return ReadOnly({str(name): as_json(inner) for name, inner in value.items()})
        case list() | tuple():
            return list(map(as_json, value))
        case float() if value.is_integer():  # pandas makes floats of a column with a missing integer
            return int(value)
        case datetime() if value.time() == time() and not value.tzinfo:  # and timestamps of dates
            return value.date().isoformat()
    try:
        return to_jsonable_python(value)
    except PydanticSerializationError:
        raise ValueError(f"an answer is a text or a JSON value, not {value!r:.60}") from None
