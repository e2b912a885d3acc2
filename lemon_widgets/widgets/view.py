"""The anywidget, whose code is in `js/`. State goes out as traits, and actions come back as requests."""

import json
from pathlib import Path
from typing import Any

import anywidget
import traitlets

STATIC = Path(__file__).parent / "static"

# A JSON object that js/types.ts describes.
Value = dict[str, Any]


def sendable(value: Any) -> Any:
    """`value` without any half of a surrogate pair, which would break the kernel's message."""
    return json.loads(json.dumps(value, ensure_ascii=False).encode("utf-8", "replace"))


def _state() -> Any:
    return traitlets.Any(None).tag(sync=True)


class View(anywidget.AnyWidget):
    _css = (STATIC / "style.css").read_text(encoding="utf-8")
    # The browser can start before the first state has reached it.
    status = traitlets.Dict({"text": "", "failed": False, "work": None}).tag(sync=True)

    def show(self, **traits: Any) -> None:
        """Set these traits in one message, which carries only those that have changed."""
        with self.hold_sync():
            for name, value in sendable(traits).items():
                setattr(self, name, value)

    def tell(self, **message: Any) -> None:
        self.send(sendable(message))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"


class PanelView(View):
    """The browser draws the parts whose traits are set."""

    _esm = (STATIC / "workbench.js").read_text(encoding="utf-8")
    # The browser keeps what is being typed under this name, so that it outlives the kernel.
    scope = _state()
    # The panel's own name, which ends with the kernel.
    id = _state()
    # The digest of the transcript that the notebook should hold.
    saved = _state()
    # Set if the panel has a `value`, and so wants to hear what is shown.
    reports = _state()
    model = _state()
    presets = _state()
    trial = _state()
    tools = _state()
    context = _state()
    conversations = _state()
    chat = _state()
    live = _state()


class ResultsView(View):
    """It shows `results` with their `uses`, or else a `review`."""

    _esm = (STATIC / "results.js").read_text(encoding="utf-8")
    results = _state()
    uses = _state()
    review = _state()
