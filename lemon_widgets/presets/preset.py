"""The `Preset` value."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field, ValidationError, field_validator, model_validator

from lemon_widgets.errors import PresetError, suggest
from lemon_widgets.jsontext import mended
from lemon_widgets.presets.options import Frozen, RecipeOptions, Sampling
from lemon_widgets.redaction import label_of, masked

Capability = Literal[
    "all", "chat", "code", "vision", "omni", "image", "transcription", "tts", "embedding", "reranking"
]
Engine = Literal[
    "auto", "llamacpp", "flm", "ryzenai-llm", "vllm", "sd-cpp", "whispercpp", "moonshine", "kokoro"
]

_NO_PROMPT = "none"
_APP_BOOKKEEPING = ("starter", "auto_opt_run_id", "auto_opt_enabled")
FILE_VERSION = 1  # of `lemon-presets.json`

_GROUPS: dict[str, type[Sampling | RecipeOptions]] = {"sampling": Sampling, "recipe_options": RecipeOptions}


class SystemPrompt(Frozen):
    id: str
    name: str = ""
    prompt: str
    built_in: bool = False


class Preset(Frozen):
    """A named, immutable set of model settings.

        terse = Preset(name="Terse", sampling={"temperature": 0.2}, system_prompt="Be brief.")

    `system_prompt` is short for one entry in `system_prompts` and its `system_prompt_id`. The id
    defaults to a form of the name. Raises `LemonError` for an unknown key or a value out of range.
    """

    id: str = Field(min_length=1)
    name: str = Field(min_length=1)
    description: str = ""
    applies_to: tuple[Capability, ...] = Field(default=("all",), min_length=1)
    recipe_options: RecipeOptions = Field(default_factory=RecipeOptions)
    sampling: Sampling = Field(default_factory=Sampling)
    engine_hint: Engine = "auto"
    system_prompt_id: str = _NO_PROMPT
    system_prompts: tuple[SystemPrompt, ...] = ()
    mcp_server_ids: tuple[str, ...] = ()

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**_mended(fields))
        except ValidationError as error:
            problems = "; ".join(map(_describe, error.errors()))
            raise PresetError(f"Preset {fields.get('name') or 'Untitled'!r}: {problems}") from None

    @model_validator(mode="before")
    @classmethod
    def _read(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        data = {
            key: value for key, value in data.items() if value is not None and key not in _APP_BOOKKEEPING
        }
        if "system_prompt" in data:
            data |= _with_prompt(data, data.pop("system_prompt"))
        for key, (group, options) in itertools.product(data, _GROUPS.items()):
            if key in options.model_fields:
                raise ValueError(f"{key!r} belongs in {group}={{...}}")
        cls._check_keys(data)
        data.setdefault("name", data.get("id", "Untitled"))
        data.setdefault("id", id_for(str(data["name"])))
        return data

    @field_validator("applies_to", "mcp_server_ids", mode="before")
    @classmethod
    def _one_or_many(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("mcp_server_ids")
    @classmethod
    def _as_set(cls, value: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(sorted(set(value)))

    @model_validator(mode="after")
    def _prompt_exists(self) -> "Preset":
        if self.system_prompt_id not in (_NO_PROMPT, *(entry.id for entry in self.system_prompts)):
            raise ValueError(f"system_prompt_id {self.system_prompt_id!r} is not among system_prompts")
        return self

    @property
    def system_prompt(self) -> str:
        """The text of the selected system prompt, or an empty string."""
        return next((entry.prompt for entry in self.system_prompts if entry.id == self.system_prompt_id), "")

    def replace(self, **changes: Any) -> "Preset":
        """A copy under the same id: `preset.replace(temperature=0.9, ctx_size=4096)`.

        Takes preset fields, and sampling or recipe options by their own names. `None` unsets one.
        """
        data = self.model_dump()
        loose = {key: changes.pop(key) for key in list(changes) if key not in type(self).model_fields}
        data |= {
            key: value.model_dump() if isinstance(value, Frozen) else value for key, value in changes.items()
        }
        if "system_prompt" in loose:
            data["system_prompt"] = loose.pop("system_prompt") or ""
        for key, value in loose.items():
            group = _group_of(key)
            data[group] = {**(data[group] or {}), key: value}
        return Preset(**data)

    def sweep(self, **values: Iterable[Any]) -> list["Preset"]:
        """One preset per combination: `preset.sweep(temperature=[0, 1], ctx_size=[2048, 4096])`."""
        axes = {}
        for key, axis in values.items():
            axes[key] = [] if isinstance(axis, str) or not isinstance(axis, Iterable) else list(axis)
            if not axes[key]:
                raise PresetError(f"sweep() needs a list of at least one value for {key}, not {axis!r}.")
        grid, seen = [], Counter[str]()
        for combination in itertools.product(*axes.values()):
            point = dict(zip(axes, combination, strict=True))
            label = ", ".join(f"{key}={label_of(key, value)}" for key, value in point.items())
            seen[label] += 1  # values that differ only in what is private are told apart by a number
            label += f" {seen[label]}" if "…" in label else ""
            names = {"id": f"{self.id}[{label}]", "name": f"{self.name} ({label})"} if point else {}
            grid.append(self.replace(**names | point))
        return grid

    def to_json(self) -> str:
        """The preset in the form that the Lemonade app exports."""
        return json.dumps(as_data(self), indent=2, ensure_ascii=False) + "\n"

    def to_python(self) -> str:
        """Source code that makes this preset, to pin it in a cell."""
        lines = "".join(f"    {key}={value!r},\n" for key, value in self._arguments().items())
        return f"lw.Preset(\n{lines})"

    def _arguments(self) -> dict[str, Any]:
        data = self.model_dump(mode="json", exclude_defaults=True)
        if data["id"] == id_for(self.name):
            del data["id"]
        if self.system_prompts == Preset(system_prompt=self.system_prompt).system_prompts != ():
            del data["system_prompts"], data["system_prompt_id"]
            data["system_prompt"] = self.system_prompt
        return data

    def __repr__(self) -> str:
        return (
            f"Preset({', '.join(f'{key}={value!r}' for key, value in masked('', self._arguments()).items())})"
        )

    __str__ = __repr__


def as_data(preset: Preset) -> dict[str, Any]:
    """The preset as JSON values, without the options that are unset."""
    data = preset.model_dump(mode="json")
    for group in _GROUPS:
        data[group] = getattr(preset, group).model_dump(mode="json", exclude_defaults=True)
    return data


def id_for(name: str) -> str:
    return re.sub(r"\s+", "-", name.strip().casefold())


def _group_of(key: str) -> str:
    groups = {name: group for group, options in _GROUPS.items() for name in options.model_fields}
    del groups["extra"]
    if key not in groups:
        known = [*groups, *Preset.model_fields, "system_prompt"]
        raise PresetError(f"A preset has no setting {key!r}. {suggest(key, known)}")
    return groups[key]


def _with_prompt(data: dict[str, Any], text: Any) -> dict[str, Any]:
    """The two prompt fields, with the selected entry's text replaced by `text`."""
    selected = data.get("system_prompt_id", _NO_PROMPT)
    entries = data.get("system_prompts", ())
    if not isinstance(entries, list | tuple):
        raise ValueError("system_prompts must be a list")
    prompts = [SystemPrompt.model_validate(entry) for entry in entries]
    edited = "custom" if selected == _NO_PROMPT else selected
    if text == "":
        return {"system_prompt_id": _NO_PROMPT, "system_prompts": [p for p in prompts if p.id != selected]}
    by_id = {entry.id: entry.model_dump() for entry in prompts}
    by_id[edited] = by_id.get(edited, {"id": edited, "name": "Custom"}) | {"prompt": text}
    return {"system_prompt_id": edited, "system_prompts": list(by_id.values())}


def _describe(error: Any) -> str:
    where = ".".join(map(str, error["loc"]))
    if error["type"] == "value_error":
        problem = str(error["ctx"]["error"])
    else:
        problem = f"{error['msg'][0].lower()}{error['msg'][1:]}, not {error['input']!r:.60}"
    return f"{where}: {problem}" if where else problem


def _mended(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _mended(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_mended, value))
    return mended(value) if isinstance(value, str) else value
