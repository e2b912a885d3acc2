"""What all panels share: following the session, the status line, and answering the browser."""

import asyncio
import contextvars
from collections.abc import Sequence
from html import escape
from typing import Any, ClassVar

import ipywidgets

from lemon_widgets import loop
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.session.facade import Session, state_of
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widget_loader import display_widget
from lemon_widgets.widgets.actions import queue_of
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import STATIC, PanelView, Value, View
from lemon_widgets.widgets.wording import for_panel

_REDRAW_SECONDS = 0.05
_LIBRARIES = {name: STATIC / f"{name}.js" for name in ("highlighter", "maths")}


class StatusLine(Part):
    def draw(self, now: Snapshot) -> dict[str, Any]:
        work: Any = now.progress and {
            "text": str(now.progress),
            "fraction": now.progress.done / now.progress.total if now.progress.total else None,
            "inCell": now.cell_is_working,
        }
        # Any request can hang, and most have no progress to show. The browser shows this one only if it lasts.
        if not work and now.busy and not (now.live or now.cell_is_working):
            work = {"text": "Waiting for the server…", "fraction": None, "inCell": False, "late": True}
        stamp = [now.conversation.head, now.model_name, now.preset.name, now.live and now.live.id]
        line = {"text": for_panel(now.line), "failed": now.failed or now.closed}
        return {"status": line | {"work": work, "stamp": stamp}}

    @action(waits=False)
    def stop(self) -> None:
        self._session.stop()

    @action(waits=False)
    def ping(self) -> None:
        """The answer tells the browser that no cell is holding up its messages."""

    @action(waits=False)
    def library(self, name: str) -> Value:
        return {"source": _LIBRARIES[name].read_text(encoding="utf-8")}


class QuietStatusLine(StatusLine):
    """It tells only of its own panel's actions, and of what is found while it is open, such as a swapped model."""

    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._before = len(self._state.status.unheard)

    def draw(self, now: Snapshot) -> dict[str, Any]:
        text = for_panel(" ".join(self._state.status.unheard[self._before :][-2:]))
        status = super().draw(now)["status"] | {"text": text, "failed": False}
        return {"status": status | ({"work": None} if now.cell_is_working else {})}


class Panel(ipywidgets.VBox):  # type: ignore[misc]
    """A box that holds one view, which shows the parts that a subclass names."""

    _kinds: ClassVar[Sequence[type[Part]]] = ()
    _status: ClassVar[type[Part]] = StatusLine

    def __init__(self, session: Session) -> None:
        if not isinstance(session, Session):
            raise LemonError(f"{type(self).__name__} takes a Session, not {type(session).__name__}.")
        super().__init__()
        self._session = session
        self._view, parts = self._build()
        self._parts = [self._status(session, self._view), *parts]
        self._actions = {name: each for part in self._parts for name, each in part.actions().items()}
        self._redraw: asyncio.TimerHandle | None = None
        self._answers: set[asyncio.Task[None]] = set()  # the loop itself holds tasks only weakly
        self.children = [self._view]
        self.add_class("lw-panel")
        loop.call(self._follow)
        self._view.on_msg(self._receive)

    def _build(self) -> tuple[View, list[Part]]:
        scope = (
            fingerprint([str(self._session.path), type(self).__name__])
            if state_of(self._session).key.saves
            else None
        )
        view = PanelView(scope=scope, id=self.model_id)
        return view, [kind(self._session, view) for kind in self._kinds]

    def close(self) -> None:
        """Stop following the session, and close the view."""
        if self.comm is not None and hasattr(self, "_queue"):
            loop.soon(self._unfollow)
            for widget in (self._view.layout, self._view, self.layout):
                widget.close()
        super().close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self._session.path.name}>"

    def _ipython_display_(self) -> None:
        words = f"A {type(self).__name__} of the session {self._session.path.name}. Run this cell to use it."
        display_widget(f'<p class="tex2jax_ignore mathjax_ignore">{escape(words)}</p>', repr(self), self)

    def _follow(self) -> None:
        self._queue, self._unwatch = queue_of(self._session), self._session.watch(self._invalidate)
        self._queue.join(self._session)
        self._draw()

    def _unfollow(self) -> None:
        self._unwatch()
        self._queue.leave()

    def _invalidate(self) -> None:
        self._redraw = self._redraw or asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._draw)

    def _draw(self) -> None:
        if self._redraw:
            self._redraw.cancel()
        self._redraw = None
        if self.comm is not None:
            now = self._session.snapshot(**{k: v for part in self._parts for k, v in part.wants().items()})
            self._view.show(**{k: v for part in self._parts for k, v in part.draw(now).items()})

    def _receive(self, _view: View, request: Value, _buffers: object) -> None:
        # The browser takes a kernel that goes idle without this receipt for one that has restarted.
        self._view.tell(type="received", id=request["id"])
        loop.soon(lambda: self._start(**request))

    def _start(self, id: str, action: str, details: Value) -> None:
        wanted = self._actions[action]

        async def answer() -> None:
            if self._queue.would_queue(wanted):
                self._view.tell(type="queued", id=id)
            outcome = await self._queue.perform(self._session, wanted, details)
            self._draw()  # so that the browser has the new state when it hears the outcome
            self._view.tell(type="done", id=id, **outcome)

        task = asyncio.create_task(answer(), context=contextvars.Context())
        self._answers.add(task)
        task.add_done_callback(self._answers.discard)
