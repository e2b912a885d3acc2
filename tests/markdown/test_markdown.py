"""A model's Markdown, as a real renderer reads it once it has been made inert."""

import html
import json
import re
from pathlib import Path

import mistune
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemon_widgets.markdown import as_html, inert, plain

render = mistune.create_markdown(escape=False, plugins=["table", "strikethrough"])
CASES = json.loads((Path(__file__).parents[1] / "data" / "markdown.json").read_bytes())
PIECES = [
    *"`\n\\|![]()> $*#",
    *["```", "~~~", "\n\n", "    ", "- ", "1. ", "$$", "\\(", "\\)", "|a|\n|-|\n", "&lt;", "&#10;"],
    *["<img src=x>", "![a](http://h/i)", "![a][r]", "[r]: http://h/i", "[a](javascript:x)"],
]


@settings(derandomize=True, database=None, deadline=None, max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_nothing_is_fetched_or_run(text):
    for page in (render(inert(text)), render(inert(text, for_file=True)), as_html(text)):
        assert not re.search(r'<img|href="(?!http)', page)
    assert not re.search(r"<(?!/?p>|/?[uo]l[ >]|/?li>|/?span>|hr)", render(plain(text)))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "**a** `b<c>` [d](https://e)",
            '<strong>a</strong> <code>b<c></code> <a href="https://e">d</a>',
        ),
        (
            "1. Run:\n   ```py\n   if a < b:\n       c\n   ```\n2. Stop",
            '<code class="language-py">if a < b:\n    c\n</code></pre>\n<ol start="2">',
        ),
        ("See <https://e.org/a_b>.", '<a href="https://e.org/a_b">https://e.org/a_b</a>.'),
        ("Roses\nare red", "Roses<br />\nare red"),
        ("![a cat](https://e/c.png)", '<a href="https://e/c.png">image: a cat</a>'),
        ("> a\n> - b\n>   - c\n\nd", "<li>b<ul>\n<li>c</li>\n</ul>\n</li>\n</ul>\n</blockquote>\n<p>d</p>"),
        ("| a |\n|--:|\n| `x\\|y` |", '<td style="text-align:right"><code>x|y</code></td>'),
        ("1\\. no list, \\*no stress\\*", "<p>1. no list, *no stress*</p>"),
    ],
)
def test_ordinary_markdown_survives(text, expected):
    assert expected in html.unescape(html.unescape(render(inert(text))))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["text"])
def test_only_formulas_stand_between_bare_dollar_signs(case):
    outside_code = re.sub(r"(?s)```.*?```", "", inert(case["text"]))
    assert re.findall(r"\$+([^$]+)\$+", outside_code) == case["formulas"]
    outside_code = re.sub(r"(?s)<(pre|code)>.*?</\1>|<span>\$</span>", "", as_html(case["text"]))
    assert re.findall(r"\$+([^$]+)\$+", html.unescape(outside_code)) == case["formulas"]


def test_a_file_reads_as_it_was_written():
    text = (
        "## Rows\n\nUse `df[df.a < 3]` or df[df.a < 3], as row_count & 2 * 3 do in C:\\Users!\n\n"
        "- **One**, at https://e.org/~a_b\n- `echo $HOME`, if $a < b$\n\n| a | b |\n| --- | :-: |\n| 1 | 2 |"
    )
    assert inert(text, for_file=True) == text
