"""The cells that have run since a run began."""

import time

from lemon_widgets.replay.site import Site

# Run All sends every cell at once. Nobody runs two cells that are not neighbours as fast as this.
_TOGETHER_SECONDS = 1


class Executed(set[str]):
    """Their ids. The first is the cell that made the session."""

    _first: tuple[float, float] | None = None

    def note(self, site: Site) -> None:
        if not self and site.sent_at:
            self._first = site.sent_at, time.time()
        self.update(filter(None, [site.cell]))

    def was_queued(self, site: Site) -> bool:
        """Whether a cell was sent along with the first, so that every cell between the two has run."""
        if not (self._first and site.sent_at):
            return False
        sent_at, ended_at = self._first
        return site.sent_at < ended_at and site.sent_at - sent_at < _TOGETHER_SECONDS
