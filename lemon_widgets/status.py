"""What a session is doing, as its cells and widgets are told: notices, progress and the status line."""

import contextlib
from collections import deque
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from lemon_widgets.redaction import redacted

# The list that collects notices for the cell whose call is running, if a cell made the call.
audience: ContextVar[list[str] | None] = ContextVar("audience", default=None)


def size_of(count: float) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:,.0f} MB"


@dataclass(frozen=True)
class Progress:
    label: str
    done: int = 0
    total: int = 0
    unit: str = "bytes"

    def __str__(self) -> str:
        if not self.total:
            return f"{self.label}…"
        if self.unit == "bytes":
            return f"{self.label}: {self.done / 1e6:,.0f} of {self.total / 1e6:,.0f} MB"
        return f"{self.label}: {self.done:,} of {self.total:,} {self.unit}"


Report = Callable[[Progress], None]


class Status:
    """A session's notices, its work in progress, and a signal that its state has changed."""

    def __init__(self) -> None:
        self.notices: deque[str] = deque(maxlen=50)
        # Those that no cell and no click was there to show.
        self.unheard: list[str] = []
        self.line = ""
        self.failed = False
        self._work: dict[object, Progress] = {}
        self._listeners: list[Callable[[], None]] = []

    def changed(self) -> None:
        for listener in self._listeners:
            listener()

    def watch(self, listener: Callable[[], None]) -> Callable[[], None]:
        """Call `listener` after each change. Returns the function that ends this."""

        def unwatch() -> None:
            self._listeners = [other for other in self._listeners if other is not listener]

        self._listeners = [*self._listeners, listener]
        return unwatch

    def say(self, text: str, *, failed: bool = False) -> None:
        """Set the status line."""
        self.line, self.failed = text, failed
        self.changed()

    def notice(self, text: str, *, once: bool = False) -> None:
        """Tell the user something that is not an error, and that they must not miss."""
        text = redacted(text)
        if once and text in self.notices:
            return
        self.notices.append(text)
        if (heard := audience.get()) is not None:
            heard.append(text)
        else:
            self.unheard.append(text)
        self.say(text)

    @contextlib.contextmanager
    def working(self, label: str) -> Iterator[Report]:
        """Show `label` as work in progress, and yield a function that updates it."""
        key = object()

        def report(progress: Progress) -> None:
            if key in self._work:
                self._work[key] = progress
                self.changed()

        self._work[key] = Progress(label)
        self.changed()
        try:
            yield report
        finally:
            del self._work[key]
            self.changed()

    @property
    def progress(self) -> Progress | None:
        """The innermost work in progress."""
        return next(reversed(list(self._work.values())), None)
