"""Collecting what a tool prints and draws, since a call from the workbench has no cell to show it in.

The streams belong to the whole process and calls run side by side, so a context variable tells whose output
it is.
"""

import base64
import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TextIO

from lemon_widgets.errors import LemonError
from lemon_widgets.tools.results import ToolOutput


class _Listener(NamedTuple):
    hear: Callable[[str], None]
    passes_on: bool


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)
_watcher: ContextVar["Figures | None"] = ContextVar("watcher", default=None)
_listening: set[_Listener] = set()


class _Tap:
    """A wrapper for stdout or stderr that gives what is written to the listener of the current context."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        # A thread that outlives its call still has the listener in its context.
        if not (listener := _listener.get()) or listener not in _listening:
            return self.stream.write(text)
        listener.hear(text)
        return self.stream.write(text) if listener.passes_on else len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def capturing_output(hear: Callable[[str], None], *, passes_on: bool) -> Iterator[None]:
    """Give `hear` what is printed in this context. With `passes_on`, it is printed as well."""
    listener = _Listener(hear, passes_on)
    token = _listener.set(listener)
    _listening.add(listener)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _Tap):
            setattr(sys, name, _Tap(stream))
    try:
        yield
    finally:
        _listener.reset(token)
        _listening.remove(listener)
        for name in () if _listening else ("stdout", "stderr"):
            if isinstance(tap := getattr(sys, name), _Tap):
                setattr(sys, name, tap.stream)


class Figures:
    """The figures of one tool call. They are collected only with `keeps`."""

    def __init__(self, tool: str, *, keeps: bool) -> None:
        self._tool, self._keeps = tool, keeps
        # The pictures that it has displayed, as bytes, and the figures that it has left open.
        self.drawn: list[Any] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Collect what the block draws. Enter it on the tool's thread: a kernel's hooks are per thread."""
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
