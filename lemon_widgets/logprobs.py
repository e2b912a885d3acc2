"""How likely each token of a reply was, and the display of that."""

import math
from collections.abc import Iterable
from html import escape
from itertools import accumulate
from typing import Any, NamedTuple

from lemon_widgets.jsontext import mended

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


class _Fragment(str):
    """A token that is a part of a character, and so has bytes that its text cannot hold."""

    data: bytes


def bytes_of(token: str) -> bytes:
    return token.data if isinstance(token, _Fragment) else token.encode(errors="replace")


def _pair(entry: dict[str, Any]) -> tuple[str, float]:
    logprob = _IMPOSSIBLE if entry.get("logprob") is None else float(entry["logprob"])
    text = mended("" + (entry.get("token") or ""))
    if (data := bytes(list(entry.get("bytes") or ()))) and data != text.encode():
        text = _Fragment(text)
        text.data = data
    return text, round(logprob, 5) if math.isfinite(logprob) else _IMPOSSIBLE


def of_answer(tokens: list[Token], answer: str, *, follows_reasoning: bool) -> list[Token]:
    """The tokens of a reply's answer, without those that a server has only made up a probability for."""
    if follows_reasoning:
        spelt = [bytes_of(token.token) for token in tokens]
        if (start := b"".join(spelt).rfind(bytes_of(answer.strip()))) >= 0:
            tokens = [t for t, end in zip(tokens, accumulate(map(len, spelt)), strict=True) if end > start]
        elif not (tokens and answer.startswith(tokens[0].token)):
            return []
    # Under speculative decoding, llama-server gives a drafted token 0 and no alternatives.
    has_alternatives = any(token.top_logprobs for token in tokens)
    return [token for token in tokens if token.top_logprobs or token.logprob or not has_alternatives]


def shaded(text: str, tokens: Iterable[Token]) -> str:
    """A text as HTML on one line, which is also safe inside Markdown. The less likely a token, the more colour.

    Text for which the server gave no token has no colour.
    """
    parts, end = [], 0
    for token in tokens:
        if token.token and (start := text.find(token.token, end)) >= 0:
            parts += [_inert(text[end:start]), _span(token)]
            end = start + len(token.token)
    return (
        '<div class="lw-logprobs tex2jax_ignore mathjax_ignore" style="white-space:pre-wrap;line-height:1.7">'
        f"{''.join(parts)}{_inert(text[end:])}</div>"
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
