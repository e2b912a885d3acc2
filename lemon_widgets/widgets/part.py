"""One part of a panel: the values that it shows, and the actions that it takes."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from lemon_widgets.session.facade import Session, state_of
from lemon_widgets.session.snapshot import Snapshot
from lemon_widgets.widgets.view import Value, View

Handler = TypeVar("Handler", bound=Callable[..., Value | None])
Lane = Literal["session", "quick", "slow"]


class Action(NamedTuple):
    run: Callable[..., Value | None]
    # The actions of one lane are taken in order, and never wait for those of another.
    lane: Lane
    # What is done on the loop before any wait. If it returns true, nothing else is.
    at_once: Callable[..., bool] | None = None


def action(*, waits: bool, slow: bool = False, at_once: str = "") -> Callable[[Handler], Handler]:
    """Lets the browser call a method by its name. Its result may hold `said`, for the status line.

    One that `waits` changes the session, so it waits for a reply in progress. The others never do,
    and a `slow` one does not hold up the quick ones, such as Stop. `at_once` names a method with the same
    arguments, for the part that must not wait.
    """

    def mark(method: Handler) -> Handler:
        method.__dict__["lane"] = "session" if waits else "slow" if slow else "quick"
        method.__dict__["at_once"] = at_once
        return method

    return mark


class Part:
    """`draw` runs on the library's loop. Actions run on a thread, where they may block."""

    def __init__(self, session: Session, view: View) -> None:
        self._session, self._state, self._view = session, state_of(session), view

    def wants(self) -> dict[str, Any]:
        """The arguments of `Session.snapshot` that `draw` needs."""
        return {}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        """The view's traits, by name."""
        return {}

    def actions(self) -> dict[str, Action]:
        methods = inspect.getmembers(self, lambda member: hasattr(member, "lane"))
        return {
            name: Action(method, method.lane, getattr(self, method.at_once, None)) for name, method in methods
        }
