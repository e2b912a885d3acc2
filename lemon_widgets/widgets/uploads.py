"""What a message from the panel has attached: files that arrive in pieces, and the kernel's variables."""

import base64
import inspect
from typing import Any

from lemon_widgets.attachments.files import refuse_oversize
from lemon_widgets.attachments.values import Upload, attachments_of
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment
from lemon_widgets.replay.site import shell
from lemon_widgets.widgets.view import Value

_OFFERED = 8


class Uploads:
    def __init__(self) -> None:
        self._files: dict[str, bytearray] = {}

    def receive(self, key: str, name: str, size: int, start: int, data: str) -> None:
        refuse_oversize(name, size)
        self._files.setdefault(key, bytearray())[start:] = base64.b64decode(data)

    def take(self, attached: list[Value]) -> list[Attachment]:
        """The files are forgotten, also after an error. The browser still has them, and sends them again."""
        values = [
            Upload(each["name"], bytes(self._files.pop(each["key"], b""))) if "key" in each else each["name"]
            for each in attached
        ]
        return [part for value in values for part in _attachments(value)]


def _attachments(wanted: Upload | str) -> list[Attachment]:
    if isinstance(wanted, Upload):
        return attachments_of(wanted)
    if wanted not in (known := _variables()):
        raise LemonError(f"The kernel no longer has a variable {wanted!r}.")
    return attachments_of(known[wanted], wanted)


def _variables() -> dict[str, Any]:
    if not (kernel := shell()):
        return {}
    own = (item for item in list(kernel.user_ns.items()) if item[0] not in kernel.user_ns_hidden)
    return {name: value for name, value in own if not (name.startswith("_") or inspect.ismodule(value))}


def offers(typed: str) -> list[Value]:
    """The variables whose names hold what was typed. No code of theirs runs, so a list is quick and harmless."""
    wanted, known = typed.casefold(), _variables()
    names = [name for name in known if wanted in name.casefold() and not _is_library(known[name])]
    names.sort(key=lambda name: (not name.casefold().startswith(wanted), name.casefold()))
    return [{"name": name, "about": type(known[name]).__name__} for name in names[:_OFFERED]]


def _is_library(value: Any) -> bool:
    return value is None or type(value).__module__.startswith(
        ("lemon_widgets.session.facade", "lemon_widgets.widgets")
    )
