"""The form's fields, its picker and its diff, as the values that js/presets/ draws."""

import functools
from dataclasses import replace

from lemon_widgets.backends.protocol import Model
from lemon_widgets.presets.diff import Change, sides_of
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.starters import starters
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widgets.form.fields import FIELDS, Field, keys_for, label_of
from lemon_widgets.widgets.form.preset_list import PresetList, is_starter, key_of, looks_like
from lemon_widgets.widgets.form.texts import text_of, texts_of
from lemon_widgets.widgets.view import Value
from lemon_widgets.widgets.wording import for_panel

_SWITCH = {True: "On", False: "Off"}


def fields(now: Snapshot) -> list[Value]:
    return [_field(field, now.model) | {"choices": _choices(field, now)} for field in FIELDS]


def _choices(field: Field, now: Snapshot) -> list[tuple[str, str]]:
    engines = now.server.engines.get(field.key.removesuffix("_backend"), {})
    told = [(name, name if installed else f"{name} (downloads first)") for name, installed in engines.items()]
    return told or list(field.choices)


def _field(field: Field, model: Model | None) -> Value:
    default, slider = dict(model.defaults).get(field.key) if model else None, field.slider
    if slider and field.key in ("ctx_size", "max_tokens") and model and model.trained_window:
        slider = slider._replace(high=max(model.trained_window, 2 * slider.low))
    return {
        "key": field.key,
        "name": field.name,
        "label": field.label,
        "help": field.help,
        "kind": field.kind,
        "effect": field.effect,
        "more": field.more,
        "slider": slider and slider._asdict(),
        "empty": field.empty if default is None else f"{text_of(default)} (default)",
        "default": default if isinstance(default, int | float) else None,
    }


def picker(listed: PresetList, now: Snapshot, given: Preset | None) -> Value:
    """The saved presets and the starters, and also the running, the offered and the given one where they are neither."""
    entries = [_entry(preset, key_of(preset), now.model) for preset in listed.presets]
    keys: dict[str, str | None] = {}
    for role, preset in {"running": now.preset, "offered": _offered(listed, now), "given": given}.items():
        alike = preset and listed.like(preset)
        keys[role] = key_of(alike) if alike else None
        if preset and role == "given" and looks_like(preset, now.preset):
            keys[role] = keys["running"]
        elif preset and not alike:
            keys[role] = key = f"{role}:{key_of(preset)}"
            entries.append(_entry(preset, key, now.model) | {"group": "running", "saved": False})
    return {"entries": entries, **keys}


def _offered(listed: PresetList, now: Snapshot) -> Preset | None:
    """What was linked to the model elsewhere, or an edit of the running preset that was saved and not applied."""
    saved = listed.named(now.preset.name)
    # Applying links a preset to the model. While the link is the running one, that is the later edit.
    applied_last = now.linked and looks_like(now.linked, now.preset)
    offered = now.offered or (None if applied_last or saved in starters() else saved)
    return offered if offered and not looks_like(offered, now.preset) else None


@functools.lru_cache(maxsize=256)
def _entry(preset: Preset, key: str, model: Model | None) -> Value:
    suits = not model or model.suits(preset)
    traits = {*model.capabilities, model.recipe or ""} if model and suits else set[str](preset.applies_to)
    return {
        "key": key,
        "id": key_of(preset),
        "name": preset.name,
        "description": preset.description,
        "group": "others" if not suits else "starters" if preset in starters() else "yours",
        "starter": is_starter(preset),
        "saved": preset not in starters(),
        "preset": preset.model_dump_json(exclude_defaults=True),
        "texts": texts_of(preset),
        "fields": keys_for({"chat"} if "all" in traits else traits),
    }


def misfit(preset: Preset, model: Model | None) -> str:
    if not model or model.suits(preset):
        return ""
    return f"{preset.name} is for {' and '.join(preset.applies_to)} models, so {model.name} cannot use it."


def verdict(draft: Preset, now: Snapshot, trouble: str) -> Value:
    """What applying `draft` would do. `now` holds its diff, and `trouble` is why nothing may be running."""
    assert now.diff, "the snapshot was taken with the draft"
    diff, is_running = now.diff, draft.name == now.preset.name
    if unfit := misfit(draft, now.model):
        return {"action": "none", "changes": [], "notes": [unfit], "problems": {}}
    return {
        # Another name for the same settings can be applied too, and is then the name that is running.
        "action": "live" if diff.kind == "none" and (diff.changes or not is_running) else diff.kind,
        "changes": list(map(change_value, diff.changes)),
        "notes": [
            *([] if diff.changes else [_no_changes(now, trouble, is_running)]),
            *map(for_panel, diff.notes),
        ],
        "memory": diff.memory.sentence * (diff.kind == "reload"),
        "fits": diff.memory.fits,
        "mostTokens": diff.memory.most_tokens,
        "problems": {},
    }


def _no_changes(now: Snapshot, trouble: str, is_running: bool) -> str:
    if not is_running:
        return f"These are the same settings as {now.preset.name}'s."
    if trouble or not now.server.is_listed:
        return "Nothing to apply. These settings are used once a model answers."
    if now.server.loads_models and now.model_name not in now.server.loaded:
        return "Nothing to apply. The model is not loaded, and loads with these settings at the next message."
    return "Nothing to apply: this is what is running."


def change_value(change: Change) -> Value:
    running, following = (
        _SWITCH[side] if type(side) is bool else side for side in (change.running, change.next)
    )
    change = replace(change, running=running, next=following)
    return {
        "field": change.field,
        "label": label_of(change.field),
        "effect": change.effect,
        "note": for_panel(change.note),
        "sides": sides_of(change),
    }
