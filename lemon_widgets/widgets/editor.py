"""A preset's fields as text boxes. An empty box leaves the setting to the server."""

import json
from typing import Any

import ipywidgets

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.options import RecipeOptions, Sampling
from lemon_widgets.presets.preset import Preset
from lemon_widgets.widgets.panel import row

_SAMPLING = ("temperature", "top_p", "top_k", "min_p", "repeat_penalty", "seed", "max_tokens", "stop")
_TEXT_OPTIONS = ("ctx_size", "llamacpp_backend", "llamacpp_device", "llamacpp_args")
_IMAGE_OPTIONS = ("steps", "cfg_scale", "width", "height")
_OTHERS = {"more sampling": ("sampling", Sampling), "more options": ("recipe_options", RecipeOptions)}
_BOXED = (*_SAMPLING, *_TEXT_OPTIONS, *_IMAGE_OPTIONS)


class Editor:
    def __init__(self) -> None:
        hints = {"name": "", "stop": 'a, or ["a", "b"]', **dict.fromkeys(_OTHERS, "JSON object")}
        self.boxes = {
            key: ipywidgets.Text(description=key, placeholder=hints.get(key, "default"))
            for key in ("name", *_BOXED, *_OTHERS)
        }
        prompt = ipywidgets.Textarea(description="system prompt", rows=3, placeholder="none").add_class(
            "lw-wide"
        )
        self.widget = row(*self.boxes.values(), prompt, style="lw-editor")
        self.boxes["system_prompt"] = prompt

    def fill(self, preset: Preset) -> None:
        groups = {
            group: getattr(preset, group).model_dump(exclude_defaults=True) for group, _ in _OTHERS.values()
        }
        values: dict[str, Any] = {"name": preset.name, "system_prompt": preset.system_prompt}
        values |= groups["sampling"] | groups["recipe_options"]
        for label, (group, _) in _OTHERS.items():
            values[label] = {key: value for key, value in groups[group].items() if key not in _BOXED} or ""
        for key, box in self.boxes.items():
            value = values.get(key, "")
            box.value = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        hidden = (*_SAMPLING, *_TEXT_OPTIONS) if preset.applies_to == ("image",) else _IMAGE_OPTIONS
        for key in _BOXED:
            self.boxes[key].layout.display = "none" if key in hidden and key not in values else None

    def read(self, base: Preset) -> Preset:
        """`base` with what the boxes hold. Raises `PresetError`, which names the box."""
        changes: dict[str, Any] = {key: self.boxes[key].value.strip() or None for key in _BOXED}
        if str(changes["stop"]).startswith('["'):
            changes["stop"] = self._json("stop", list)
        changes |= {group: self._json(label, dict) for label, (group, _) in _OTHERS.items()}
        if (prompt := self.boxes["system_prompt"].value) != base.system_prompt:
            changes["system_prompt"] = prompt
        return base.replace(name=self.boxes["name"].value.strip() or base.name, **changes)

    def _json(self, key: str, kind: type) -> Any:
        try:
            value = json.loads(self.boxes[key].value.strip() or "{}")
        except (ValueError, RecursionError) as error:
            raise PresetError(f"{key} is not valid JSON: {error}") from None
        if not isinstance(value, kind):
            raise PresetError(f'{key} takes a JSON object, such as {{"extra": {{"typical_p": 0.9}}}}.')
        return value
