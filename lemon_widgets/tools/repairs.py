"""Mending small models' slips in arguments: a value written as text, null for "left out", and a longer name."""

import ast
import contextlib
import copy
import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

_PASSES = 3


class ArgumentProblem(NamedTuple):
    """Why arguments are not valid, and the keys and indexes that lead to the value."""

    path: Sequence[str | int]
    message: str


def repaired(
    arguments: dict[str, Any], check: Callable[[dict[str, Any]], list[ArgumentProblem]]
) -> dict[str, Any]:
    """Valid arguments if mending the refused values gives them, and otherwise the arguments as they came.

    A value that is valid is never touched, so text that only looks like JSON stays text.
    """
    draft = copy.deepcopy(arguments)
    for _ in range(_PASSES + 1):
        if not (problems := check(draft)):
            return draft
        for problem in problems:
            _mend(draft, problem.path)
    return arguments


def renamed(arguments: dict[str, Any], schema: dict[str, Any]) -> dict[str, Any]:
    """The arguments with `number` for `parcel_number`, if the one is all that is missing and the other all that is unknown."""
    missing = [name for name in schema.get("required", ()) if name not in arguments]
    unknown = [name for name in arguments if name not in schema.get("properties", ())]
    if len(missing) == len(unknown) == 1 and f"_{missing[0]}_" in f"_{unknown[0]}_":
        return {missing[0] if name == unknown[0] else name: value for name, value in arguments.items()}
    return arguments


def _mend(value: Any, path: Sequence[str | int]) -> None:
    for step in path:
        parent = value
        if not isinstance(parent, dict | list):
            return
        # pydantic also puts the names of a union's members into a path.
        if step not in (parent if isinstance(parent, dict) else range(len(parent))):
            continue
        key: Any = step
        value = parent[key]
        if value is None and isinstance(parent, dict):
            del parent[key]
        elif isinstance(value, str):
            with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                parent[key] = _read(value)


def _read(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        # Chat templates show a model its earlier arguments as Python prints them: True, None, ['a'].
        return json.loads(json.dumps(ast.literal_eval(text.strip())))
