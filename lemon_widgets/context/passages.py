"""Cut messages into passages, and quote them back verbatim."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_WHOLE = 480
_LONGEST = 360
# Best first: paragraph or record, line or sentence, clause or field, word.
_BREAKS = [
    re.compile(rf".*(?:{mark})", re.DOTALL)
    for mark in (r"\n\n|[}\]],\s?", r"\n|[.!?।؟]\s|[。！？]", r"[,;]\s|[，、；]", r"[\s,]")
]


class Passage(NamedTuple):
    speaker: str
    message: str
    start: int
    end: int
    terms: str
    asks: float
    """The share of the passage that is a question."""

    @property
    def text(self) -> str:
        return self.message[self.start : self.end]


def spans(message: str) -> Iterator[tuple[int, int]]:
    """Cover `message` with spans that each take a small part of a recall budget."""
    # Other scripts take several times more tokens per character, roughly as they take more bytes.
    width = len(message.encode("utf-8", "surrogatepass")) / max(len(message), 1)
    start, longest = 0, int(_LONGEST / max(width, 1) ** 1.3)
    while len(message) - start > longest * _WHOLE // _LONGEST:
        found = (mark.match(message, start + longest // 3, start + longest) for mark in _BREAKS)
        end = next((match.end() for match in found if match), start + longest)
        yield start, end
        start = end
    yield start, len(message)


def quote(first: Passage, last: Passage) -> str:
    """The line for a run of passages of one message, with an ellipsis where it is cut."""
    before = "…" if first.start else ""
    after = "…" if last.end < len(last.message) else ""
    return f"{first.speaker}: {before}{first.message[first.start : last.end]}{after}"


def question_share(text: str) -> float:
    """How much of `text`, from 0 to 1, is in sentences that end with a question mark."""
    if not _QUESTION_MARK.search(text):
        return 0.0
    return sum(len(part) for part in _SENTENCE_END.split(text) if part.endswith(("?", "？", "؟"))) / len(text)


_QUESTION_MARK = re.compile("[?？؟]")
_SENTENCE_END = re.compile(r"(?<=[.!?؟])\s|(?<=[。！？\n])")
