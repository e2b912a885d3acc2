"""A result as plain HTML, which needs no kernel, no script and no trust. A saved notebook shows this.

Styles are inline, since an untrusted notebook loses all others.
"""

from collections.abc import Iterable, Sequence
from html import escape

from lemon_widgets.conversion import pluralized
from lemon_widgets.evaluation.report import Report, Value, clipped, own_parts
from lemon_widgets.markdown import as_html

LONGEST_REPLY = 600
MARKS = {"right": "✓ ", "wrong": "✗ ", "failed": "⚠ ", "waiting": "…"}

_CELL = "text-align:left;vertical-align:top;padding:.5em .7em;line-height:1.4"
_RULE = "border-top:1px solid var(--jp-border-color2,#ddd)"
_CHANGES = (("del", "rgba(230,60,60,0.25)"), ("ins", "rgba(40,170,80,0.25)"))


def report_html(report: Report) -> str:
    figures, (keys, rest) = report.figures, report.saved_lines()
    verdict, *others = [*figures["sentences"], *figures.get("fieldScores", ())] or [""]
    blocks = [paragraph(verdict, bold=True) if verdict else "", *map(paragraph, others)]
    blocks += [_options(figures["options"])] if figures.get("options") else []
    for key in ("changes", "timings"):
        blocks += [table_of_texts(line["cells"] for line in figures[key])] if figures.get(key) else []
    if keys:
        names, heads = [head["name"] for head in figures["columns"]], list(map(_head, figures["columns"]))
        blocks.append(lines_table(names, [report.line(key, LONGEST_REPLY) for key in keys], heads))
    blocks += [paragraph(rest) if rest else "", _trials(figures) if "trials" in figures else ""]
    return region(report.title, "\n".join(filter(None, blocks)))


def lines_table(names: Sequence[str], lines: Iterable[Value], heads: Sequence[str] = ()) -> str:
    """Prompts with a reply under each name. `heads` is the HTML that stands under the names."""
    rows = [["", *heads]] if any(heads) else []
    for line in lines:
        expected = "" if line["expected"] is None else _quiet(f"expected: {line['expected']}")
        more = _quiet(f"{line['more']:,} more") if line["more"] else ""
        cells = (
            "".join(_reply(reply, line["prompt"], place) for reply in cell) + more
            for place, cell in enumerate(line["cells"])
        )
        rows.append([text(line["prompt"]) + expected, *cells])
    style = f"width:100%;table-layout:fixed;min-width:{9 * (len(names) + 1)}em"
    return _table([text(clipped(name, 120)) for name in ["Prompt", *own_parts(names, 120)]], rows, style)


def table_of_texts(lines: Iterable[Iterable[str]]) -> str:
    """The first line has the headings."""
    heads, *rows = [[text(clipped(cell, 400)) for cell in line] for line in lines] or [[]]
    return _table(heads, rows)


def shares_table(shares: Iterable[Value]) -> str:
    """Labels, each with a bar for its share, and a thinner one for its interval."""

    def bars(each: Value) -> str:
        spread = f"margin:2px 0 0 {each['low']:.1%};width:{each['high'] - each['low']:.1%}"
        return (
            f'<div style="width:18em"><div style="height:10px;width:{each["share"]:.1%};background-color:#3b7dd8"></div>'
            f'<div style="height:2px;{spread};background-color:#888"></div></div>'
        )

    rows = ([text(each["label"]), each["text"], each["interval"], bars(each)] for each in shares)
    return _table(["Label", "Share", "95% interval", "As a bar"], rows)


def text(words: str) -> str:
    """Anyone's words as HTML that shows just them."""
    # A dollar sign in an element of its own cannot open MathJax's maths.
    safe = escape(words).replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
    return f'<span style="white-space:pre-wrap;overflow-wrap:break-word">{safe}</span>'


def paragraph(words: str, *, bold: bool = False) -> str:
    return f'<p style="font-weight:{"bold" if bold else "normal"};margin:.3em 0">{text(words)}</p>'


def region(name: str, html: str) -> str:
    return (
        f'<div class="lw-{name.lower()}" style="overflow-x:auto" tabindex="0" role="region" aria-label="{name}">'
        f"{html}</div>"
    )


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]], style: str = "") -> str:
    names = "".join(f'<th scope="col" style="{_CELL}">{head}</th>' for head in heads)
    body = "".join(
        "<tr>" + "".join(f'<td style="{_CELL};{_RULE}">{cell}</td>' for cell in row) + "</tr>" for row in rows
    )
    return (
        f'<table style="margin:.5em 0;{style}"><thead><tr>{names}</tr></thead><tbody>{body}</tbody></table>'
    )


def _quiet(words: str) -> str:
    return f'<div style="opacity:.8;font-size:.92em;font-weight:normal">{text(words)}</div>'


def _head(head: Value) -> str:
    score, seconds = head.get("score"), head.get("seconds")
    interval = f" ({score['interval']})" if score and score["interval"] else ""
    facts = [
        *([] if seconds is None else [f"{seconds:,.2f} s a reply"]),
        *head.get("facts", ()),
        *head["differences"],
    ]
    return (f"<div><b>{score['text']}</b>{interval}</div>" if score else "") + "".join(map(_quiet, facts))


def _reply(reply: Value, prompt: str, column: int) -> str:
    if reply["picture"]:
        return f'<img src="{reply["picture"]}" alt="{escape(prompt)}" style="width:100%;max-width:512px">'
    tag, colour = _CHANGES[bool(column)]
    runs = (
        f'<{tag} style="background-color:{colour}">{text(words)}</{tag}>' if differs else text(words)
        for words, differs in reply["runs"]
    )
    said = as_html(reply["markdown"]) if reply.get("markdown") else "".join(runs)
    note = " · ".join(filter(None, [reply["note"], "cut off" if reply["cut"] else ""]))
    return f"<div>{MARKS.get(reply['outcome'], '')}{said}</div>" + (_quiet(note) if note else "")


def _options(options: list[Value]) -> str:
    lines = (
        [
            each["words"] + (" (chosen)" if each["chosen"] else ""),
            each["score"]["text"],
            each["asked"],
            each["seconds"],
            each["whole"],
        ]
        for each in options
    )
    return table_of_texts(
        [["Who answers", "Held-out score", "Rows asked", "Seconds a row", "100,000 rows"], *lines]
    )


def _trials(figures: Value) -> str:
    title = f"The search: {pluralized(len(figures['trials']), 'trial')}, and {pluralized(figures['requests'], 'request')} in all"
    lines = (
        [
            trial["words"],
            trial["prompt"],
            f"{trial['rows']:,}",
            trial["score"],
            "chosen" if trial["chosen"] else "",
        ]
        for trial in figures["trials"]
    )
    table = table_of_texts([["Preset", "Prompt", "Rows", "Score", "Note"], *lines])
    return f'<details><summary style="cursor:pointer">{title}</summary>{table}</details>'
