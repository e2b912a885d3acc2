"""The tool with which a model runs SQL on attached tables: its schema, and its recorded calls as messages."""

import json
from collections.abc import Iterable
from typing import Any

from lemon_widgets.messages import WRITTEN_ID, Message, Text, ToolCall, ToolResult

NAME = "query_table"
DESCRIPTION = "Run one read-only DuckDB SELECT over all rows of the attached tables."
PARAMETERS: dict[str, Any] = {
    "type": "object",
    "properties": {"sql": {"type": "string"}},
    "required": ["sql"],
}
SCHEMA = {
    "type": "function",
    "function": {"name": NAME, "description": DESCRIPTION, "parameters": PARAMETERS},
}


def as_messages(queries: Iterable[tuple[str, str]], *, written: bool = False) -> list[Message]:
    """Each query with its result, as a round of a turn."""
    messages = []
    for number, (sql, result) in enumerate(queries):
        call = ToolCall(
            f"{WRITTEN_ID + 'q' if written else 'query'}{number:04}",
            NAME,
            json.dumps({"sql": sql}, ensure_ascii=False),
        )
        messages += [Message("assistant", (Text(""), call)), Message("tool", (ToolResult(call.id, result),))]
    return messages
