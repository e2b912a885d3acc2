"""Comparing the load options that a session wants with those that the server reports."""

from dataclasses import dataclass, field
from typing import Any

from lemon_widgets.backends.protocol import Loaded


@dataclass(frozen=True)
class Baseline:
    """What a session asked for when it last loaded its model, and what the server reported then.

    The server merges in its own defaults, so a later report is compared with `reported`, and not with
    `asked`.
    """

    model: str
    asked: dict[str, Any]
    reported: dict[str, Any]
    # The session found the model running, so what was not asked for may be another client's choice.
    adopted: bool = field(default=False, compare=False)


def unmet(asked: dict[str, Any], loaded: Loaded) -> list[str]:
    """The options that were asked for, and that the server does not report."""
    return [key for key, value in asked.items() if not _met(key, value, loaded.options.get(key))]


def _met(key: str, asked: Any, reported: Any) -> bool:
    if key.endswith("_args") and isinstance(asked, str):
        return set(asked.split()) <= set(str(reported).split())
    left_to_server = asked in (-1, "auto") or (key == "merge_args" and asked and reported is None)
    return bool(left_to_server or asked == reported)


def differing(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    return [key for key in first | second if first.get(key) != second.get(key)]
