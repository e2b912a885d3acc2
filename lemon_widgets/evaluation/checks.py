"""`Verification`, the result of `verify`, and how it is displayed."""

import functools
from dataclasses import dataclass

from lemon_widgets.evaluation.report import Query, Value, clipped, own_parts
from lemon_widgets.evaluation.result import Result
from lemon_widgets.evaluation.row import Row
from lemon_widgets.media.results import Picture, data_url
from lemon_widgets.presets.diff import Runs, changed_words

_MOST_SHOWN = 10
_AROUND = 80
_LONGEST_OPENED = 20_000
_OUTCOMES = {True: "same", False: "changed", None: "failed"}


@dataclass(frozen=True, kw_only=True)
class Check:
    """One recorded request, asked again. `same` is None if that failed.

    `random` says that its sampling was random, so that chance can explain a change. `differences` are those of the
    provenance, and `notes` say how the request differed from the recorded one.
    """

    source: str
    prompt: str
    model: str
    preset_name: str
    recorded: str
    text: str
    same: bool | None
    random: bool
    differences: tuple[str, ...]
    notes: tuple[str, ...]
    error: str | None
    # The recorded picture and the new one.
    pictures: tuple[Picture | None, Picture | None] | None = None


class Verification(Result):
    """What `Session.verify` returns. It is true if something was asked again, and all of it came back the same."""

    def __init__(self, rows: list[Check], unasked: int) -> None:
        """`unasked` counts the sounds, transcripts and pictures that cannot be asked for again."""
        self.rows, self._report = rows, _CheckReport(rows, unasked)

    def __bool__(self) -> bool:
        return bool(self.rows) and all(row.same for row in self.rows)

    def __repr__(self) -> str:
        lines = [f"{row.prompt!r:.60}: {_change(row)}" for row in self.rows if not row.same]
        return "\n".join([*self._report.figures["sentences"], *lines[:_MOST_SHOWN]])


class _CheckReport:
    """The `Report` of a verification: what was recorded beside what the model gives now, the changed ones first."""

    title = "Verification"
    heads: tuple[Row, ...] = ()

    def __init__(self, rows: list[Check], unasked: int) -> None:
        self._rows, self._unasked = sorted(rows, key=lambda row: (row.same is True, row.random)), unasked
        self.page_size = 6 if any(row.pictures for row in rows) else 20

    @functools.cached_property
    def figures(self) -> Value:
        columns: list[Value] = [{"name": name, "differences": []} for name in ("Recorded", "Now")]
        return {"sentences": self._sentences(), "columns": columns}

    def _sentences(self) -> list[str]:
        rows, changed = self._rows, [row for row in self._rows if row.same is False]
        failed, by_chance = sum(row.same is None for row in rows), sum(row.random for row in changed)
        differences = dict.fromkeys(difference for row in rows for difference in row.differences)
        counts = f"Asked again: {len(rows):,}. Same: {len(rows) - len(changed) - failed:,}. Changed: {len(changed):,}."
        sentences = [
            counts + (f" Failed: {failed:,}." if failed else "") if rows else "There is nothing to verify.",
            f"The provenance differs: {'; '.join(differences)}." if differences else "",
            f"Sampling was random for {by_chance:,} of the changed, so chance alone can explain those. "
            "To rule that out, record with temperature=0 or a seed."
            if by_chance
            else "",
            f"Speech, transcripts and pictures without a recorded prompt cannot be asked for again: {self._unasked:,}."
            if self._unasked
            else "",
        ]
        return [sentence for sentence in sentences if sentence]

    def saved_lines(self) -> tuple[list[int], str]:
        keys = [key for key, row in enumerate(self._rows) if not row.same]
        more = len(keys) - _MOST_SHOWN
        return keys[:_MOST_SHOWN], f"{more:,} more are in .rows." if more > 0 else ""

    def filters(self) -> list[Value]:
        counts = {key: len(self.found(Query(key))) for key in ("all", "changed", "failed", "same")}
        return [{"key": key, "count": count} for key, count in counts.items() if count]

    def found(self, query: Query) -> list[int]:
        return [
            key
            for key, row in enumerate(self._rows)
            if query.filter in ("all", _OUTCOMES[row.same])
            and query.is_in(row.prompt, row.recorded, row.text)
        ]

    def line(self, key: int, longest: int) -> Value:
        row, longest = self._rows[key], max(longest, 600)
        whole = (
            ([(row.recorded, False)], [(row.error, False)])
            if row.error
            else changed_words(row.recorded, row.text)
        )
        runs = [_around_changes(side, longest) for side in whole]
        has_more = runs != list(whole)
        urls = [picture and data_url(picture) for picture in row.pictures or (None, None)]
        notes = "", "random sampling" if row.random and row.same is False else ""
        cells = [
            [
                {
                    "outcome": outcome,
                    "cut": False,
                    "hasMore": has_more,
                    "runs": words,
                    "note": note,
                    "picture": url,
                }
            ]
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


def _around_changes(runs: Runs, longest: int) -> Runs:
    """A long reply with little of what has stayed the same, so that its first changes show."""
    if sum(len(words) for words, _ in runs) <= longest:
        return runs
    kept: Runs = []
    for words, differs in runs:
        if not differs and len(runs) > 1 and len(words) > 2 * _AROUND:
            kept.append((f"{words[:_AROUND]} … {words[-_AROUND:]}", False))
        else:
            kept.append((clipped(words, longest), differs))
        if sum(len(words) for words, _ in kept) > longest:
            return kept if len(kept) == len(runs) else [*kept, (" …", False)]
    return kept


def _change(row: Check) -> str:
    recorded, now = own_parts([row.recorded, row.text], 80)
    return row.error or ("another picture" if row.pictures else f"{recorded!r:.80} → {now!r:.80}")


def _section(name: str, row: Check, **parts: str) -> Value:
    shown = [[key, clipped(text, _LONGEST_OPENED)] for key, text in parts.items() if text]
    return {"name": name, "request": [["user", clipped(row.prompt, _LONGEST_OPENED)]], "parts": shown}
