"""Tool calls that a model wrote as text, because the server did not recognise their form."""

import json
import re
from collections.abc import Container, Iterator
from typing import Any

from lemon_widgets.messages import ToolCall
from lemon_widgets.models.completion import new_call_id

# These are compiled at their first use, which a session without tools never makes.
_MARK = (
    r"</?(?:tool_calls?|function_call|tools)>|<\|(?:python_tag|tool_call)\|>|"
    r"\[/?(?:TOOL_CALLS|TOOL_REQUEST|END_TOOL_REQUEST)\]"
)
_BETWEEN_CALLS = rf"(?:{_MARK}|```\w*|[\s,;])*"
_LIKE_A_CALL = rf'{_MARK}|<function=|"name"\s*:\s*"[\w-]+"\s*,\s*"(?:arguments|parameters)"\s*:'


def written_calls(text: str, tools: Container[str]) -> list[ToolCall]:
    """The calls in a reply that is nothing but calls of these tools. Beside prose, one may be an example."""
    try:
        calls = [_call(value) for value in _values(text)]
    except (ValueError, RecursionError):
        return []
    return calls if all(call.name in tools for call in calls) else []


def looks_like_a_call(text: str) -> bool:
    return bool(re.search(_LIKE_A_CALL, text))


def _values(text: str) -> Iterator[Any]:
    between, position = re.compile(_BETWEEN_CALLS), 0
    while (gap := between.match(text, position)) and gap.end() < len(text):
        value, position = json.JSONDecoder().raw_decode(text, gap.end())
        yield from value if isinstance(value, list) else [value]


def _call(value: Any) -> ToolCall:
    match value:
        case {"function": dict(function)}:
            return _call(function)
        # With a description it is a tool's schema, which the user may have asked to see.
        case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given} if (
            "description" not in value
        ):
            arguments = given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False)
            return ToolCall(new_call_id(), name, arguments)
    raise ValueError("this is no call")
