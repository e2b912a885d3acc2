"""Which lines of a result the user wants to see."""

from typing import NamedTuple


class Query(NamedTuple):
    """`column` is the one whose replies are filtered and sorted, or None for all."""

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


def clipped(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}…"
