"""What all panels share: following the session, a status line, and running actions."""

import asyncio
import contextlib
import contextvars
import logging
import weakref
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

import ipywidgets

from lemon_widgets import loop
from lemon_widgets.errors import LemonError
from lemon_widgets.session import changing
from lemon_widgets.session.core import Core
from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.views import Styled

_REDRAW_SECONDS = 0.05
_WATCH_SECONDS = 3

_log = logging.getLogger("lemon_widgets")
_watchers: "weakref.WeakKeyDictionary[Core, asyncio.Task[None]]" = weakref.WeakKeyDictionary()
_actions: "set[asyncio.Task[None]]" = set()  # the loop itself holds tasks only weakly


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """A subclass makes its widgets in `_build`, and sets them from the session in `_draw`.

    `_draw` and all handlers run on the library's loop, so no callback holds up the kernel.
    """

    def __init__(self, session: Session, *, _nested: bool = False) -> None:
        if not isinstance(session, Session):
            raise LemonError(f"{type(self).__name__} takes a Session, not {type(session).__name__}.")
        super().__init__()
        self._core = session._core
        self._session, self._nested = session, _nested
        self._visible = True
        self._redraw: asyncio.TimerHandle | None = None
        self._status = None if _nested else Styled("status", lambda _action: self._core.stop())
        self.children = self._arrange(self._build(), self._status)
        self.add_class("lw-panel")
        loop.call(self._follow)

    def _build(self) -> list[Any]:
        raise NotImplementedError

    def _draw(self) -> None:
        raise NotImplementedError

    def _arrange(self, widgets: list[Any], status: Styled | None) -> list[Any]:
        return [*widgets, status] if status else widgets

    def close(self) -> None:
        """Stop following the session, and close every widget inside."""
        if self.comm is not None and hasattr(self, "_core"):
            loop.soon(self._unfollow)
            for child in self.children:
                _close(child)
            self.layout.close()
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._core.journal.path.name}>"

    def _follow(self) -> None:
        self._core.events.listeners.append(self._invalidate)
        if self._core not in _watchers:
            # In an empty context, its notices go to the status line and not to the cell that made the panel.
            _watchers[self._core] = asyncio.create_task(_watch(self._core), context=contextvars.Context())
        self._refresh()

    def _unfollow(self) -> None:
        self._core.events.listeners.remove(self._invalidate)
        if self._redraw:
            self._redraw.cancel()
        if not self._core.events.listeners and (watcher := _watchers.pop(self._core, None)):
            watcher.cancel()

    def _invalidate(self) -> None:
        if self._redraw is None:
            self._redraw = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._refresh)

    def _refresh(self) -> None:
        self._redraw, events = None, self._core.events
        if self.comm is None:
            return
        if self._visible:
            self._draw()
        if self._status:
            progress = events.progress
            work = progress and {"text": str(progress), "done": progress.done, "total": progress.total}
            self._status.show(text=events.status, failed=events.failed, work=work)

    def _act(self, work: Coroutine[Any, Any, object]) -> None:
        """Start an action, and show its error in the status line."""

        async def run() -> None:
            with self._reporting():
                await work

        task = asyncio.create_task(run())
        _actions.add(task)
        task.add_done_callback(_actions.discard)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except asyncio.CancelledError:
            self._core.events.say("Stopped.")
        except LemonError as error:
            self._core.events.say(str(error), failed=True)
        except Exception as error:  # a callback's traceback would go unseen
            _log.exception("A widget's action failed")
            self._core.events.say(f"Unexpected {type(error).__name__}: {error}", failed=True)

    def _on_edit(self, widget: Any, handler: Callable[[Any], object]) -> None:
        """Call `handler` with each value that the user gives a stock widget."""

        def handle(value: Any) -> None:
            with self._reporting():
                handler(value)

        def changed(change: Any) -> None:
            if not loop.on_loop():  # there, it is `_draw` that set it
                loop.soon(lambda: handle(change["new"]))

        widget.observe(changed, "value")


def row(*widgets: Any, style: str = "lw-row") -> Any:
    return ipywidgets.Box(widgets).add_class(style)


def set_choices(dropdown: Any, options: list[tuple[str, Any]], value: Any) -> None:
    if list(dropdown.options) != options or dropdown.value != value:
        with dropdown.hold_sync():
            dropdown.options = options
            dropdown.value = value
        # New labels reset the browser's selection, even where the index stays the same.
        dropdown.send_state("index")


def _close(widget: Any) -> None:
    if not isinstance(widget, Panel):
        for part in (
            *getattr(widget, "children", ()),
            getattr(widget, "layout", None),
            getattr(widget, "style", None),
        ):
            if isinstance(part, ipywidgets.Widget):
                _close(part)
        widget.unobserve_all("value")
    widget.close()


async def _watch(core: Core) -> None:
    while not core.closed:
        await changing.watch(core)
        await asyncio.sleep(_WATCH_SECONDS)
    del _watchers[core]
