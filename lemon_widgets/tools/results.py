"""What a tool returned, as text for the model and the attachments that go with it."""

import contextlib
import json
import os
from typing import Any, NamedTuple

import pydantic_core

from lemon_widgets.conversion import plain_value
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment

# An array of up to this many values stays in the result's JSON, and is not attached.
_SMALL_ARRAY = 2000


class ToolOutput(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...] = ()


def result_of(name: str, value: Any) -> ToolOutput:
    """A return value as JSON text. A table, a figure or a file is attached, and the JSON has its name."""
    from lemon_widgets.attachments.values import attachments_of, is_rich

    found: list[Attachment] = []

    def attached(part: Any) -> str | None:
        if isinstance(part, dict | list | tuple) or not is_rich(part) or _is_small_array(part):
            return None
        if isinstance(part, os.PathLike) and part is not value:
            return None
        parts = attachments_of(part, f"result of {name}" + (f" {len(found) + 1}" if found else ""))
        found.extend(parts)
        return " ".join(each.mark for each in parts)

    if isinstance(value, os.PathLike):
        with contextlib.suppress(LemonError):  # the tool has worked, even if its file is of no use to a model
            attached(value)
    elif isinstance(value := plain_value(value, attached), str) and found:
        return ToolOutput(value, tuple(found))
    data = pydantic_core.to_jsonable_python(value, fallback=str, bytes_mode="base64")
    return ToolOutput(json.dumps(data, ensure_ascii=False), tuple(found))


def _is_small_array(value: Any) -> bool:
    return type(value).__module__.partition(".")[0] == "numpy" and value.size <= _SMALL_ARRAY
