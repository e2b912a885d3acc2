"""Splitting messages into passages, and quoting the best of them verbatim within a token budget."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lemon_widgets.context.tokens.counter import Count

_LONGEST = 360  # characters
# Where to split, best first: paragraph or record, line or sentence, clause or field, word.
_BREAKS = [
    re.compile(rf".*(?:{end})", re.DOTALL)
    for end in (r"\n\n|[}\]],\s?", r"\n|[.!?।؟]\s|[。！？]", r"[,;]\s|[，、；]", r"[\s,]")
]
# A passage is quoted only if it has this fraction of the best score.
_LEAST_SCORE = 0.1
# Quoting stops after this many passages did not fit.
_MOST_SKIPPED = 6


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
    """The start and the end of each passage of `message`."""
    # Other scripts take several times more tokens per character, roughly as they take more bytes.
    width = 1 if message.isascii() else len(message.encode("utf-8", "surrogatepass")) / len(message)
    start, longest = 0, int(_LONGEST / width**1.3)
    # The last passage may be a third longer, so that no fragment is left over.
    while len(message) - start > longest * 4 // 3:
        found = (each.match(message, start + longest // 3, start + longest) for each in _BREAKS)
        end = next((match.end() for match in found if match), start + longest)
        yield start, end
        start = end
    yield start, len(message)


def quote_best(
    passages: list[Passage], scores: dict[int, float], budget: int, count: Count, sent: str
) -> list[str]:
    """Lines "speaker: text" in order, with `sum(count(line) + 1) <= budget`, and none that is in `sent`."""
    quotes = _Quotes(passages, budget, count, sent)
    least, skipped = _LEAST_SCORE * max(scores.values(), default=0), 0
    for score, row in sorted(zip(scores.values(), scores, strict=True), reverse=True):
        if score < least or (skipped := skipped + (not quotes.take(row))) == _MOST_SKIPPED:
            break
    return quotes.lines()


class _Quotes:
    """The lines quoted so far. Adjacent passages of a message form a run, which is one line."""

    def __init__(self, passages: list[Passage], budget: int, count: Count, sent: str) -> None:
        self._passages, self._left, self._count, self._sent = passages, budget, count, f"{sent}\n"
        # The line and its tokens, by the first and last row of each run.
        self._runs: dict[tuple[int, int], tuple[str, int]] = {}

    def take(self, row: int) -> bool:
        """Quote a passage unless it is quoted or sent already. Returns False if it does not fit."""
        if f"{_quote(self._passages[row], self._passages[row])}\n" in self._sent:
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
