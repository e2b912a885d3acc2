"""A stored preset in the form that `Preset` takes today."""

import json
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.preset import Preset


def migrated(data: dict[str, Any]) -> dict[str, Any]:
    """A stored preset's fields for today: `tools_enabled` as an MCP server, and `thinking` moved out of `extra`."""
    data = dict(data)
    if data.pop("tools_enabled", False):
        data.setdefault("mcp_server_ids", ["lemonade"])
    match data:
        case {"sampling": {"extra": {"thinking": old, **extra}} as sampling}:
            is_off = old in (None, False, "off", "none") or (
                isinstance(old, dict) and old.get("type") == "disabled"
            )
            new = old if old in ("low", "medium", "high") else not is_off
            data["sampling"] = sampling | {"extra": extra, "thinking": new}
            if new != old:  # the field cannot hold a server's own form, so the description keeps it
                data["description"] = (
                    f"{data.get('description', '')} Its thinking was {json.dumps(old)}.".lstrip()
                )
    return data


def settings_line(line: dict[str, Any]) -> dict[str, Any]:
    """A `settings` record with its preset migrated. It keeps the old digest, so that its replies still replay."""
    match line:
        case {"preset": {"sampling": {"extra": {"thinking": old}}} as data}:
            try:
                preset = Preset(**migrated(data))
            except PresetError:
                return line
            effect = fingerprint([load_fields(preset), live_fields(preset) | {"thinking": old}])
            return {"effect": effect} | line | {"preset": migrated(data)}
    return line
