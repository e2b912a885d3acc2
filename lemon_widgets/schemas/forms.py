"""The forms in which a schema's dates, times and other formatted texts are written, in words for a model.

A grammar forces a date to begin with four digits. A model that is not told so copies "03 Mar" as 0303.
"""

from collections.abc import Iterator
from typing import Any

from lemon_widgets.schemas.wire import inlined

_FORMS = {
    "date": "YYYY-MM-DD (year, month, day)",
    "date-time": "YYYY-MM-DDThh:mm:ssZ (year, month, day, and the time on a 24-hour clock)",
    "time": "hh:mm:ssZ (on a 24-hour clock)",
    "duration": "an ISO 8601 duration, such as P2DT1H30M",
}


def forms_in(schema: dict[str, Any]) -> list[str]:
    """A sentence for each field that has a format."""
    found = dict.fromkeys(_formats(inlined(schema), "the answer"))
    return [f"Write {name} as {_FORMS[form]}." for name, form in found]


def _formats(node: Any, name: str) -> Iterator[tuple[str, str]]:
    if isinstance(node, list):
        for item in node:
            yield from _formats(item, name)
    elif isinstance(node, dict):
        if str(node.get("format")) in _FORMS:
            yield name, node["format"]
        for field, inner in (node.get("properties") or {}).items():
            yield from _formats(inner, f'"{field}"')
        for key in ("anyOf", "oneOf", "allOf", "items", "prefixItems", "additionalProperties"):
            yield from _formats(node.get(key), name)
