"""The Lemonade app's export, which `Preset.to_json` also writes, and `lemon-presets.json`."""

from typing import Any

from lemon_widgets.presets.importers.draft import Findings, checked
from lemon_widgets.presets.importers.entry import Entry
from lemon_widgets.presets.options import RecipeOptions, Sampling
from lemon_widgets.presets.preset import FILE_VERSION, TASK_FIELDS, Preset, SystemPrompt

_GROUPS: dict[str, type[Sampling | RecipeOptions]] = {"sampling": Sampling, "recipe_options": RecipeOptions}
_BOOKKEEPING = {"starter", "auto_opt_run_id", "auto_opt_enabled"}
_HINTS = {"temperature_hint", "context_hint", "thinking_mode"}
_FIELDS = {*Preset.model_fields, "system_prompt", "tools_enabled"}
_LABELS = {"id", "name", "description"}
# Seed -1 and ctx_size -1 are valid in a preset, so they stay: an export must come back unchanged.
_UNSET = {"ctx_size": 0, "max_tokens": -1}
# Lemonade's load options that have no field of their own in a preset.
EXTRA_OPTIONS = {"sd-cpp_backend"}


def fits(members: dict[str, Entry]) -> bool:
    """Whether an object is a Lemonade preset. A name beside foreign keys, as in package.json, is not."""
    keys = members.keys() - _BOOKKEEPING
    return bool(keys & (_FIELDS | _HINTS) - _LABELS) or bool(keys and keys <= _LABELS)


def stored_presets(document: Entry, found: Findings) -> Entry:
    """The list of presets in a `lemon-presets.json`."""
    members = document.members()
    if (version := members.pop("version", None)) and version.whole() > FILE_VERSION:
        raise version.error(f"version {version.whole()} needs a newer lemon-widgets.")
    if (links := members.pop("links", None)) and not links.empty:
        found.leave_out(links, "the preset that each model last ran with belongs to the other folder")
    presets = members.pop("presets")
    for entry in members.values():
        found.leave_out(entry)
    if not isinstance(presets.value, list):
        raise presets.must_be("a list")
    return presets


def read(document: Entry, found: Findings) -> None:
    members = document.members()
    fields: dict[str, Any] = {}
    if "model_name" in members and "name" not in members:  # a model that Lemonade has exported
        members["name"] = members.pop("model_name")
    for key, entry in members.items():
        if key in _FIELDS:
            fields[key] = _field(key, entry, found)
        elif key in _HINTS:
            found.leave_out(entry, "only the Lemonade app can turn it into a value for a model")
        elif key not in _BOOKKEEPING:
            _leave_out(key, entry, found)
    if fields.pop("tools_enabled", False):
        fields.setdefault("mcp_server_ids", ["lemonade"])
    if "name" not in fields and "id" not in fields:
        fields["name"] = found.default_name or None
    if "system_prompt_id" in fields:
        prompts = {key: fields.get(key) for key in ("system_prompt_id", "system_prompts")}
        checked(members["system_prompt_id"], **prompts)
    found.add(document, **fields)


def _field(key: str, entry: Entry, found: Findings) -> Any:
    if key in _GROUPS:
        return options_of(key, entry, found)
    value: Any
    match key:
        case "system_prompts":
            return [_prompt(item, found) for item in entry.items()]
        case "system_prompt_id":
            return entry.text()
        case "tools_enabled":
            return entry.boolean()
        case "applies_to":
            value = [capability.strip().lower() for capability in entry.texts()]
        case "engine_hint":
            value = entry.text().strip().lower()
        case _ if key in ("mcp_server_ids", *TASK_FIELDS):
            value = entry.value
        case _:
            value = entry.text()
    checked(entry, **{"id": "checked", key: value})
    return value


def options_of(group: str, options: Entry, found: Findings) -> dict[str, Any]:
    values, extra = {}, dict[str, str]()
    for key, entry in options.members().items():
        if key in EXTRA_OPTIONS and group == "recipe_options":
            extra |= {key: entry.text()} if not entry.empty else {}
        elif key not in _GROUPS[group].model_fields:
            _leave_out(key, entry, found)
        elif not entry.empty and (value := _option(group, key, entry)) != _UNSET.get(key):
            checked(entry, **{group: {key: value}})
            values[key] = value
    return values | {"extra": values.get("extra", {}) | extra}


def _option(group: str, key: str, entry: Entry) -> Any:
    wanted = _GROUPS[group].model_fields[key].annotation
    # Pydantic would read "16.000" as 16, and false would pass for the 0 that means unset.
    if wanted == int | None and type(entry.value) is not int:
        return entry.whole()
    return entry.value


def _prompt(prompt: Entry, found: Findings) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for key, entry in prompt.members().items():
        if key in SystemPrompt.model_fields:
            values[key] = entry.boolean() if key == "built_in" else entry.text()
        else:
            found.leave_out(entry)
    checked(prompt, system_prompts=[values])
    return values


def _leave_out(key: str, entry: Entry, found: Findings) -> None:
    if homes := [group for group, options in _GROUPS.items() if key in options.model_fields]:
        found.leave_out(entry, f"it belongs in {' or '.join(map(repr, homes))}")
    else:
        found.leave_out(entry)
