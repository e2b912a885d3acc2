"""A comparison's replies side by side, as plain HTML that needs no kernel and no script."""

from collections import defaultdict
from html import escape
from statistics import fmean
from typing import NamedTuple

from lemon_widgets.evaluation.markup import CELL, QUIET, RULE, clipped, region, text
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.verdict import columns, names_of
from lemon_widgets.markdown import as_html
from lemon_widgets.presets.diff import show

PAGE = 10
# A notebook keeps its outputs, so only about this much of each list is put in. `Comparison.page` gives the rest.
_BYTES_OF_PAGES = 50_000
_LONGEST_REPLY, _LONGEST_PROMPT, _MOST_REPEATS = 4000, 1000, 5
_TABLE = "width:100%;margin:0;table-layout:fixed"


class Case(NamedTuple):
    """One prompt, with its rows in each column."""

    first: Row
    cells: list[list[Row]]

    @property
    def is_disputed(self) -> bool:
        """Whether the columns differ: in their scores, or where there are none, in their words."""
        return len({tuple(sorted(map(_outcome, cell))) for cell in self.cells}) > 1


def _outcome(row: Row) -> str:
    if row.error:
        return "failed"
    has_score = any(score is not None for score in row.scores.values())
    return repr(row.scores) if has_score else repr(row.text.strip().casefold())


class SideBySide:
    def __init__(self, rows: list[Row]) -> None:
        self._columns = columns(rows)
        self._names = names_of(self._columns)
        cells: dict[int, list[list[Row]]] = defaultdict(lambda: [[] for _ in self._columns])
        for index, column in enumerate(self._columns):
            for row in column:
                cells[row.case][index].append(row)
        self.cases = [Case(next(filter(None, cells[case]))[0], cells[case]) for case in sorted(cells)]

    def whole(self, opening: str = "") -> str:
        """The first pages. Each is a fold, which opens with no kernel, and the disputed prompts have their own."""
        disputed = [case for case in self.cases if case.is_disputed]
        has_filter = 0 < len(disputed) < len(self.cases)
        if len(self.cases) <= PAGE and not has_filter:
            return self.page(self.cases, opening)
        lists = (
            [self._pages("Where they disagree", disputed, ", disagree=True", is_open=True)]
            if has_filter
            else []
        )
        lists.append(self._pages("All prompts", self.cases, "", is_open=not has_filter))
        return region("Comparison", opening + self._table("") + "".join(lists))

    def page(self, cases: list[Case], opening: str = "") -> str:
        return region("Comparison", opening + self._table("".join(map(_case, cases))))

    def _table(self, body: str) -> str:
        heads = "".join(map(_head, self._columns, _headings(self._columns)))
        speeds = _line([_speed(column) for column in self._columns])
        return f'<table style="{self._style}"><thead><tr>{heads}</tr></thead><tbody>{speeds}{body}</tbody></table>'

    @property
    def _style(self) -> str:
        return f"{_TABLE};min-width:{11 * len(self._columns)}em"

    def _pages(self, title: str, cases: list[Case], option: str, *, is_open: bool) -> str:
        names, folds = (
            _line([f'<span style="{QUIET}">{text(name, 120)}</span>' for name in self._names]),
            list[str](),
        )
        for start in range(0, len(cases), PAGE):
            if sum(map(len, folds)) > _BYTES_OF_PAGES:
                rest = f"{len(cases) - start:,} more. For the next: <code>.page({start // PAGE + 1}{option})</code>"
                folds.append(f'<div style="{QUIET};padding:.4em 0">{rest}</div>')
                break
            page = cases[start : start + PAGE]
            table = f'<table style="{self._style}"><tbody>{names}{"".join(map(_case, page))}</tbody></table>'
            span = f"Page {start // PAGE + 1}: {start + 1:,} to {start + len(page):,}"
            folds.append(_fold(span, table, is_open=not start) if len(cases) > PAGE else table)
        return _fold(f"<b>{title} ({len(cases):,})</b>", "".join(folds), is_open=is_open)


def _fold(title: str, html: str, *, is_open: bool) -> str:
    return f'<details{" open" if is_open else ""}><summary style="cursor:pointer;padding:.3em 0">{title}</summary>{html}</details>'


def _headings(grouped: list[list[Row]]) -> list[list[str]]:
    """For each column, just the fields in which the columns differ."""
    values = [{"model": rows[0].model} | rows[0].settings for rows in grouped]
    keys = [
        key
        for key in dict.fromkeys(k for v in values for k in v)
        if len({repr(v.get(key)) for v in values}) > 1
    ]
    return [[f"{key}: {show(key, value.get(key))}" for key in keys] for value in values]


def _head(column: list[Row], fields: list[str]) -> str:
    # A sweep's name only repeats its fields.
    name = [] if fields and column[0].preset.id.endswith("]") else [text(column[0].preset.name)]
    lines = name + [f'<span style="{QUIET if name else ""}">{text(field[:120])}</span>' for field in fields]
    return f'<th scope="col" style="{CELL}">{"<br>".join(lines)}</th>'


def _speed(column: list[Row]) -> str:
    """The column's speed, and the place where the widget under the table puts its button."""
    speeds = [row.tokens_per_second for row in column if row.tokens_per_second]
    speed = f"{fmean(speeds):,.1f} tokens/s" if speeds else ""
    return f'<div class="lw-use"></div><div style="{QUIET}">{speed}</div>'


def _line(cells: list[str]) -> str:
    return "<tr>" + "".join(f'<td style="{CELL}">{cell}</td>' for cell in cells) + "</tr>"


def _case(case: Case) -> str:
    prompt, expected = text(case.first.prompt, _LONGEST_PROMPT), case.first.expected
    prompt += (
        ""
        if expected is None
        else f'<div style="{QUIET}">expected: {text(str(expected), _LONGEST_PROMPT)}</div>'
    )
    head = f'<tr><th scope="rowgroup" colspan="{len(case.cells)}" style="{CELL};{RULE}">{prompt}</th></tr>'
    return head + _line(list(map(_cell, case.cells)))


def _cell(rows: list[Row]) -> str:
    more = len(rows) - _MOST_REPEATS
    return "".join(map(_reply, rows[:_MOST_REPEATS])) + (
        f'<div style="{QUIET}">{more:,} more replies</div>' if more > 0 else ""
    )


def _reply(row: Row) -> str:
    facts = [
        *(f"{text(name)} {score:,.4g}" for name, score in row.scores.items() if score is not None),
        "" if row.confidence is None else f"confidence {row.confidence:.2f}",
        "" if row.first_token_seconds is None else f"first token {row.first_token_seconds:.2f} s",
        f"load {row.load_seconds:.1f} s" if row.load_seconds else "",
        "cut off" if row.finish_reason == "length" else "",
        "↻ replayed" if row.replayed else "",
        "waiting" if not row.finish_reason and not row.error else "",
    ]
    body = (
        as_html(clipped(row.text, _LONGEST_REPLY)) if row.parsed is None else text(row._said, _LONGEST_REPLY)
    )
    if row.image:
        body = f'<img src="{row.image._url}" alt="{escape(row.prompt[:200])}" style="width:100%;max-width:512px">'
        facts.insert(0, f"{row.seconds:,.1f} s")
    error = f"<div><b>Error:</b> {text(row.error)}</div>" if row.error else ""
    footer = f'<div style="{QUIET};margin:.3em 0 .6em">{" · ".join(filter(None, facts))}</div>'
    return f'<div style="overflow-wrap:anywhere">{body}</div>{error}{footer}'
