"""A reply that hands on its text as it arrives."""

from collections.abc import Callable

from lemon_widgets.events import Ended, Event, TextPiece
from lemon_widgets.models.completion import Completion


class Telling(Completion):
    """It tells the answer, not the raw pieces, which may hold the model's reasoning."""

    def __init__(self, listener: Callable[[str], None]) -> None:
        super().__init__()
        self._listener, self._told = listener, ""

    def take(self, event: Event) -> None:
        super().take(event)
        if isinstance(event, TextPiece | Ended) and not self._told.startswith(text := self.message().text):
            self._listener(text.removeprefix(self._told))
            self._told = text
