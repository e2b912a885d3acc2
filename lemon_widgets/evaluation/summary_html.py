"""A result as plain HTML, which needs no kernel, no script and no trust. A saved notebook shows this."""

from collections import Counter
from collections.abc import Iterable, Sequence
from html import escape

from lemon_widgets.evaluation.markup import CELL, QUIET, RULE, text
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.sheet import Outcome, Sheet
from lemon_widgets.evaluation.verdict import Standing
from lemon_widgets.markdown import as_html

PAGE = 10
_LONGEST_REPLY, _LONGEST_PROMPT, _MOST_REPEATS = 600, 300, 3
_MARKS: dict[Outcome, str] = {"right": "✓ ", "wrong": "✗ ", "failed": "⚠ ", "waiting": "…", "answered": ""}


def figures(sheet: Sheet, standings: Sequence[Standing]) -> list[str]:
    """What stands under each column's name. `standings` are in the order of the columns."""
    cells = []
    for standing, differences in zip(standings, sheet.differences, strict=True):
        shown, seconds = standing.shown, standing.median("seconds")
        interval = "" if standing.low is None else f" ({shown(standing.low)} to {shown(standing.high)})"
        score = "" if standing.mean is None else f"<div><b>{shown(standing.mean)}</b>{interval}</div>"
        facts = [
            *([] if seconds is None else [f"{seconds:,.2f} s a reply"]),
            *standing.rows[0]._model_facts,
            *differences,
        ]
        cells.append(score + "".join(f'<div style="{QUIET}">{text(_cut(fact, 80))}</div>' for fact in facts))
    return cells


def counts(sheet: Sheet) -> list[str]:
    """The replies so far of each column."""
    cells = []
    for column in sheet.columns:
        found = Counter(map(sheet.outcome, column))
        parts = [
            f"{_MARKS[name]}{found[name]:,} {name}" for name in _MARKS if found[name] and name != "waiting"
        ]
        cells.append(" · ".join(parts) or "waiting")
    return cells


def table(sheet: Sheet, cases: Iterable[int], heads: Sequence[str] = ()) -> str:
    names = "".join(
        f'<th scope="col" style="{CELL}">{text(name, 120)}</th>' for name in ["Prompt", *sheet.names]
    )
    body = _row(["", *heads]) if any(heads) else ""
    body += "".join(
        _row([_prompt(line.first), *(_cell(sheet, cell) for cell in line.cells)])
        for line in map(sheet.line, cases)
    )
    style = f"width:100%;margin:.4em 0;table-layout:fixed;min-width:{9 * (len(sheet.names) + 1)}em"
    return f'<table style="{style}"><thead><tr>{names}</tr></thead><tbody>{body}</tbody></table>'


def _row(cells: list[str]) -> str:
    return "<tr>" + "".join(f'<td style="{CELL};{RULE}">{cell}</td>' for cell in cells) + "</tr>"


def _cut(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[:most]}…"


def _prompt(row: Row) -> str:
    expected = "" if row.expected is None else text(_cut(f"expected: {row.expected}", _LONGEST_PROMPT))
    return text(_cut(row.prompt, _LONGEST_PROMPT)) + (expected and f'<div style="{QUIET}">{expected}</div>')


def _cell(sheet: Sheet, rows: list[Row]) -> str:
    more = len(rows) - _MOST_REPEATS
    replies = "".join(_reply(sheet, row) for row in rows[:_MOST_REPEATS])
    return replies + (f'<div style="{QUIET}">{more:,} more replies</div>' if more > 0 else "")


def _reply(sheet: Sheet, row: Row) -> str:
    if row.image:
        return f'<img src="{row.image._url}" alt="{escape(row.prompt[:200])}" style="width:100%;max-width:512px">'
    outcome = sheet.outcome(row)
    notes = [
        f"score {row.score:,.4g}" if outcome == "answered" and row.score is not None else "",
        "cut off" if row.finish_reason == "length" else "",
        row.error if row.error and outcome != "failed" else "",
    ]
    words = _cut(row.error or "" if outcome == "failed" else row._said, _LONGEST_REPLY)
    said = as_html(words) if row._is_prose else text(words)
    note = " · ".join(filter(None, notes))
    return f"<div>{_MARKS[outcome]}{said}</div>" + (note and f'<div style="{QUIET}">{text(note, 300)}</div>')
