"""The snapshot of a result, from which both its saved HTML and its widget are drawn. js/results/types.ts has its shapes."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from lemon_widgets.evaluation.row import Row

Value = dict[str, Any]


class Query(NamedTuple):
    """Which lines the user wants to see. `column` is the one whose replies are filtered and sorted, or None for all."""

    filter: str = "all"
    search: str = ""
    sort: str = "input"
    column: int | None = None
    # A cell of a confusion matrix: its column, its field, and the places of its two labels.
    cell: list[int | str | None] | None = None

    def is_in(self, *texts: str) -> bool:
        """Whether each word that is searched for is in one of the texts."""
        whole = "\n".join(texts).casefold()
        return all(word in whole for word in self.search.casefold().split())


class Report(Protocol):
    """A result as figures above a table, which has a line for each prompt. Lines are made only as they are shown."""

    title: str

    @property
    def figures(self) -> Value:
        """The verdict's sentences, the columns' heads, and whatever else stands above the lines."""

    @property
    def page_size(self) -> int: ...

    @property
    def heads(self) -> Sequence[Row]:
        """A row of each column whose model and preset can be applied."""

    def saved_lines(self) -> tuple[list[int], str]:
        """The keys of the lines that a saved notebook shows, and a sentence on the others."""

    def filters(self) -> list[Value]:
        """Those that keep some lines, each with their number."""

    def found(self, query: Query) -> list[int]:
        """The keys of the lines that a query keeps, in its order."""

    def line(self, key: int, longest: int) -> Value:
        """A prompt with its replies, each cut to `longest` characters."""

    def details(self, key: int) -> list[Value]:
        """For each column: the whole request and the whole reply."""

    def confusion(self, column: int, field: str | None) -> Value | None: ...


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"


def own_parts(texts: Sequence[str], most: int) -> list[str]:
    """Texts that are to be cut to `most` characters, without a beginning that they share and that would hide the rest."""
    shared = os.path.commonprefix(list(texts))  # noqa: RUF071
    start = max(shared.rfind(" "), shared.rfind("\n")) + 1 or len(shared)
    if len(set(texts)) < 2 or start < most // 4 or max(map(len, texts)) <= most:
        return list(texts)
    return [f"…{text[start:]}" for text in texts]
