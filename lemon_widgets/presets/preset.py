"""The `Preset` value."""

import contextlib
import copy
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidationError, ValidationInfo, field_validator, model_validator

from lemon_widgets.errors import LemonError, PresetError, suggest
from lemon_widgets.jsontext import mended
from lemon_widgets.presets.examples import Example, as_json, checked_examples, examples_from
from lemon_widgets.presets.options import Frozen, ReadOnly, RecipeOptions, Sampling
from lemon_widgets.presets.template import Template
from lemon_widgets.redaction import label_of, masked
from lemon_widgets.schemas.labels import name_of
from lemon_widgets.schemas.structure import Structure, structure_of

Capability = Literal[
    "all", "chat", "code", "vision", "omni", "image", "transcription", "tts", "embedding", "reranking"
]
Engine = Literal[
    "auto", "llamacpp", "flm", "ryzenai-llm", "vllm", "sd-cpp", "whispercpp", "moonshine", "kokoro"
]

_NO_PROMPT = "none"
_APP_BOOKKEEPING = ("starter", "auto_opt_run_id", "auto_opt_enabled")
FILE_VERSION = 3  # of `lemon-presets.json`
# What makes a preset a whole task. They are written only where they are set, since files name a preset by its content.
TASK_FIELDS = (
    "prompt",
    "reply_schema",
    "examples",
    "max_examples",
    "nearest",
    "embedding_model",
    "ask_share",
    "label_weights",
    "label_bias",
)
_LONGEST_IN_A_NAME = 60
_LARGEST_BIAS = 100

_GROUPS: dict[str, type[Sampling | RecipeOptions]] = {"sampling": Sampling, "recipe_options": RecipeOptions}


class _Schema(ReadOnly):
    """A JSON Schema that equals another only if their fields are in the same order, since a model follows that."""

    __hash__ = ReadOnly.__hash__

    def __eq__(self, other: object) -> bool:
        is_same_order = not isinstance(other, _Schema) or json.dumps(self) == json.dumps(other)
        return super().__eq__(other) is True and is_same_order

    def __ne__(self, other: object) -> bool:
        return not self == other


