"""The kernel's variables, which a message in the panel attaches by naming them after an @."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lemon_widgets.attachments.mentions import names_in, unknown_notice, variables_of
from lemon_widgets.attachments.values import attachments_of
from lemon_widgets.messages import Attachment
from lemon_widgets.replay.site import shell
from lemon_widgets.widgets.view import Value

_OFFERED = 8


def known_in(text: str) -> list[str]:
    known = _variables()
    return [name for name in names_in(text) if name in known]


def mentioned(text: str, had: Sequence[Attachment] = (), old_text: str = "") -> tuple[list[Attachment], str]:
    """What goes with `text`, and a remark on names that are no variables.

    For an edit, `had` went with `old_text`. What that named stays as it was, if `text` still names it.
    """
    old, new, known = names_in(old_text), names_in(text), _variables()
    parts = [part for part in had if _variable_of(part) not in old or _variable_of(part) in new]
    wanted = [name for name in new if name not in map(_variable_of, parts)]
    parts += [part for name in wanted if name in known for part in _attachments(name, known[name])]
    return parts, unknown_notice([name for name in wanted if name not in known])


def _attachments(name: str, value: Any) -> list[Attachment]:
    """A file is named after itself, and would otherwise not show which variable it came by."""
    return [
        part if _variable_of(part) == name else replace(part, name=f"{name} ({part.name})")
        for part in attachments_of(value, name)
    ]


def _variable_of(part: Attachment) -> str:
    return re.split(r"\[| \(", part.name)[0]


def offers(typed: str) -> list[Value]:
    """The variables whose names hold what was typed. No code of theirs runs, so a list is quick and harmless."""
    wanted, known = typed.casefold(), _variables()
    names = [name for name in known if wanted in name.casefold()]
    names.sort(key=lambda name: (not name.casefold().startswith(wanted), name.casefold()))
    return [{"name": name, "about": type(known[name]).__name__} for name in names[:_OFFERED]]


def _variables() -> dict[str, Any]:
    return variables_of(kernel) if (kernel := shell()) else {}
