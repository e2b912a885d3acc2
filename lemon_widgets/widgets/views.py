"""The anywidget views, whose code is in `js/`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import anywidget
import traitlets

from lemon_widgets import loop

STATIC = Path(__file__).parent / "static"

Action = dict[str, Any]


def sendable(value: Any) -> Any:
    """`value` without any half of a surrogate pair, which would break the kernel's message."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"))


class View(anywidget.AnyWidget):
    """State goes out in `value`, and actions come back as messages, which are handled on the loop."""

    _esm = (STATIC / "controls.js").read_text(encoding="utf-8")
    kind = traitlets.Unicode().tag(sync=True)
    value = traitlets.Dict().tag(sync=True)

    def __init__(self, kind: str, on_action: Callable[[Action], None] | None = None, **traits: Any) -> None:
        super().__init__(kind=kind, **traits)
        if on_action:
            self.on_msg(lambda _widget, action, _buffers: loop.soon(lambda: on_action(action)))

    def show(self, **value: Any) -> None:
        self.value = sendable(value)

    def __repr__(self) -> str:
        return f"<{self.kind}>"


class Styled(View):
    """One of these in each displayed panel brings the style sheet."""

    _css = (STATIC / "style.css").read_text(encoding="utf-8")


class ChatView(View):
    _esm = (STATIC / "chat.js").read_text(encoding="utf-8")
    live = traitlets.Any(None).tag(sync=True)


class Buttons(View):
    """A row of native buttons: the stock ones have no accessible name of their own, and lose the focus."""

    def __init__(self, **handlers: Callable[..., object]) -> None:
        def press(action: Action) -> None:
            handlers[action["id"]](**action.get("details", {}))

        super().__init__("buttons", press)

    def offer(self, *buttons: dict[str, Any] | None) -> None:
        self.show(buttons=list(filter(None, buttons)))


def button(key: str, label: str, **details: Any) -> dict[str, Any]:
    """`details` are the optional fields of `Button` in js/types.ts."""
    return {"id": key, "label": label, **details}
