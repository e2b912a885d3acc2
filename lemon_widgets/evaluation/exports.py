"""A comparison's rows as a table."""

import csv
import io
from typing import TYPE_CHECKING, Any

from lemon_widgets.conversion import spreadsheet_cell
from lemon_widgets.errors import missing_extra
from lemon_widgets.evaluation.row import Row
from lemon_widgets.presets.diff import brief
from lemon_widgets.redaction import masked
from lemon_widgets.tables.frames import Table, column

if TYPE_CHECKING:
    import pandas

Columns = dict[str, list[Any]]


def columns_of(rows: list[Row], scorers: list[str]) -> Columns:
    """The settings, the measures, and the parsed fields."""
    by_preset = {preset: _settings(row) for preset, row in {row.preset: row for row in rows}.items()}
    keys = dict.fromkeys(key for values in by_preset.values() for key in values)
    has_expected = any(row.expected is not None for row in rows)
    lines = [
        {"prompt": row.prompt, "model": row.model, "preset": row.preset.name, "repeat": row.repeat}
        | {key: by_preset[row.preset].get(key) for key in keys}
        | {"text": row.text, "reasoning": row.reasoning, "finish_reason": row.finish_reason}
        | {"prompt_tokens": row.usage.prompt_tokens, "completion_tokens": row.usage.completion_tokens}
        | {"first_token_seconds": row.first_token_seconds, "tokens_per_second": row.tokens_per_second}
        | {"load_seconds": row.load_seconds, "score": row.score, "error": row.error}
        | ({"expected": row.expected} if has_expected else {})
        | {f"score_{name}": row.scores.get(name) for name in scorers if scorers != ["score"]}
        for row in rows
    ]
    return {key: [line[key] for line in lines] for key in lines[0]}


def _settings(row: Row) -> dict[str, Any]:
    settings = masked("", brief(row.settings))
    return {"template" if key == "prompt" else key: value for key, value in settings.items()}


def _parsed(rows: list[Row]) -> Columns:
    values = [row.parsed.model_dump() if hasattr(row.parsed, "model_dump") else row.parsed for row in rows]
    records = [dict(v) if isinstance(v, dict) else {} if v is None else {"reply": v} for v in values]
    for row, record in zip(rows, records, strict=True):
        record.update({} if row.confidence is None else {"confidence": row.confidence})
        record.update({"by": row.by} if row.by else {})
    names = dict.fromkeys(name for record in records for name in record)
    return {name: [record.get(name) for record in records] for name in names}


def _beside(columns: Columns, others: Columns, prefix: str) -> Columns:
    """A name that is taken gets the prefix."""
    columns = dict(columns)
    for name, values in others.items():
        free = str(name)
        while free in columns:
            free = f"{prefix}_{free}"
        columns[free] = values
    return columns


def as_pandas(rows: list[Row], scorers: list[str], table: Table | None) -> "pandas.DataFrame":
    try:
        import pandas
    except ImportError:
        raise missing_extra("lab", "to_pandas()") from None
    columns, index = columns_of(rows, scorers), None
    if table is not None:
        table = table.taken([row.case for row in rows])
        own = {name: column(table, name) for name in table.names}
        own = {name: values for name, values in own.items() if name != "prompt" or values != columns[name]}
        columns, index = _beside(columns, own, "input"), table.index
    return pandas.DataFrame(_beside(columns, _parsed(rows), "reply"), index=index)


def as_csv(rows: list[Row], scorers: list[str]) -> str:
    columns, buffer = _beside(columns_of(rows, scorers), _parsed(rows), "reply"), io.StringIO()
    lines = [list(columns), *zip(*columns.values(), strict=True)]
    csv.writer(buffer, quoting=csv.QUOTE_NONNUMERIC).writerows(map(spreadsheet_cell, line) for line in lines)
    return buffer.getvalue()
