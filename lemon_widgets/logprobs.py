"""How likely each token of a reply was, and the display of that."""

import math
from collections.abc import Iterable
from html import escape
from typing import Any, NamedTuple

# The sampling options that ask for them. Every kind of server takes these two names.
OPTIONS: dict[str, Any] = {"logprobs": True, "top_logprobs": 5}

_IMPOSSIBLE = -9999.0  # JSON has no minus infinity


class Token(NamedTuple):
    """A token with its natural log probability, and the likeliest tokens at its place."""

    token: str
    logprob: float
    top_logprobs: tuple[tuple[str, float], ...] = ()

    @property
    def probability(self) -> float:
        return math.exp(min(self.logprob, 0))


def tokens_in(entries: Iterable[dict[str, Any]]) -> tuple[Token, ...]:
    """The tokens of a chunk. Ollama and the OpenAI API give them the same form."""
    return tuple(
        Token(*_pair(entry), tuple(map(_pair, entry.get("top_logprobs") or ()))) for entry in entries
    )


def _pair(entry: dict[str, Any]) -> tuple[str, float]:
    logprob = _IMPOSSIBLE if entry.get("logprob") is None else float(entry["logprob"])
    return "" + (entry.get("token") or ""), round(logprob, 5) if math.isfinite(logprob) else _IMPOSSIBLE


def shaded(tokens: Iterable[Token]) -> str:
    """The tokens as HTML on one line, which is also safe inside Markdown. The less likely, the more colour."""
    return (
        '<div class="lw-logprobs tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;line-height:1.7">'
        f"{''.join(map(_span, tokens))}</div>"
    )


def _span(token: Token) -> str:
    others = (
        f"{Token(*pair).probability:.1%}  {pair[0]!r}"
        for pair in token.top_logprobs
        if pair[0] != token.token
    )
    title = "\n".join([f"{token.probability:.1%}  {token.token!r} (chosen)", *others])
    shade = f"background-color:rgba(255,140,0,{0.55 * (1 - token.probability):.2f})"
    return f'<span style="{shade}" title="{_inert(title)}">{_inert(token.token)}</span>'


def _inert(text: str) -> str:
    # A blank line would end the HTML block, and Jupyter takes formulas out before it parses Markdown.
    return escape(text).translate({ord(sign): f"&#{ord(sign)};" for sign in "\r\n$\\`"})
