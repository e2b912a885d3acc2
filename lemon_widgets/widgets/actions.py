"""What the panels of one session share: the order of their clicks, and the watch on the server."""

import asyncio
import contextvars
import logging
import weakref
from collections.abc import Callable
from typing import TypeVar, get_args

from lemon_widgets import loop
from lemon_widgets.errors import LemonError, Stopped
from lemon_widgets.replay.site import clicking
from lemon_widgets.session.facade import Session
from lemon_widgets.status import audience
from lemon_widgets.widgets.part import Action, Lane
from lemon_widgets.widgets.view import Value
from lemon_widgets.widgets.wording import for_panel

T = TypeVar("T")

_WATCH_SECONDS = 3

_log = logging.getLogger("lemon_widgets")
_queues: "weakref.WeakKeyDictionary[Session, ActionQueue]" = weakref.WeakKeyDictionary()


class ActionQueue:
    """It is used on the library's loop alone."""

    def __init__(self) -> None:
        # Clicks that a cell has held up arrive all at once, and threads alone would reorder them.
        self._lanes = {lane: asyncio.Lock() for lane in get_args(Lane)}
        self._panels = 0
        self._watcher: asyncio.Task[None] | None = None

    def join(self, session: Session) -> None:
        self._panels += 1
        # In an empty context, its notices go to the status line and not to the cell that made the panel.
        self._watcher = self._watcher or asyncio.create_task(_watch(session), context=contextvars.Context())

    def leave(self) -> None:
        self._panels -= 1
        if not self._panels and self._watcher:
            self._watcher.cancel()
            self._watcher = None

    def would_queue(self, action: Action) -> bool:
        return action.lane == "session" and self._lanes[action.lane].locked()

    async def perform(self, session: Session, action: Action, details: Value) -> Value:
        """The answer for the browser, which holds a `result` or an `error`."""
        notices: list[str] = []
        audience.set(notices)
        try:
            if action.at_once and action.at_once(**details):
                return {"result": {"said": ""}}
            async with self._lanes[action.lane]:
                result = await _click(lambda: action.run(**details)) or {}
        except LemonError as error:
            return {"error": _joined(str(error), notices), "stopped": isinstance(error, Stopped)}
        except Exception as error:  # a callback's traceback would go unseen
            _log.exception("A widget's action failed")
            return {"error": f"Unexpected {type(error).__name__}: {error}"}
        outcome = result.get("said") or session.snapshot().line * (action.lane == "session")
        if notices:
            result = {key: value for key, value in result.items() if key != "evident"}
        return {"result": result | {"said": _joined(outcome, notices)}}


def queue_of(session: Session) -> ActionQueue:
    return _queues.setdefault(session, ActionQueue())


def _joined(outcome: str, notices: list[str]) -> str:
    """The status line holds one thing, so a notice by itself would be gone before it could be read."""
    return for_panel(" ".join(dict.fromkeys(filter(None, [outcome, *notices]))))


async def _click(function: Callable[[], T]) -> T:
    """Call the session's blocking methods as the user's click, on a thread of its own."""
    clicking.set(True)
    return await loop.in_thread(function)


async def _watch(session: Session) -> None:
    while not session.snapshot().closed:
        await _click(session.refresh)
        await asyncio.sleep(_WATCH_SECONDS)
