"""A snapshot of the model and preset that a session runs with, and the form of it that is safe to share."""

import functools
import re
import shlex
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.preset import Preset, as_data

_ABSOLUTE = re.compile(r"""(^|[="'])([/\\~]|[A-Za-z]:[/\\])""")
_PRIVATE_NAME = re.compile(
    r"(^|[-_])(key|apikey|token|secret|password|auth|authorization|headers?|url|api[-_]base|host|rpc|"
    r"endpoint|proxy|fallbacks|config|file|path|dir|repo|remote|tools|plugin|hf|hfr|mu)($|[-_])",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Settings:
    model: str | None
    preset: Preset
    # Options that a session file left out of `preset`, and the effect that it had with them.
    withheld: tuple[str, ...] = ()
    whole_effect: str | None = None

    @functools.cached_property
    def id(self) -> str:
        return fingerprint([self.model, as_data(self.preset), *filter(None, [self.whole_effect])])

    @functools.cached_property
    def effect(self) -> str:
        return self.whole_effect or effect_of(self.preset)

    def answers_as(self, other: "Settings") -> bool:
        """Whether a request is the same under both. Names and descriptions do not count."""
        return self.effect == other.effect and same_model(self.model, other.model)


def effect_of(preset: Preset) -> str:
    """A digest of all in the preset that can change a reply."""
    return fingerprint([load_fields(preset), live_fields(preset)])


def short_name(model: str) -> str:
    """A model's name without Ollama's default tag, or the folder that some servers put before it."""
    return PureWindowsPath(model).name if _ABSOLUTE.match(model) else model.removesuffix(":latest")


def same_model(first: str | None, second: str | None) -> bool:
    return short_name(first or "").casefold() == short_name(second or "").casefold()


def shareable(preset: Preset) -> tuple[Preset, list[str]]:
    """The preset without free-form options that name a key, a file or another host, and their names.

    It is applied to what is written, so that no secret is shared, and to what is read, so that
    someone else's file cannot aim the server at a path or an address.
    """
    data = as_data(preset)
    withheld: list[str] = []
    for options in (data["sampling"], data["recipe_options"]):
        extra = options.get("extra", {})
        for key in [key for key, value in extra.items() if _is_command(key, value) or _private(key, value)]:
            withheld.append(key)
            del extra[key]
        for key in [key for key in options if key.endswith("_args") and isinstance(options[key], str)]:
            flags = _flags(options[key])
            if private := [flag for flag in flags if _private(flag[0], flag)]:
                withheld += [flag[0].partition("=")[0] if flag[0][0] == "-" else key for flag in private]
                options[key] = " ".join(word for flag in flags if flag not in private for word in flag)
    return (Preset(**data) if withheld else preset), withheld


def _is_command(name: str, value: Any) -> bool:
    """Flags for an unknown program cannot be checked. An object, as `chat_template_kwargs` is, can be."""
    return name.endswith("args") and not isinstance(value, dict)


def _private(name: str, value: Any) -> bool:
    if isinstance(value, dict):
        return bool(_PRIVATE_NAME.search(name)) or any(_private(*item) for item in value.items())
    if isinstance(value, list):
        return any(_private(name, item) for item in value)
    return isinstance(value, str) and bool(
        _PRIVATE_NAME.search(name.partition("=")[0].strip("\"'")) or _ABSOLUTE.search(value) or "://" in value
    )


def _flags(arguments: str) -> list[list[str]]:
    """Command-line words, as typed, grouped by the flag that they follow."""
    try:
        words = shlex.split(arguments, posix=False)
    except ValueError:
        words = arguments.split()
    flags: list[list[str]] = []
    for word in words:
        if not flags or re.match(r"""["']?--?[A-Za-z]""", word):
            flags.append([])
        flags[-1].append(word)
    return flags
