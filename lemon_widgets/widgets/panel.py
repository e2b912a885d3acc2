"""What all panels share: following the session, a status line, and running actions."""

import asyncio
import contextlib
import contextvars
import logging
import weakref
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

import ipywidgets

from lemon_widgets import loop
from lemon_widgets.errors import LemonError
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.site import clicking
from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.views import Styled

_REDRAW_SECONDS = 0.05
_WATCH_SECONDS = 3

T = TypeVar("T")

_log = logging.getLogger("lemon_widgets")
_actions: "set[asyncio.Task[None]]" = set()  # the loop itself holds tasks only weakly


class Desk:
    """What the panels of one session share: the preset that they show as next, and the last outcome."""

    def __init__(self) -> None:
        self.draft: Preset | None = None
        self.message: tuple[str, bool] | None = None
        self.panels: list[Panel] = []
        self.watcher: asyncio.Task[None] | None = None
        self.in_order = asyncio.Lock()

    def say(self, text: str, *, failed: bool = False) -> None:
        self.message = text, failed
        self.changed()

    def changed(self) -> None:
        for panel in self.panels:
            panel._invalidate()


_desks: "weakref.WeakKeyDictionary[Session, Desk]" = weakref.WeakKeyDictionary()


async def click(action: Callable[[], T]) -> T:
    """Call the session's blocking methods as the user's click, on a thread of its own."""
    clicking.set(True)
    return await loop.in_thread(action)


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """A subclass makes its widgets in `_build`, and sets them from the session in `_draw`.

    `_draw` and all handlers run on the library's loop, so no callback holds up the kernel.
    """

    def __init__(self, session: Session, *, _nested: bool = False) -> None:
        if not isinstance(session, Session):
            raise LemonError(f"{type(self).__name__} takes a Session, not {type(session).__name__}.")
        super().__init__()
        self._desk = _desks.setdefault(session, Desk())
        self._session, self._nested = session, _nested
        self._visible = True
        self._redraw: asyncio.TimerHandle | None = None
        self._status = None if _nested else Styled("status", lambda _action: session.stop())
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
        if self.comm is not None and hasattr(self, "_desk"):
            loop.soon(self._unfollow)
            for child in self.children:
                _close(child)
            self.layout.close()
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._session.path.name}>"

    def _follow(self) -> None:
        desk = self._desk
        desk.panels.append(self)
        self._unwatch = self._session.watch(self._invalidate)
        # In an empty context, its notices go to the status line and not to the cell that made the panel.
        desk.watcher = desk.watcher or asyncio.create_task(
            _watch(self._session), context=contextvars.Context()
        )
        self._refresh()

    def _unfollow(self) -> None:
        desk = self._desk
        desk.panels.remove(self)
        self._unwatch()
        if self._redraw:
            self._redraw.cancel()
        if not desk.panels and desk.watcher:
            desk.watcher.cancel()
            desk.watcher = None

    def _invalidate(self) -> None:
        if self._redraw is None:
            self._redraw = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._refresh)

    def _refresh(self) -> None:
        self._redraw = None
        if self.comm is None:
            return
        if self._visible:
            self._draw()
        if self._status:
            now = self._session.snapshot()
            progress, (text, failed) = now.progress, self._desk.message or (now.line, now.failed)
            work = progress and {"text": str(progress), "done": progress.done, "total": progress.total}
            self._status.show(text=text, failed=failed, work=work)

    def _act(
        self, action: Callable[[], object], then: Callable[[Any], object] = lambda _result: None
    ) -> None:
        """Start an action after those before it, and show its error in the status line."""

        async def run() -> None:
            async with self._desk.in_order:
                self._desk.message = None
                with self._reporting():
                    then(await click(action))
            self._desk.changed()

        task = asyncio.create_task(run())
        _actions.add(task)
        task.add_done_callback(_actions.discard)

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except LemonError as error:
            self._desk.say(str(error), failed=str(error) != "Stopped.")
        except Exception as error:  # a callback's traceback would go unseen
            _log.exception("A widget's action failed")
            self._desk.say(f"Unexpected {type(error).__name__}: {error}", failed=True)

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


async def _watch(session: Session) -> None:
    while not session.snapshot().closed:
        await click(session.refresh)
        await asyncio.sleep(_WATCH_SECONDS)
