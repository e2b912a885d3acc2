"""How every call and click on a session begins and ends: in its turn, at its place in the run."""

import contextlib
from collections.abc import AsyncIterator

from lemon_widgets.replay.player import Play, Player
from lemon_widgets.replay.seat import Seat
from lemon_widgets.replay.site import Site
from lemon_widgets.session.call import Call
from lemon_widgets.session.work import Work


class Calls:
    def __init__(self, work: Work, player: Player, seat: Seat, play: Play) -> None:
        self._work, self._player, self._seat, self._play = work, player, seat, play

    @contextlib.asynccontextmanager
    async def making(self, site: Site | None, key: str, *, is_message: bool = False) -> AsyncIterator[Call]:
        """Wait for the work in hand, and go to where the call stands. A click has no `site`."""
        player, seat, failed = self._player, self._seat, True
        async with self._work.alone(is_message=is_message):
            self._catch_up()
            await player.arrive(seat, site, key, self._play)
            try:
                yield Call.by_user(player, seat, site, key)
                failed = False
            finally:
                if site and not site.execution:  # nothing else tells when a script's call is over
                    await self._play(player.end_cell(seat, site, failed=failed))

    async def end_cell(self, site: Site, *, failed: bool) -> None:
        """Play the clicks that follow a cell. If a reply is running, the next call does that."""
        if self._work.is_busy or self._work.is_closed:
            return
        if clicks := self._player.end_cell(self._seat, site, failed=failed):
            async with self._work.alone():
                await self._play(clicks)
        if not failed:
            self._player.after_cell(self._seat, site)
        self._seat.status.changed()

    def refresh(self) -> None:
        """Take in what others have done to the file, unless work in hand relies on it as it is."""
        if not self._work.is_busy:
            self._catch_up()

    def _catch_up(self) -> None:
        self._player.journal.refresh()
        self._player.catch_up(self._seat)
