"""What a tool returned, as text for the model and the attachments that go with it."""

import contextlib
import json
import os
from typing import Any, NamedTuple

import pydantic_core

from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment

# An array of up to this many values stays where it stands in the result's JSON.
_SMALL_ARRAY = 2000


class Result(NamedTuple):
    text: str
    attachments: tuple[Attachment, ...] = ()


def result_of(name: str, value: Any) -> Result:
    """Plain data is JSON. A table, a figure or a file is attached, and its name stands in its place."""
    from lemon_widgets.attachments.values import attachments_of, is_rich

    found: list[Attachment] = []

    def plain(part: Any) -> Any:
        if type(part).__module__ == "numpy" and hasattr(part, "tolist") and _is_small(part):
            return part.tolist()
        if not is_rich(part):
            return str(part)
        parts = attachments_of(part, f"result of {name}" + (f" {len(found) + 1}" if found else ""))
        found.extend(parts)
        return " ".join(each.mark for each in parts)

    if isinstance(value, os.PathLike):
        with contextlib.suppress(LemonError):  # the tool has worked, even if its file is of no use to a model
            found += attachments_of(value)
    elif not isinstance(value, dict | list | tuple) and is_rich(value):
        value = plain(value)
        if found:
            return Result(value, tuple(found))
    data = pydantic_core.to_jsonable_python(value, fallback=plain, bytes_mode="base64")
    return Result(json.dumps(data, ensure_ascii=False), tuple(found))


def _is_small(array: Any) -> bool:
    return not array.ndim or (array.size <= _SMALL_ARRAY and array.dtype.kind not in "mM")
