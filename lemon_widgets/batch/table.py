"""A comparison as plain HTML, which a saved notebook keeps."""

from collections import defaultdict
from html import escape
from statistics import fmean

from lemon_widgets.batch.row import Row
from lemon_widgets.markdown import as_html
from lemon_widgets.presets.diff import show

_CELL = "text-align:left;vertical-align:top;min-width:11em;padding:.5em .7em;line-height:1.4"
_QUIET = "opacity:.8;font-size:.92em;font-weight:normal"
_RULE = "border-top:1px solid var(--jp-border-color2,#ddd)"


def columns(rows: list[Row]) -> list[list[Row]]:
    """The rows by model and preset."""
    grouped: dict[object, list[Row]] = defaultdict(list)
    for row in rows:
        grouped[row.model, row.preset].append(row)
    return list(grouped.values())


def headings(grouped: list[list[Row]]) -> list[list[str]]:
    """For each column, just the fields in which the columns differ."""
    values = [{"model": rows[0].model} | rows[0].settings for rows in grouped]
    keys = [
        key
        for key in dict.fromkeys(k for v in values for k in v)
        if len({repr(v.get(key)) for v in values}) > 1
    ]
    return [[f"{key}: {show(key, value.get(key))}" for key in keys] for value in values]


def side_by_side(rows: list[Row]) -> str:
    grouped = columns(rows)
    heads = [_head(column[0], fields) for column, fields in zip(grouped, headings(grouped), strict=True)]
    lines = [
        _chart(
            "tokens/s", [[row.tokens_per_second for row in column] for column in grouped], "--jp-brand-color1"
        )
    ]
    lines.append(_chart("score", [[row.score for row in column] for column in grouped], "--jp-accent-color1"))
    for prompt in dict.fromkeys(row.prompt for row in rows):
        cells = ["".join(_reply(row) for row in column if row.prompt == prompt) for column in grouped]
        lines.append(
            f'<tr><th scope="rowgroup" colspan="{len(cells)}" style="{_CELL};{_RULE}">{_text(prompt)}</th></tr>'
        )
        lines.append(_line(cells))
    # While the kernel lives, widgets/comparison.py puts a button into each of these places.
    lines.append(_line(['<div class="lw-use"></div>'] * len(grouped)))
    return (
        '<div class="lw-comparison" style="overflow-x:auto" tabindex="0" '
        'role="region" aria-label="Comparison"><table style="width:100%;margin:0;table-layout:auto">'
        f"<thead><tr>{''.join(heads)}</tr></thead><tbody>{''.join(lines)}</tbody></table></div>"
    )


def _text(text: str) -> str:
    # A dollar sign in an element of its own cannot open MathJax's maths.
    safe = escape(text).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
    return f'<span style="white-space:pre-wrap;overflow-wrap:anywhere">{safe}</span>'


def _head(row: Row, fields: list[str]) -> str:
    # A sweep's name only repeats its fields.
    name = [] if fields and row.preset.id.endswith("]") else [_text(row.preset.name)]
    lines = name + [f'<span style="{_QUIET if name else ""}">{_text(field[:120])}</span>' for field in fields]
    return f'<th scope="col" style="{_CELL}">{"<br>".join(lines)}</th>'


def _line(cells: list[str]) -> str:
    width = f"width:{100 // len(cells)}%"
    return "<tr>" + "".join(f'<td style="{_CELL};{width}">{cell}</td>' for cell in cells) + "</tr>"


def _chart(label: str, samples: list[list[float | None]], colour: str) -> str:
    known = [[value for value in column if value is not None] for column in samples]
    means = [fmean(column) if column else None for column in known]
    if not any(known):
        return ""
    low, high = min(0, *(mean or 0 for mean in means)), max(mean or 0 for mean in means)
    bar = f"height:6px;border-radius:3px;min-width:2px;background:var({colour},#1976d2)"
    return _line(
        [
            f'{label} {mean:,.4g}<div style="{bar};width:{100 * (mean - low) / (high - low or 1):.0f}%"></div>'
            if mean is not None
            else f"no {label}"
            for mean in means
        ]
    )


def _reply(row: Row) -> str:
    facts = [
        row.first_token_seconds is not None and f"first token {row.first_token_seconds:.2f} s",
        row.load_seconds and f"load {row.load_seconds:.1f} s",
        row.score is not None and f"score {row.score:,.4g}",
        row.finish_reason == "length" and "cut off",
        row.replayed and "↻ replayed",
    ]
    error = f"<div><b>Error:</b> {_text(row.error)}</div>" if row.error else ""
    footer = " · ".join(fact for fact in facts if isinstance(fact, str))
    return f'<div>{as_html(row.text)}</div>{error}<div style="{_QUIET};margin:.3em 0 .6em">{footer}</div>'
