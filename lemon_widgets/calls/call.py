"""One call of the session's API, or one click, while it is being made.

A `Call` knows the session's state before it, finds what the session file has recorded for it, and records the
state that it leads to. That state is a *position*: a turn of the conversation, the settings and the tools.
The file holds each call as a *step*, and a *site* is the cell or the script's line that makes one.
"""

import contextlib
from collections.abc import AsyncIterator, Callable, Iterable

from lemon_widgets.calls.state import State
from lemon_widgets.errors import ReplayMiss
from lemon_widgets.presets.diff import Kind
from lemon_widgets.presets.settings import Settings
from lemon_widgets.replay.position import Choice, Position, position_before
from lemon_widgets.replay.run import Act
from lemon_widgets.replay.selection import RepeatedMessages
from lemon_widgets.replay.site import Site
from lemon_widgets.replay.uses import RecordedResult
from lemon_widgets.storage import records
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Step, new_id
from lemon_widgets.storage.tree import Tree

# All batches have this one key, so that asking for other rows leaves the run's steps as they are.
_BATCH = key_of("batch")


class Call:
    """A call from code has a `site`. A click has none. `key` is its verb and a digest of its arguments."""

    def __init__(self, state: State, site: Site | None, key: str) -> None:
        self.state, self._player, self._selection = state, state.player, state.selection
        self.site, self.key = site, key
        self.before = state.player.position(state.selection)

    @property
    def tree(self) -> Tree:
        return self._player.run.tree

    @property
    def head(self) -> Node:
        return self._player.run.branch.head

    @property
    def may_replay(self) -> bool:
        return bool(self._selection.mode and self.site)

    @property
    def may_only_replay(self) -> bool:
        return self._selection.mode == "only"

    def refuse_if_only_replaying(self, lack: str) -> None:
        if self.may_only_replay:
            raise ReplayMiss(f'replay="only" is set, and {self._player.journal.path.name} has {lack}')

    def recorded(self, suits: Callable[[Step], bool] = lambda _step: True) -> Step | None:
        """A step that an earlier run made for this call."""
        return self._player.recorded(self._selection, self.key, suits) if self.site else None

    def expect_repeats(self, steps: list[Step]) -> None:
        self._selection.expect_repeats(RepeatedMessages(steps, from_anywhere=True))

    @property
    def follows_stale(self) -> bool:
        return self._player.has_shown_stale

    def stood_here(self, step: Step) -> bool:
        """Whether a recorded step began at the position where this call does."""
        return position_before(step, self.tree).equals(self.before)

    def settle_defaults(self, settings: Settings) -> None:
        self._player.run.settle_defaults(settings)

    def note_used(self, results: Iterable[RecordedResult], *, is_new: bool) -> None:
        """Record that this cell uses these answers, media or vectors, so that `save_copy` and `verify` include them."""
        self._player.note_used(self._selection, self.site, results, is_new=is_new)

    def record(
        self,
        after: Position,
        click: records.Click | None,
        *,
        is_new: bool,
        choice: Choice | None = None,
        kind: Kind | None = None,
        was: str | None = None,
    ) -> None:
        """Add this call to the run, as a step to `after`. A click is added only with its sort in `click`.

        For a change of preset, `kind` says whether it needed a reload, and `was` is a digest of the preset before.
        """
        if self.before.settings:
            self.settle_defaults(self.before.settings)
        if self.site or click:
            act = Act(
                self.key, self.site, self.before, after, None if self.site else click, choice, kind, was
            )
            self._player.record(self._selection, act, is_new=is_new)

    def save(self, *, is_new: bool) -> None:
        """Raises `SessionFileError` if something new cannot be written."""
        self._player.save(self._selection, is_new=is_new)
        if is_new:
            self._player.journal.check()

    def lead_to(
        self, after: Position, click: records.Click | None, *, is_new: bool, choice: Choice | None = None
    ) -> None:
        """`record`, and then `save`."""
        self.record(after, click, is_new=is_new, choice=choice)
        self.save(is_new=is_new)


@contextlib.asynccontextmanager
async def begin_call(
    state: State, site: Site | None, key: str = _BATCH, *, is_message: bool = False
) -> AsyncIterator[Call]:
    """Wait until no other call is running, and go to the call's place in the run. `key` is its verb and a digest of its arguments."""
    player, selection, failed = state.player, state.selection, True
    async with state.work.alone(is_message=is_message):
        _catch_up(state)
        player.arrive(selection, site, key)
        try:
            yield Call(state, site, key if site else f"click:{new_id()}")
            failed = False
        finally:
            if site and not site.execution:  # nothing else tells when a script's call is over
                player.end_cell(selection, site, failed=failed)


@contextlib.asynccontextmanager
async def begin_batch(state: State, site: Site | None, *, saves: bool = True) -> AsyncIterator[Call]:
    """`begin_call`, for a call outside the conversation. A cell or a script's line leaves one step for all of these.

    A later run that begins there finds by that step which preset was running.
    """
    async with begin_call(state, site) as call:
        yield call
        if site and saves and is_first_batch(state, site) and state.journal.path.exists():
            state.places_with_step.add(site.execution or site.line)
            known = call.recorded(lambda step: step.cell == site.cell)
            call.lead_to(call.before, None, is_new=not known)


def is_first_batch(state: State, site: Site) -> bool:
    return (site.execution or site.line) not in state.places_with_step


async def end_cell(state: State, site: Site, *, failed: bool) -> None:
    """Play the saved clicks that follow a cell. If a reply is running, the next call does that."""
    if state.work.is_busy or state.work.is_closed:
        return
    state.player.end_cell(state.selection, site, failed=failed)
    if not failed:
        state.player.after_cell(state.selection, site)
    state.status.changed()


def catch_up_if_idle(state: State) -> None:
    """Read what others have added to the session file, unless work in hand relies on it as it is."""
    if not state.work.is_busy:
        _catch_up(state)


def _catch_up(state: State) -> None:
    state.journal.refresh()
    state.player.catch_up(state.selection)
