"""The progress of a batch, as a line of text."""

import contextlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from lemon_widgets.status import Progress, Report, Status


@dataclass(frozen=True)
class Counts(Progress):
    """Progress with the number of errors, and the items a second."""

    errors: int = 0
    rate: float = 0.0

    def __str__(self) -> str:
        parts = [super().__str__(), f"{self.errors:,} error{'s' if self.errors != 1 else ''}"]
        if self.rate:
            speed = f"{self.rate:,.1f} a second" if self.rate >= 1 else f"{1 / self.rate:,.1f} s each"
            parts += [speed, f"{duration((self.total - self.done) / self.rate)} left"]
        return " · ".join(parts)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"


class Meter:
    """Counts the items of a call that are done. Replayed ones are done at once, and so are left out of the rate."""

    def __init__(self, label: str, unit: str) -> None:
        self._start = Progress(label, 0, 0, unit)
        self._report: Report = lambda _progress: None
        self._began: float | None = None
        self._done = self._errors = 0

    def expect(self, total: int | None, done: int) -> None:
        """Set the counts of work that takes many batches, and that is planned as it goes."""
        self._start = replace(self._start, total=total or self._start.total, done=done - self._done)

    @contextlib.contextmanager
    def shown(self, status: Status, items: int, missing: int) -> Iterator[None]:
        """Show the counts while the block asks for the `missing` ones of so many items."""
        start = self._start
        self._start = replace(start, total=start.total or items, done=start.done + items - missing)
        with status.working(start.label) as self._report:
            yield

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
