"""Cut messages into passages, and quote them back verbatim within a budget."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

_LONGEST = 360
# Best first: paragraph or record, line or sentence, clause or field, word.
_BREAKS = [
    re.compile(rf".*(?:{mark})", re.DOTALL)
    for mark in (r"\n\n|[}\]],\s?", r"\n|[.!?।؟]\s|[。！？]", r"[,;]\s|[，、；]", r"[\s,]")
]


class Passage(NamedTuple):
    """A span of a message."""

    speaker: str
    message: str
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.message[self.start : self.end]


def spans(message: str) -> Iterator[tuple[int, int]]:
    """Cover `message` with spans that each take a small part of a recall budget."""
    # Other scripts take several times more tokens per character, roughly as they take more bytes.
    width = 1 if message.isascii() else len(message.encode("utf-8", "surrogatepass")) / len(message)
    start, longest = 0, int(_LONGEST / width**1.3)
    # The slack keeps a message whole rather than leave a scrap at its end.
    while len(message) - start > longest * 4 // 3:
        found = (mark.match(message, start + longest // 3, start + longest) for mark in _BREAKS)
        end = next((match.end() for match in found if match), start + longest)
        yield start, end
        start = end
    yield start, len(message)


class Quotes:
    """Lines within a budget. Adjacent passages of a message join into one line."""

    def __init__(self, passages: list[Passage], budget: int, count: Callable[[str], int], held: str) -> None:
        self._passages, self._left, self._count, self._held = passages, budget, count, f"{held}\n"
        self._runs: dict[tuple[int, int], tuple[str, int]] = {}

    def take(self, row: int) -> bool:
        """Quote a passage unless it is there already, or in the held text; False if it does not fit."""
        if f"{_quote(self._passages[row], self._passages[row])}\n" in self._held:
            return True
        joined = [run for run in self._runs if self._touches(row, run)]
        ends = [row, *(end for run in joined for end in run)]
        first, last = min(ends), max(ends)
        line = _quote(self._passages[first], self._passages[last])
        if any(line == other for other, _ in self._runs.values()):
            return True
        cost = self._count(line) + 1
        left = self._left - cost + sum(self._runs[run][1] for run in joined)
        if left < 0:
            return False
        for run in joined:
            del self._runs[run]
        self._runs[first, last], self._left = (line, cost), left
        return True

    def lines(self) -> list[str]:
        return [self._runs[run][0] for run in sorted(self._runs)]

    def _touches(self, row: int, run: tuple[int, int]) -> bool:
        if run[1] != row - 1 and run[0] != row + 1:
            return False
        later = max(row, run[0])
        before, after = self._passages[later - 1], self._passages[later]
        return before.message is after.message and before.end == after.start


def _quote(first: Passage, last: Passage) -> str:
    before = "…" if first.start else ""
    after = "…" if last.end < len(last.message) else ""
    return f"{first.speaker}: {before}{first.message[first.start : last.end]}{after}"
