"""A preset in the making, and what a whole file has yielded so far."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.importers import flags
from lemon_widgets.presets.importers.entry import Entry
from lemon_widgets.presets.options import RecipeOptions, Sampling
from lemon_widgets.presets.preset import Preset

NO_SUCH_SETTING = "a preset has no such setting"
OWN_TEMPLATE = "the server applies the model's own chat template"
NO_MODEL_FILES = "a preset does not choose model files"

_MAX_PRESETS = 1000
_OWN = ("system_prompt", "examples", "reply_schema")
_Readers = dict[str, Callable[[Entry], Any]]

SAMPLING: _Readers = {
    **dict.fromkeys(["temperature", "top_p", "min_p", "typical_p", "top_n_sigma"], Entry.number),
    **dict.fromkeys(["repeat_penalty", "presence_penalty", "frequency_penalty"], Entry.number),
    **dict.fromkeys(["mirostat_tau", "mirostat_eta", "xtc_probability", "xtc_threshold"], Entry.number),
    **dict.fromkeys(["dry_multiplier", "dry_base", "dynatemp_range", "dynatemp_exponent"], Entry.number),
    **dict.fromkeys(["seed", "max_tokens", "repeat_last_n", "n_keep", "num_keep"], Entry.whole),
    **dict.fromkeys(["dry_allowed_length", "dry_penalty_last_n"], Entry.whole),
    # Both -1 and 0 turn top-k off.
    "top_k": lambda entry: 0 if entry.whole() == -1 else entry.whole(),
    "mirostat": lambda entry: int(entry.choice("0", "1", "2")),
    "stop": lambda entry: list(dict.fromkeys(entry.texts())) or None,
    "chat_template_kwargs": lambda entry: entry.value if entry.members() else None,
}
LOADING: _Readers = {
    **dict.fromkeys(["ctx_size", "num_batch", "num_gpu", "main_gpu", "num_thread"], Entry.whole),
    "draft_num_predict": Entry.whole,
    "use_mmap": Entry.boolean,
    "llamacpp_device": Entry.unquoted,
}
_LEVELS: dict[str, bool | str] = {"none": False, "low": "low", "medium": "medium", "high": "high"}
# `_thinking` decides where these go.
_THINKING: _Readers = {
    "think": lambda entry: _LEVELS.get(entry.unquoted().lower()) or entry.boolean(),
    "enable_thinking": Entry.boolean,
    "reasoning_effort": lambda entry: entry.text() and entry.unquoted().lower(),
}
_UNSET: dict[str, tuple[Any, ...]] = {
    "reasoning_effort": ("", "default"),
    "ctx_size": (0, -1),
    "max_tokens": (-1, -2),
    "seed": (-1, 2**32 - 1),
    "num_gpu": (-1,),
    "num_thread": (0,),
}


def checked(entry: Entry, /, **fields: Any) -> Preset:
    """A preset with these fields. If they are not valid, the error names the entry's line."""
    try:
        return Preset(**fields)
    except PresetError as error:
        cause = str(error).removeprefix(f"Preset {fields.get('name') or 'Untitled'!r}: ")
        raise entry.error(f"{cause.rstrip('.')}.") from None


@dataclass
class Findings:
    """The presets that a file has given so far, and a sentence for each thing that was left out."""

    default_name: str
    presets: dict[str, Preset] = field(default_factory=dict)
    _notes: list[tuple[int, str]] = field(default_factory=list)

    def add(self, entry: Entry, /, **fields: Any) -> None:
        preset = checked(entry, **fields)
        # Saving both would silently keep only the second.
        if preset.id in self.presets:
            raise entry.error(f"an earlier preset also has the id {preset.id!r:.80}. Rename one of them.")
        if len(self.presets) == _MAX_PRESETS:
            raise entry.error(f"a file can hold {_MAX_PRESETS} presets at most. Split it.")
        self.presets[preset.id] = preset

    def leave_out(self, entry: Entry, reason: str = NO_SUCH_SETTING) -> None:
        # Never the value: it may be an API key, and warnings are saved with the notebook.
        sentence = f"Line {entry.line}: {entry.key[:100]!r} was left out, because {reason}."
        self._notes.append((entry.line, sentence))

    def sentences(self) -> list[str]:
        return [sentence for _, sentence in sorted(self._notes, key=lambda note: note[0])]


class Draft:
    """Settings from another program, collected until `finish` makes a preset of them.

    A setting is one of `_OWN`, a key of `SAMPLING`, `LOADING` or `_THINKING`, or a llama-server flag.
    """

    def __init__(self, found: Findings, base: "Draft | None" = None) -> None:
        self._found = found
        self._values: dict[str, Any] = dict(base._values) if base else {}
        self._sources: dict[str, Entry] = {}

    def set(self, setting: str, entry: Entry) -> None:
        value = _convert(setting, entry)
        checked(entry, **_fields({setting: value}))
        if setting in self._sources and self._values[setting] not in (None, value):
            self._found.leave_out(self._sources[setting], f"line {entry.line} replaces it")
        self._values[setting] = value
        self._sources[setting] = entry

    def has(self, setting: str) -> bool:
        return setting in self._values

    def finish(self, entry: Entry, name: str = "", description: str = "") -> None:
        name = name.strip() or self._found.default_name or "Imported"
        self._found.add(entry, name=name, description=description, **_fields(self._values))


def _convert(setting: str, entry: Entry) -> Any:
    if setting == "system_prompt":
        return entry.text().strip()
    if setting in _OWN:
        return entry.value
    if setting.startswith("--"):
        return flags.argument(setting, entry)
    value = (SAMPLING | LOADING | _THINKING)[setting](entry)
    return None if value in _UNSET.get(setting, ()) else value


def _fields(values: dict[str, Any]) -> dict[str, Any]:
    values = {setting: value for setting, value in sorted(values.items()) if value is not None}
    thinking, template_arguments = _thinking(values)
    if template_arguments:
        values["chat_template_kwargs"] = template_arguments
    arguments = " ".join(value for setting, value in values.items() if setting.startswith("--"))
    return {
        **{setting: values.get(setting) for setting in _OWN},
        "sampling": _group(values, SAMPLING, Sampling) | {"thinking": thinking},
        "recipe_options": _group(values, LOADING, RecipeOptions) | {"llamacpp_args": arguments},
    }


def _thinking(values: dict[str, Any]) -> tuple[bool | str | None, dict[str, Any]]:
    """The preset's `thinking`, which every server takes, and what only a chat template is told."""
    thinking, template = values.get("think"), dict(values.get("chat_template_kwargs", {}))
    # Stored sessions hold LM Studio's switch in this form, and replay only under equal settings.
    if "enable_thinking" in values:
        template["enable_thinking"] = values["enable_thinking"]
    effort = values.get("reasoning_effort")
    if effort is None or thinking is False:
        return thinking, template
    # A level in `thinking` would switch thinking on again.
    if effort in _LEVELS and template.get("enable_thinking") is not False:
        return _LEVELS[effort], template
    return thinking, template | {"reasoning_effort": effort}


def _group(values: dict[str, Any], side: _Readers, options: type[Sampling | RecipeOptions]) -> dict[str, Any]:
    extra = {setting: value for setting, value in values.items() if setting in side}
    own = {setting: extra.pop(setting) for setting in list(extra) if setting in options.model_fields}
    return own | {"extra": extra}
