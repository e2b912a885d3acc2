"""Parsed Markdown as HTML, for Jupyter to colour and to set the formulas in."""

import re
from html import escape

import pygments
from markdown_it.token import Token
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

from lemon_widgets.markdown.parser import Parser, formula_of, language_of


def render(text: str) -> str:
    return str(_PARSER.render(text))


def _text(token: Token) -> str:
    # In an element of its own, a sign cannot open a formula for MathJax.
    return re.sub(r"[$\\]", r"<span>\g<0></span>", escape(token.content, quote=False))


def _code(token: Token) -> str:
    try:
        lexer = get_lexer_by_name(language_of(token))
    except ClassNotFound:
        return f"<pre><code>{escape(token.content)}</code></pre>"
    return str(pygments.highlight(token.content, lexer, HtmlFormatter()))


_PARSER = Parser()
_PARSER.add_render_rule("text", lambda _, tokens, index, *__: _text(tokens[index]))
_PARSER.add_render_rule("fence", lambda _, tokens, index, *__: _code(tokens[index]))
_PARSER.add_render_rule("formula", lambda _, tokens, index, *__: escape(formula_of(tokens[index])))
