"""Making other people's text safe for Markdown renderers, which run HTML and fetch images.

A model's reply is parsed as the chat panel parses it, and is then written out again in a form that
renderers cannot read in two ways.
"""

from lemon_widgets.markdown.escaping import fenced, folded, plain, prose

__all__ = ["as_html", "fenced", "folded", "inert", "plain", "prose"]


def inert(text: str, *, for_file: bool = False) -> str:
    """A model's Markdown with its HTML shown as text and its images turned into links.

    It is for a notebook's output. With `for_file`, it is for a file that is also read as text.
    """
    from lemon_widgets.markdown.parser import parse  # markdown-it is slow to import
    from lemon_widgets.markdown.writer import MarkdownWriter

    return MarkdownWriter(for_file).write(parse(text))


def as_html(text: str) -> str:
    """What `inert` gives, as HTML for a notebook's output."""
    from lemon_widgets.markdown.page import render

    return render(text)
