"""A preset as the texts in the form's boxes, and back. An empty box leaves a setting to the server."""

import ast
import json
import operator
import re
import typing
import warnings
from collections.abc import Mapping
from typing import Any

from lemon_widgets.errors import PresetError
from lemon_widgets.presets.options import RecipeOptions, Sampling
from lemon_widgets.presets.preset import TASK_FIELDS, Preset, is_set
from lemon_widgets.presets.template import Template
from lemon_widgets.widgets.form.examples import AS_IS, as_row, as_typed, problems_of
from lemon_widgets.widgets.form.fields import FIELDS, Field, label_of

_GROUPS = ("sampling", "recipe_options")
# The boxes that must suit one another.
_TASK = {"prompt", "reply_schema", "examples", "label_bias", "ask_share"}
_SMALLEST_WINDOW = 128
_ESCAPES = {"\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t"}
_LIST = re.compile(r"""\s*\[\s*["']""")
_GROUPED_DIGITS = re.compile(r"[+-]?[1-9]\d{0,2}([,. ]\d{3})+")
_DECIMAL = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)(e[+-]?\d{1,3})?")
_YES_OR_NO = {"yes": True, "true": True, "no": False, "false": False}


def texts_of(preset: Preset) -> dict[str, str]:
    """The boxes that are not empty."""
    values = {"system_prompt": preset.system_prompt, "mcp_server_ids": ", ".join(preset.mcp_server_ids)}
    values["engine_hint"] = "" if preset.engine_hint == "auto" else preset.engine_hint
    values["examples"] = "\n".join(json.dumps(pair, ensure_ascii=False) for pair in as_typed(preset))
    task = {key: getattr(preset, key) for key in TASK_FIELDS if key != "examples"}
    values |= {key: text_of(value) for key, value in task.items() if is_set(value)}
    for group in _GROUPS:
        options = getattr(preset, group).model_dump(exclude_defaults=True)
        values |= {group if key == "extra" else key: text_of(value) for key, value in options.items()}
    return {key: text for key, text in values.items() if text}


def text_of(value: Any) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case float():
            return repr(value).removesuffix(".0")
        case tuple() if not _LIST.match("\n".join(value)):
            return "\n".join(stop.translate(str.maketrans(_ESCAPES)) for stop in value)
        case dict() | tuple():
            return json.dumps(value, ensure_ascii=False)
    return str(value)


def read(base: Preset, texts: Mapping[str, str]) -> tuple[Preset, dict[str, str]]:
    """`base` with what the boxes hold, and a sentence for each box that could not be read."""
    preset, before, problems = base, texts_of(base), {}
    edited = {field.key for field in FIELDS if texts.get(field.key, "") != before.get(field.key, "")}
    # The examples are read for the prompt that they go through, and so after it.
    edited |= {"examples"} if "prompt" in edited else set()
    for field in sorted(FIELDS, key=lambda field: field.key == "examples"):
        if field.key in edited:
            try:
                preset = preset.replace(**{field.key: _value(field, texts.get(field.key, ""), preset)})
            except _Unreadable as error:
                problems[field.key] = str(error)
            except PresetError as error:
                cause = str(error).removeprefix(f"Preset {preset.name!r}: ").partition(": ")[2] or str(error)
                problems[field.key] = f"{cause[0].upper()}{cause[1:].rstrip('.')}."
    if edited & _TASK and not problems.keys() & _TASK:
        problems |= problems_of(preset)
    return preset, problems


def draft_of(base: str, texts: Mapping[str, str]) -> Preset:
    """`read`, from a preset's JSON. Raises `PresetError`, which names the first box that cannot be read."""
    preset, problems = read(Preset(**json.loads(base)), texts)
    if field := next((field for field in FIELDS if field.key in problems), None):
        raise PresetError(f"{field.label}: {problems[field.key]}")
    return preset


def merged(
    saved: Preset, seen: Mapping[str, str], was: Mapping[str, str], texts: Mapping[str, str]
) -> tuple[Preset, list[str]]:
    """`saved` with the boxes that differ from those last `seen`, and the labels of those that it has changed too."""
    now = texts_of(saved)
    edits = {key: texts.get(key, "") for key in {*seen, *texts} if texts.get(key, "") != seen.get(key, "")}
    preset = draft_of(saved.to_json(), now | edits)
    after = texts_of(preset)
    clashes = [key for key in edits if now.get(key, "") not in (was.get(key, ""), after.get(key, ""))]
    return preset, sorted(map(label_of, clashes))


class _Unreadable(Exception):
    """Its text is the sentence that stands at the box."""


