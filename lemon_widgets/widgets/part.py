"""One part of a panel: the values that it shows, and the actions that it takes."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widgets.view import Value, View

Handler = TypeVar("Handler", bound=Callable[..., Value | None])


class Action(NamedTuple):
    run: Callable[..., Value | None]
    waits: bool


def action(*, waits: bool) -> Callable[[Handler], Handler]:
    """Lets the browser call a method by its name. Its result may hold `said`, for the status line.

    One that `waits` changes the session, so it waits for a reply in progress. The others never do.
    """

    def mark(method: Handler) -> Handler:
        method.__dict__["waits"] = waits
        return method

    return mark


class Part:
    """`draw` runs on the library's loop. Actions run on a thread, where they may block."""

    def __init__(self, session: Session, view: View) -> None:
        self._session, self._view = session, view

    def wants(self) -> dict[str, Any]:
        """The arguments of `Session.snapshot` that `draw` needs."""
        return {}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        """The view's traits, by name."""
        return {}

    def actions(self) -> dict[str, Action]:
        methods = inspect.getmembers(self, lambda member: hasattr(member, "waits"))
        return {name: Action(method, method.waits) for name, method in methods}
