"""Tool calls that a model wrote as text, because the server did not recognise their form."""

import ast
import contextlib
import json
import re
from collections.abc import Container, Iterator
from typing import Any

from lemon_widgets.generation.completion import new_call_id
from lemon_widgets.messages import WRITTEN_ID, ToolCall

# These are compiled at their first use, which a session without tools never makes.
_TAG = (
    r"</?(?:(?:seed:)?tool_calls?|function_call|tools)>|<\|(?:python_tag|tool_call)\|>|"
    r"\[/?(?:TOOL_CALLS|TOOL_REQUEST|END_TOOL_REQUEST)\]"
)
_BETWEEN_CALLS = rf"(?:{_TAG}|```\w*|[\s,;])*"
_LIKE_A_CALL = rf"""{_TAG}|<function=|(["'])name\1\s*:\s*\1[\w-]+\1\s*,\s*\1(?:arguments|parameters)\1\s*:"""
_PYTHON_DICT = r"\{\s*'"
_BRACE_OR_TEXT = r"""[{}]|'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*\""""
_FUNCTION = r"<function=([\w-]+)>\s*"
# The line breaks around a value are not part of it. Models forget the closing tag of a value on its own lines.
_PARAMETER = (
    r"(?s)<parameter=([^<>\n]+)>(?:\r?\n)?(.*?)(?:\r?\n)?"
    r"(?:</parameter>\s*|(?<=\n))(?=<parameter=|</function>)"
)
_END_OF_FUNCTION = r"\s*</function>"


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
        if opening := re.compile(_FUNCTION).match(text, gap.end()):
            arguments, position = _tagged_arguments(text, opening.end())
            yield {"name": opening[1], "arguments": arguments}
        else:
            value, position = _decoded(text, gap.end())
            yield from value if isinstance(value, list) else [value]


def _decoded(text: str, start: int) -> tuple[Any, int]:
    """The value that begins here, and where it ends. A template that prints tools as Python does gets such calls."""
    if not re.compile(_PYTHON_DICT).match(text, start):
        return json.JSONDecoder().raw_decode(text, start)
    depth = 0
    for found in re.compile(_BRACE_OR_TEXT).finditer(text, start):
        if not (depth := depth + (found[0] == "{") - (found[0] == "}")):
            with contextlib.suppress(SyntaxError, TypeError, MemoryError):
                return json.loads(json.dumps(ast.literal_eval(text[start : found.end()]))), found.end()
            break
    raise ValueError("this is no value")


def _tagged_arguments(text: str, position: int) -> tuple[dict[str, Any], int]:
    """The arguments in a `<function=name>` tag, and where it ends: Qwen3-Coder's tags, or Llama's JSON object.

    A value in a tag stays text. It is read as something else only where the tool's schema refuses text.
    """
    arguments: dict[str, Any] = {}
    if text.startswith("{", position):
        arguments, position = json.JSONDecoder().raw_decode(text, position)
    while parameter := re.compile(_PARAMETER).match(text, position):
        arguments[parameter[1]], position = parameter[2], parameter.end()
    if not (end := re.compile(_END_OF_FUNCTION).match(text, position)):
        raise ValueError("the call is not complete")
    return arguments, end.end()


def _call(value: Any) -> ToolCall:
    match value:
        case {"function": dict(function)}:
            return _call(function)
        # With a description it is a tool's schema, which the user may have asked to see.
        case {"name": str(name), "arguments": given} | {"name": str(name), "parameters": given} if (
            "description" not in value
        ):
            arguments = given if isinstance(given, str) else json.dumps(given or {}, ensure_ascii=False)
            return ToolCall(WRITTEN_ID + new_call_id()[len(WRITTEN_ID) :], name, arguments)
    raise ValueError("this is no call")
