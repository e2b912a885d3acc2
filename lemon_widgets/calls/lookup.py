"""The one choice between a recorded result and asking the server, for rows, media, vectors, timings and tunings."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Generic, NamedTuple, TypeVar

from lemon_widgets.calls.state import State
from lemon_widgets.errors import NotFound, ReplayMiss, Unreachable
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.replay.selection import ReplayMode

T = TypeVar("T")


class Recorded(NamedTuple, Generic[T]):
    """A result that the session file holds for a request, with the model, weights and address that made it.

    With no `server`, it is good at any address.
    """

    value: T
    model: str | None = None
    weights: ModelIdentity | None = None
    server: str | None = None
    can_verify: bool = False


async def replayed(state: State, mode: ReplayMode, recorded: Iterable[Recorded[T]]) -> Recorded[T] | None:
    """The first of these that may be replayed at the session's present address."""
    for each in recorded if mode else ():
        if mode == "only" or await state.weights.is_reusable(each.model, each.server, each.weights):
            state.weights.note_replay(each.model, each.weights, can_verify=each.can_verify)
            return each
    return None


async def look_up(
    state: State,
    mode: ReplayMode,
    recorded: Iterable[Recorded[T]],
    ask: Callable[[], Awaitable[T]],
    *,
    lacking: Callable[[], str],
    stale: Callable[[], T | None] = lambda: None,
) -> T:
    """A recorded result, or else a new one, or else a `stale` one if no model can be asked.

    `recorded` is empty for a call with `fresh=True`. `lacking` ends the sentence 'replay="only" is set, and'.
    """
    if found := await replayed(state, mode, recorded):
        return found.value
    try:
        if mode != "only":
            return await ask()
    except (Unreachable, NotFound):
        if (value := stale()) is None:
            raise
        return value
    if (value := stale()) is None:
        raise ReplayMiss(f'replay="only" is set, and {lacking()}')
    return value