def _value(field: Field, text: str, preset: Preset) -> Any:
    if field.key == "system_prompt" or (field.key == "prompt" and text.strip()):
        return text
    if field.key == "examples":
        names = Template(preset.prompt).names if preset.prompt else []
        return [_example(line, n, names) for n, line in enumerate(text.split("\n"), 1) if line.strip()]
    if field.key == "stop":
        return _stops(text)
    text = text.strip()
    if field.key in _GROUPS:
        return getattr(preset, field.key).model_dump() | {"extra": _extras(text)}
    if not text:
        return None
    if field.key in ("reply_schema", "label_bias", "label_weights"):
        if not isinstance(value := _literal(text), dict):
            raise _Unreadable(f"Type a JSON object, {field.help.partition(', ')[2]}")
        return value
    if field.key == "mcp_server_ids":
        return [name.strip() for name in text.split(",") if name.strip()]
    if field.key == "thinking":
        if text.lower() not in (*_YES_OR_NO, "on", "off", "low", "medium", "high"):
            raise _Unreadable("Type yes, no, low, medium or high.")
        return _YES_OR_NO.get(text.lower(), text.lower())
    if field.key == "merge_args":
        if text.lower() not in _YES_OR_NO:
            raise _Unreadable("Type yes or no.")
        return _YES_OR_NO[text.lower()]
    return _number(field, text.lower()) if field.kind == "number" else text


def _number(field: Field, text: str) -> float:
    rules = (Sampling.model_fields | RecipeOptions.model_fields | Preset.model_fields)[field.key]
    whole = int in typing.get_args(rules.annotation)
    bounds = {
        name: getattr(rule, name)
        for rule in rules.metadata
        for name in ("ge", "gt", "le")
        if hasattr(rule, name)
    }
    number = _whole_number(text) if whole else _decimal(text)
    if field.key == "ctx_size" and number != -1 and (number or 0) < _SMALLEST_WINDOW:
        raise _Unreadable(f"Type a whole number of tokens, {_SMALLEST_WINDOW} or more, such as 4096 or 4k.")
    if number is not None and all(getattr(operator, name)(number, bound) for name, bound in bounds.items()):
        return number
    limits = {"ge": " from {}" if "le" in bounds else ", {} or more", "gt": " above {}", "le": " to {}"}
    wanted = "".join(limits[name].format(bound) for name, bound in bounds.items())
    raise _Unreadable(f"Type a {'whole ' if whole else ''}number{wanted}.")


def _decimal(text: str) -> float | None:
    return float(text.replace(",", ".")) if _DECIMAL.fullmatch(text) else None


def _whole_number(text: str) -> int | None:
    if _GROUPED_DIGITS.fullmatch(text):
        text = re.sub("[,. ]", "", text)
    found = re.fullmatch(r"([+-]?\d{1,20})(?:\.0?)? ?(k?)", text)
    return int(found[1]) * (1024 if found[2] else 1) if found else None


def _stops(text: str) -> list[str]:
    if not _LIST.match(text):
        signs = {written: sign for sign, written in _ESCAPES.items()}
        return [
            re.sub(r"\\[\\nrt]", lambda found: signs[found[0]], line) for line in text.split("\n") if line
        ]
    stops = _literal(text)
    if not (isinstance(stops, list) and all(stop and isinstance(stop, str) for stop in stops)):
        raise _Unreadable('Type one text to a line, or a whole list such as ["a", "b"].')
    return stops


def _example(line: str, number: int, names: list[str]) -> Any:
    """A pair, or two cells as a spreadsheet copies them. `names` are the prompt's columns."""
    match _literal(line.strip().removesuffix(",")) or line.strip().split("\t"):
        case [str(question), answer] if question.strip() and len(names) == 1:
            return as_row(question, names), answer
        case [str(), _] if len(names) > 1:
            row = json.dumps(dict.fromkeys(names, "…"), ensure_ascii=False)
            raise _Unreadable(f'Line {number} would skip the prompt. Type it as [{row}, "answer"].')
        case [question, answer, *mark] if mark in ([], [AS_IS]):
            return question, answer
    raise _Unreadable(f'Line {number} is not a pair. Type it as ["question", "answer"].')


def _extras(text: str) -> dict[str, Any]:
    values = _literal(text or "{}")
    if isinstance(values, dict) and list(values) == ["extra"]:
        values = values["extra"]
    if not isinstance(values, dict):
        raise _Unreadable('Type a JSON object, such as {"name": 1}.')
    if boxed := next((field for field in FIELDS if field.key in values), None):
        raise _Unreadable(f"{boxed.key} has a box of its own. Set it under {boxed.label}.")
    return values


def _literal(text: str) -> Any:
    """A value written as in JSON or in Python, or else None."""
    for parse in (json.loads, ast.literal_eval):
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns of an unknown escape
                return parse(text.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
