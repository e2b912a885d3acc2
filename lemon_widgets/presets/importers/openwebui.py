"""The models that Open WebUI exports from its workspace."""

from dataclasses import replace

from lemon_widgets.presets.importers import json_entries
from lemon_widgets.presets.importers.draft import LOADING, SAMPLING, Draft, Findings
from lemon_widgets.presets.importers.entry import Entry

_SETTINGS = {
    **{setting: setting for setting in [*SAMPLING, *LOADING, "think", "reasoning_effort"]},
    "system": "system_prompt",
    "num_ctx": "ctx_size",
    "num_predict": "max_tokens",
}
# The rest of `meta` is the model's picture and labels, which change no reply.
_ATTACHED = ("knowledge", "toolids", "filterids", "actionids", "skillids")
_OF_A_PRESET = {"sampling", "recipe_options", "system_prompts"}


def fits(members: dict[str, Entry]) -> bool:
    keys = _unwrapped(members).keys()
    if "params" in keys:
        return bool(keys & {"base_model_id", "meta", "id"})
    return "id" in keys and bool(keys & {"base_model_id", "owned_by"}) and not keys & _OF_A_PRESET


def _unwrapped(members: dict[str, Entry]) -> dict[str, Entry]:
    """A model's members, with those that older exports keep under "info"."""
    info = members.get("info")
    return members | info.members() if info and isinstance(info.value, dict) else members


def read(document: Entry, found: Findings) -> None:
    members, draft = _unwrapped(document.members()), Draft(found)
    if "params" not in members:
        model = replace(members["id"], key=members["id"].text())
        found.leave_out(model, "Open WebUI has no settings for this model")
        return
    params = members["params"].members()
    custom = params.pop("custom_params").members() if "custom_params" in params else {}
    for key, entry in [*params.items(), *custom.items()]:
        if entry.empty:
            continue
        if key in _SETTINGS:
            draft.set(_SETTINGS[key], _as_sent(key, entry))
        else:
            found.leave_out(entry)
    meta = members["meta"].members() if "meta" in members else {}
    for key in _ATTACHED:
        if key in meta and not meta[key].empty:
            found.leave_out(meta[key], "it names something that only Open WebUI has")
    texts = {key: members[key].text() for key in ("id", "name", "base_model_id") if key in members}
    name = texts.get("name") or texts.get("id", "")
    if any(preset.name.casefold() == name.casefold() for preset in found.presets.values()):
        name = f"{name} ({texts.get('id')})"  # Open WebUI tells models apart by id alone
    base = f" for {texts['base_model_id']}" if texts.get("base_model_id") else ""
    description = meta["description"].text() if "description" in meta else ""
    draft.finish(document, name, description or f"From an Open WebUI model{base}.")


def _as_sent(key: str, entry: Entry) -> Entry:
    if key == "chat_template_kwargs" and isinstance(entry.value, str):  # a custom parameter is kept as typed
        return json_entries.parse(entry.value, key=entry.key, first_line=entry.line)
    return _stops(entry) if key == "stop" else entry


def _stops(entry: Entry) -> Entry:
    """The stop strings with their backslash escapes read. Open WebUI stores them as they were typed."""
    typed = entry.value.split(",") if isinstance(entry.value, str) else entry.texts()
    try:
        stops = [stop.encode("latin-1", "backslashreplace").decode("unicode_escape") for stop in typed]
    except (UnicodeError, DeprecationWarning):
        raise entry.must_be("texts whose backslash escapes are complete") from None
    return replace(entry, value=stops, children=tuple(replace(entry, value=stop) for stop in stops))
