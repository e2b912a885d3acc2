"""One call or click while it is being made: where it stands, what is recorded for it, and where it led."""

import contextlib
from collections.abc import AsyncIterator, Callable

from lemon_widgets.errors import ReplayMiss
from lemon_widgets.presets.diff import Kind
from lemon_widgets.presets.settings import Settings
from lemon_widgets.replay.clicks import Click
from lemon_widgets.replay.player import Play, Player
from lemon_widgets.replay.position import Choice, Position, position_before
from lemon_widgets.replay.run import Act
from lemon_widgets.replay.selection import RepeatedMessages, Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.session.work import Work
from lemon_widgets.storage import records
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Step, new_id
from lemon_widgets.storage.tree import Tree


class Call:
    """Code has a `site`. A click that is played again has `again`. A new click has neither."""

    def __init__(
        self, player: Player, selection: Selection, site: Site | None, key: str, again: Click | None = None
    ) -> None:
        self._player, self._selection = player, selection
        self.site, self.key, self.again = site, key, again
        self.before = player.position(selection)

    @classmethod
    def by_user(cls, player: Player, selection: Selection, site: Site | None, key: str) -> "Call":
        return cls(player, selection, site, key if site else f"click:{new_id()}")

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
        return position_before(step, self.tree).equals(self.before)

    def settle_defaults(self, settings: Settings) -> None:
        self._player.run.settle_defaults(settings)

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
        """Go to `after`. `click` says how to play this again if a click made it, or is None for no trace."""
        if self.before.settings:
            self.settle_defaults(self.before.settings)
        if self.site or click:
            act = Act(
                self.key, self.site, self.before, after, None if self.site else click, choice, kind, was
            )
            self._player.record(self._selection, act, is_new=is_new, click=self.again)

    def save(self, *, is_new: bool) -> None:
        """Raises `SessionFileError` if something new cannot be written."""
        self._player.save(self._selection, is_new=is_new)
        if is_new:
            self._player.journal.check()

    def lead_to(
        self, after: Position, click: records.Click | None, *, is_new: bool, choice: Choice | None = None
    ) -> None:
        self.record(after, click, is_new=is_new, choice=choice)
        self.save(is_new=is_new)


class Calls:
    def __init__(self, work: Work, player: Player, selection: Selection, play: Play) -> None:
        self._work, self._player, self._selection, self._play = work, player, selection, play

    @contextlib.asynccontextmanager
    async def making(self, site: Site | None, key: str, *, is_message: bool = False) -> AsyncIterator[Call]:
        """Wait for the work in hand, and go to where the call stands. A click has no `site`."""
        player, selection, failed = self._player, self._selection, True
        async with self._work.alone(is_message=is_message):
            self._catch_up()
            await player.arrive(selection, site, key, self._play)
            try:
                yield Call.by_user(player, selection, site, key)
                failed = False
            finally:
                if site and not site.execution:  # nothing else tells when a script's call is over
                    await self._play(player.end_cell(selection, site, failed=failed))

    async def end_cell(self, site: Site, *, failed: bool) -> None:
        """Play the clicks that follow a cell. If a reply is running, the next call does that."""
        if self._work.is_busy or self._work.is_closed:
            return
        if clicks := self._player.end_cell(self._selection, site, failed=failed):
            async with self._work.alone():
                await self._play(clicks)
        if not failed:
            self._player.after_cell(self._selection, site)
        self._selection.status.changed()

    def refresh(self) -> None:
        """Take in what others have done to the file, unless work in hand relies on it as it is."""
        if not self._work.is_busy:
            self._catch_up()

    def _catch_up(self) -> None:
        self._player.journal.refresh()
        self._player.catch_up(self._selection)
