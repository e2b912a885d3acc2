"""A stored preset in the form that `Preset` takes today."""

import json
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.preset import Preset, id_for, numbered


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


def with_own_names(presets: list[Preset]) -> list[Preset]:
    """Presets were once told apart by their ids. Of those that share a name, all but one get a number after it.

    The name stays with the one that it used to find: the one whose id is made from it, or else the first.
    """
    owners = {id_for(preset.name): preset for preset in reversed(presets)}
    owners |= {preset.id: preset for preset in presets if preset.id == id_for(preset.name)}
    named = []
    for preset in presets:
        name = next(
            name for name in numbered(preset.name) if owners.setdefault(id_for(name), preset) is preset
        )
        named.append(preset if name == preset.name else preset.replace(name=name))
    return named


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
