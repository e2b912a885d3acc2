"""The `@name` by which a message attaches one of the notebook's variables."""

import inspect
import re
from typing import Any

_CODE = re.compile(r"(`+).*?\1|^[ \t]*(?:@[^\n]*\n[ \t]*)+(?:def|class|async def) ", re.DOTALL | re.MULTILINE)
_MENTION = re.compile(r"(?<![A-Za-z0-9_./@])@([^\W\d]\w*)")


def names_in(text: str) -> list[str]:
    """The names that follow an @. One in an address, in code or in a decorator names nothing."""
    return list(dict.fromkeys(_MENTION.findall(_CODE.sub(" ", text))))


def variables_of(shell: Any) -> dict[str, Any]:
    """The variables of an IPython shell that can be attached."""
    own = (item for item in list(shell.user_ns.items()) if item[0] not in shell.user_ns_hidden)
    return {name: value for name, value in own if not (name.startswith("_") or _is_library(value))}


def unknown_notice(names: list[str]) -> str:
    """A sentence on names that are no variables, or "" if there are none."""
    listed = ", ".join(f"@{name}" for name in names)
    return listed and f"Sent as plain text, since the kernel has no such variable: {listed}."


def _is_library(value: Any) -> bool:
    own = type(value).__module__.startswith(("lemon_widgets.session.facade", "lemon_widgets.widgets"))
    return value is None or own or inspect.ismodule(value)
