"""A verification as lines: what was recorded, beside what the model gives now."""

from lemon_widgets.evaluation.checks import Check, Verification
from lemon_widgets.presets.diff import changed_words
from lemon_widgets.widgets.results.query import Query, clipped
from lemon_widgets.widgets.view import Value

_LONGEST, _LONGEST_OPENED = 600, 20_000
_OUTCOMES = {True: "same", False: "changed", None: "failed"}


class CheckLines:
    def __init__(self, verification: Verification) -> None:
        self._verification = verification
        self._rows = sorted(verification.rows, key=lambda row: (row.same is True, row.random))
        self.page_size = 6 if any(row.pictures for row in self._rows) else 20

    def figures(self) -> Value:
        counts = {key: len(self.found(Query(key))) for key in ("all", "changed", "failed", "same")}
        return {
            "sentences": self._verification._sentences(),
            "columns": [{"name": name, "differences": []} for name in ("Recorded", "Now")],
            "filters": [{"key": key, "count": count} for key, count in counts.items() if count],
        }

    def found(self, query: Query) -> list[int]:
        return [
            key
            for key, row in enumerate(self._rows)
            if query.filter in ("all", _OUTCOMES[row.same])
            and query.is_in(row.prompt, row.recorded, row.text)
        ]

    def line(self, key: int) -> Value:
        row = self._rows[key]
        recorded, now = clipped(row.recorded, _LONGEST), clipped(row.error or row.text, _LONGEST)
        runs = ([(recorded, False)], [(now, False)]) if row.error else changed_words(recorded, now)
        urls = [picture and picture._url for picture in row.pictures or (None, None)]
        notes = "", "random sampling" if row.random and row.same is False else ""
        cells = [
            [{"outcome": outcome, "cut": False, "runs": words, "note": note, "picture": url}]
            for outcome, words, note, url in zip(
                ("answered", _OUTCOMES[row.same]), runs, notes, urls, strict=True
            )
        ]
        return {"key": key, "prompt": clipped(row.prompt, 240), "expected": None, "cells": cells, "more": 0}

    def details(self, key: int) -> list[Value]:
        row = self._rows[key]
        return [
            _section(
                "Recorded", row, reply=row.recorded, facts=f"{row.source} · {row.preset_name} · {row.model}"
            ),
            _section(
                "Now",
                row,
                reply=row.text,
                error=row.error or "",
                facts=" · ".join([*row.differences, *row.notes]),
            ),
        ]

    def confusion(self, column: int, field: str | None) -> None:
        return None


def _section(name: str, row: Check, **parts: str) -> Value:
    shown = [[key, clipped(text, _LONGEST_OPENED)] for key, text in parts.items() if text]
    return {"name": name, "request": [["user", clipped(row.prompt, _LONGEST_OPENED)]], "parts": shown}
