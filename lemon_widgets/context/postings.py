"""Which passages hold a term, found with bounded work however common the term is."""

import math
import sqlite3
from collections.abc import Iterable

_LIMIT = 64
_FEW = 12
_NARROWING_TERMS = 6


class Postings:
    """An FTS5 table of rows of space-separated terms."""

    def __init__(self) -> None:
        self._db = sqlite3.connect(":memory:", check_same_thread=False)
        self._db.execute(
            "CREATE VIRTUAL TABLE passage USING fts5"
            "(terms, content='', columnsize=0, detail=none, tokenize=\"ascii tokenchars '_'\")"
        )
        # Small pages make it cheap to reach the end of a long list of rows, or to skip through it.
        self._db.execute("INSERT INTO passage(passage, rank) VALUES ('pgsz', 500)")
        self._rows = 0
        self._last = 0

    def add(self, rows: Iterable[tuple[int, str]]) -> None:
        """Index (row number, terms) pairs, in rising order."""
        with self._db:
            for row in rows:
                self._db.execute("INSERT INTO passage(rowid, terms) VALUES (?, ?)", row)
                self._rows, self._last = self._rows + 1, row[0]

    def search(self, terms: Iterable[str], most: int) -> dict[str, tuple[float, set[int]]]:
        """The `most` rarest terms that occur, each with its rarity and rows that hold it.

        A common term gets its oldest and newest rows, and those that it shares with other terms.
        """
        found = {term: self._sample(term) for term in terms}
        rarest = sorted((term for term in found if found[term][1]), key=lambda term: found[term][0])[:most]
        if any(found[term][0] > len(found[term][1]) for term in rarest):
            frequent = [term for term in rarest if found[term][0] > _FEW][:_NARROWING_TERMS]
            self._narrow({term: found[term][1] for term in frequent})
        return {term: (self._rarity(found[term][0]), found[term][1]) for term in rarest}

    def close(self) -> None:
        self._db.close()

    def _rarity(self, frequency: float) -> float:
        return math.log(1 + (max(self._rows - frequency, 0) + 0.5) / (frequency + 0.5))

    def _sample(self, term: str) -> tuple[float, set[int]]:
        """How many rows hold `term`, and some of them. FTS5's own count would visit every one."""
        oldest = self._match([term], "ASC", _LIMIT)
        if len(oldest) < _LIMIT:
            return len(oldest), set(oldest)
        newest = self._match([term], "DESC", _LIMIT // 2)
        rows = {*oldest, *newest}
        if newest[-1] <= oldest[-1]:
            return len(rows), rows
        # The sparser end decides, since a topic comes in bursts.
        density = min(len(oldest) / (oldest[-1] + 1), len(newest) / (self._last - newest[-1] + 1))
        return len(rows) + 1 + density * (newest[-1] - oldest[-1]) * self._rows / (self._last + 1), rows

    def _narrow(self, rows: dict[str, set[int]]) -> None:
        """Add rows that hold several of the terms, which may be rare together though common apart."""
        remaining = list(rows)
        for _ in range(2):
            held, remaining, others = remaining[:1], [], remaining[1:]
            for term in others:
                shared = self._match([*held, term], "DESC", _LIMIT // 2)
                for each in (*held, term):
                    rows[each].update(shared)
                (held if len(shared) > _FEW else remaining).append(term)

    def _match(self, terms: list[str], order: str, limit: int) -> list[int]:
        expression = " ".join(f'"{term}"' for term in terms)
        sql = f"SELECT rowid FROM passage WHERE passage MATCH ? ORDER BY rowid {order} LIMIT ?"
        return [row for (row,) in self._db.execute(sql, (expression, limit))]