def _two_sides(weights: dict[str, float]) -> dict[str, float]:
    if not weights.keys() <= {"classifier", "model"} or min(weights.values(), default=0) < 0:
        raise ValueError('give a number of 0 or more for "classifier" and for "model"')
    return weights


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
    prompt: str | None = None
    reply_schema: Any = None
    examples: tuple[Example, ...] = ()
    max_examples: int | None = Field(default=None, ge=0)
    nearest: int | None = Field(default=None, ge=1)
    embedding_model: str | None = Field(default=None, min_length=1)
    ask_share: float | None = Field(default=None, ge=0, le=1)
    label_weights: Annotated[dict[str, float], AfterValidator(_two_sides)] = Field(default_factory=ReadOnly)
    label_bias: dict[str, float] = Field(default_factory=ReadOnly)

    def __hash__(self) -> int:
        return hash((self.id, self.name, self.sampling, self.recipe_options, len(self.examples)))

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

    @field_validator("prompt")
    @classmethod
    def _template(cls, value: str) -> str | None:
        with _as_value_error():
            return Template(value).text if value else None

    @field_validator("reply_schema")
    @classmethod
    def _json_schema(cls, value: Any) -> _Schema | None:
        with _as_value_error():
            return _Schema(copy.deepcopy(found.schema)) if (found := structure_of(value)) else None

    @field_validator("examples", mode="before")
    @classmethod
    def _pairs(cls, value: Any) -> tuple[Example, ...]:
        return checked_examples(value)

    @field_validator("nearest", "max_examples", "ask_share", mode="before")
    @classmethod
    def _number(cls, value: Any, info: ValidationInfo) -> Any:
        if isinstance(value, bool):
            wanted = "a share from 0 to 1" if info.field_name == "ask_share" else "a number of examples"
            raise ValueError(f"give {wanted}, not {value}")
        return as_json(value)

    @field_validator("label_bias", "label_weights", mode="wrap")
    @classmethod
    def _by_name(cls, value: Any, check: Callable[[Any], dict[str, float]]) -> ReadOnly:
        bias = check({name_of(as_json(k)): v for k, v in value.items()} if hasattr(value, "items") else value)
        if not all(abs(number) <= _LARGEST_BIAS for number in bias.values()):
            raise ValueError(f"give numbers from -{_LARGEST_BIAS} to {_LARGEST_BIAS}")
        return ReadOnly(bias)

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

    def with_examples(self, table: Any, expected: Any) -> "Preset":
        """A copy whose examples are a table's rows: `preset.with_examples(labelled, expected="label")`.

        A row that lacks an answer, or a part of it, is left out, unless the preset's schema allows null there.
        """
        structure = structure_of(self.reply_schema)
        field = expected if isinstance(expected, str) else None
        examples = examples_from(table, expected, self.prompt or "")
        whole = [
            (row, answer)
            for row, answer in examples
            if not _has_gap(answer, field, structure) and not (self.prompt and None in row.values())
        ]
        if (
            structure
            and isinstance(expected, str)
            and len(structure.fields) > 1
            and expected in structure.fields
        ):
            whole = [(row, {expected: answer}) for row, answer in whole]
        if not whole:
            raise PresetError("No row of this table has both a question and an answer.")
        return self.replace(examples=whole)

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
            label = ", ".join(f"{key}={_label(key, value)}" for key, value in point.items())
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
        shown = {key: repr(value) for key, value in masked("", self._arguments()).items()}
        shown |= {"examples": f"<{len(self.examples):,} examples>"} if len(self.examples) > 3 else {}
        return f"Preset({', '.join(f'{key}={value}' for key, value in shown.items())})"

    __str__ = __repr__


def _has_gap(answer: Any, field: str | None, structure: Structure | None) -> bool:
    """Whether an answer, or one of its fields, is missing where the schema allows no null."""
    if structure and isinstance(answer, dict):
        gaps = (name for name, value in answer.items() if value is None and name in structure.fields)
        return not all(map(structure.takes_null, gaps))
    return answer is None and not (structure and structure.takes_null(field))


def is_set(value: Any) -> bool:
    """Whether a field has a value. A share or a count of 0 is one."""
    return bool(value) or value == 0


def with_changes(preset: Preset, **changes: Any) -> Preset:
    """`replace`, without its cost where all that is to be unset is unset already."""
    real = {key: value for key, value in changes.items() if value is not None or is_set(getattr(preset, key))}
    return preset.replace(**real) if real else preset


def as_data(preset: Preset) -> dict[str, Any]:
    """The preset as JSON values, without the options that are unset."""
    data = preset.model_dump(
        mode="json", exclude={key for key in TASK_FIELDS if not is_set(getattr(preset, key))}
    )
    for group in _GROUPS:
        data[group] = getattr(preset, group).model_dump(mode="json", exclude_defaults=True)
    return data


def id_for(name: str) -> str:
    return re.sub(r"\s+", "-", name.strip().casefold())


def numbered(name: str) -> Iterator[str]:
    return itertools.chain([name], (f"{name} {number}" for number in itertools.count(2)))


def _label(key: str, value: Any) -> str:
    """A value in the name of a sweep's preset. One that is cut ends in …, and is then told apart by a number."""
    if key not in TASK_FIELDS:
        return label_of(key, value)
    if key == "examples" and isinstance(value, Sized | None):
        return f"{len(value)} …" if value else "0"
    text = " ".join(str(getattr(value, "__name__", value) if isinstance(value, type) else value).split())
    return text if len(text) <= _LONGEST_IN_A_NAME else f"{text[:_LONGEST_IN_A_NAME]}…"


@contextlib.contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except LemonError as error:
        raise ValueError(str(error)) from None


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
