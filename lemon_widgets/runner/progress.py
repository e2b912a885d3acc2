"""The progress of a batch, as a line of text."""

import time
from dataclasses import dataclass, replace

from lemon_widgets.status import Progress, Report


@dataclass(frozen=True)
class Counts(Progress):
    errors: int = 0
    rate: float = 0.0

    def __str__(self) -> str:
        parts = [super().__str__(), f"{self.errors:,} error{'s' if self.errors != 1 else ''}"]
        if self.rate:
            speed = f"{self.rate:,.1f} a second" if self.rate >= 1 else f"{1 / self.rate:,.1f} s each"
            parts += [speed, f"{_duration((self.total - self.done) / self.rate)} left"]
        return " · ".join(parts)


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Meter:
    """Counts what is done. Replayed items are done at once, and so are left out of the rate."""

    def __init__(self, report: Report, start: Progress) -> None:
        self._report, self._start = report, start
        self._began: float | None = None
        self._done = self._errors = 0

    def resume(self, report: Report, settled: int) -> None:
        """Go on with a batch, of whose items `settled` need no request."""
        self._report = report
        self._start = replace(self._start, done=self._start.done + settled)

    def expect(self, total: int | None, done: int) -> None:
        """Correct the counts of work that is planned as it goes."""
        self._start = replace(self._start, total=total or self._start.total, done=done - self._done)

    def begin(self, settled: int = 0) -> None:
        """Start the clock, once the first model is loaded. `settled` items have turned out to need no request."""
        self._start = replace(self._start, done=self._start.done + settled)
        if self._began is None:
            self._began = time.perf_counter()
        self._tell()

    def count(self, done: int = 1, *, failed: int = 0) -> None:
        self._done += done
        self._errors += failed
        self._tell()

    def _tell(self) -> None:
        start, seconds = self._start, time.perf_counter() - self._began if self._began else 0
        rate = self._done / seconds if seconds else 0.0
        if start.total > 1:
            self._report(
                Counts(start.label, start.done + self._done, start.total, start.unit, self._errors, rate)
            )
