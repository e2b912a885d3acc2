"""A model's Markdown, as a real renderer reads it once it has been made inert."""

import re

import mistune
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lemon_widgets.markdown import inert, plain

render = mistune.create_markdown(escape=False, plugins=["table"])
PIECES = [
    *"`\n\\|![]()> ",
    "```",
    "~~~",
    "\n\n",
    "    ",
    "- ",
    "<img src=x>",
    "![a](http://h/i)",
    "![a][r]",
    "[r]: http://h/i",
    "[a](javascript:x)",
]


@settings(derandomize=True, database=None, deadline=None, max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=14).map("".join))
def test_nothing_is_fetched_or_run(text):
    assert not re.search(r'<img|href="(?!http)', render(inert(text)))
    assert not re.search(r"<(?!/?p>|/?[uo]l>|/?li>|hr)", render(plain(text)))


@pytest.mark.parametrize(
    ("text", "html"),
    [
        (
            "**a** `b<c>` [d](https://e)",
            '<strong>a</strong> <code>b&lt;c&gt;</code> <a href="https://e">d</a>',
        ),
        (
            "1. Run:\n   ```py\n   if a < b:\n       c\n   ```",
            '<code class="language-py">if a &lt; b:\n    c\n</code>',
        ),
    ],
)
def test_ordinary_markdown_survives(text, html):
    assert html in render(inert(text)).replace("&#60;", "&lt;").replace("&#62;", "&gt;").replace(
        "&amp;#60;", "&lt;"
    ).replace("&amp;#62;", "&gt;")
