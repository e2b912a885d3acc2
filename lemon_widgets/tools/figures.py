"""Collecting what a tool draws. A call from the workbench has no cell to show it in."""

import base64
import contextlib
import sys
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.tools.results import ToolOutput

_watcher: ContextVar["Figures | None"] = ContextVar("watcher", default=None)


class Figures:
    def __init__(self, tool: str, *, keeps: bool) -> None:
        self._tool, self._keeps = tool, keeps
        # The pictures that it has displayed, as bytes, and the figures that it has left open.
        self.drawn: list[Any] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """A kernel's hooks are for one thread, so this is entered on the one that runs the tool."""
        if not self._keeps:
            yield
            return
        shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
        before = _open_figures()
        with contextlib.ExitStack() as stack:
            stack.callback(_watcher.reset, _watcher.set(self))
            if shell and hasattr(shell.display_pub, "register_hook"):
                shell.display_pub.register_hook(self._take)
                stack.callback(shell.display_pub.unregister_hook, self._take)
            try:
                yield
            finally:
                for number in sorted(_open_figures() - before):
                    pyplot = sys.modules["matplotlib.pyplot"]
                    self.drawn.append(pyplot.figure(number))
                    pyplot.close(number)  # or the next cell would show it

    def _take(self, message: dict[str, Any]) -> dict[str, Any] | None:
        shown = message["content"].get("data", {})
        if _watcher.get() is not self or not (picture := shown.get("image/png") or shown.get("image/jpeg")):
            return message
        self.drawn.append(base64.b64decode(picture) if isinstance(picture, str) else picture)
        return None

    def added_to(self, result: ToolOutput) -> ToolOutput:
        from lemon_widgets.attachments.files import file_attachments
        from lemon_widgets.attachments.values import attachments_of

        if any(part.kind == "image" for part in result.attachments):
            return result
        found = list(result.attachments)
        for number, each in enumerate(self.drawn, 1):
            name = f"figure {number} of {self._tool}"
            with contextlib.suppress(LemonError):  # the tool has worked, whatever is wrong with its picture
                found += (
                    file_attachments(name, each, "png")
                    if isinstance(each, bytes)
                    else attachments_of(each, name)
                )
        return result._replace(attachments=tuple(found))


def _open_figures() -> set[int]:
    return (
        set(sys.modules["matplotlib.pyplot"].get_fignums()) if "matplotlib.pyplot" in sys.modules else set()
    )
