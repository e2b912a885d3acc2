"""Messages that the conversation already holds, asked again by a later session or after `load`."""

from collections.abc import Iterable

from lemon_widgets.storage.keys import is_call
from lemon_widgets.storage.records import Step


class Echo:
    """They are answered from the record for as long as they come in order, and add nothing to the run."""

    def __init__(self, steps: Iterable[Step] = (), *, from_anywhere: bool = False) -> None:
        self._steps = [step for step in steps if is_call(step) and step.call.startswith("chat:")]
        self._from_anywhere = from_anywhere

    def next_for(self, key: str) -> Step | None:
        within = self._steps if self._from_anywhere else self._steps[:1]
        index = next((index for index, step in enumerate(within) if step.call == key), None)
        self._steps, self._from_anywhere = [] if index is None else self._steps[index:], False
        return self._steps.pop(0) if self._steps else None

    def end(self) -> None:
        self._steps = []
