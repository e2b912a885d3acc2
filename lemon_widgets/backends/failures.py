"""Turning a server's error, in whichever shape and words it comes, into one of the library's exceptions."""

import re
from collections.abc import Iterator
from typing import Any

from lemon_widgets.errors import Overflow, ServerError, ToolsRefused
from lemon_widgets.jsontext import decode, encode, mended

_WORDED = ("error", "errors", "message", "msg", "detail")
_CODED = ("code", "type")

# Every server has its own sentence for an overflow, but each names the prompt's size and an excess.
_SIZE = re.compile(
    r"\b(context|ctx|prompt|input|messages|conversation|seq(uence)? len(gth)?|(model|max(imum)?) length)s?\b|"
    r"\b(many|of|total) tokens|\btoken (count|limit)|contextwindow"
)
_EXCESS = re.compile(
    r"exceed|overflow|too (long|large|big|many)|(longer|larger|greater) than|(is|was) full|reached|"
    r"(not|n't) fit|reduce the|length of only|max(imum)? (context|model|prompt) (length|size|window)|"
    r"\d\)?( tokens)? >|must (be <=|have less than)"
)
# These use the same words for limits that a shorter prompt does not cure.
_OTHER_LIMIT = re.compile(r"rate.?limit|quota|per (min|day)|deadline|timed? ?out|out of memory|allocate")
_WINDOW = re.compile(
    r"(?:\bn_ctx|max_seq_len|tokens allowed|maximum prompt length is|"
    r"(?:context|model) (?:length|size|window)(?: is| of only| of)?)[\\\"':=( ]{1,4}(\d{2,9})\b|"
    r"\b(\d{2,9}) maximum"
)
_PROMPT = re.compile(
    r"(?:n_prompt_tokens|n_keep|request has|request(?= \()|resulted in|too long)[\\\"':=( ]{1,4}(\d{1,9})\b"
)
# llama-server says this when its slots together fill their one cache. For one prompt it gives counts.
_SHARED = "context size has been exceeded"
_NO_TOOLS = re.compile(r"does not support tools|enable-auto-tool-choice|tools param requires", re.IGNORECASE)


def is_failure(body: dict[str, Any]) -> bool:
    """Whether an object that holds no piece of a reply has the words of an error instead."""
    return any(body.get(key) for key in _WORDED)


def error_in(text: str, status: int | None = None) -> ServerError:
    """The error for a failure's text, which may be JSON."""
    try:
        body = decode(text)
    except (ValueError, RecursionError):
        return server_error(text.strip()[:300], status)
    if isinstance(body, dict) and body.get("choices"):
        return ServerError("The server answered without streaming. Turn streaming on in the server.")
    return server_error(body, status)


def server_error(body: Any, status: int | None = None) -> ServerError:
    """The error for a failure's body. Overflow is known by the body alone: it comes as 200, 400 or 500."""
    said = ": ".join(dict.fromkeys(_texts(body, _WORDED))) or str(body)
    text, whole = mended(f"The server said: {said:.600}"), encode(body).decode()
    # The rest of the body is not searched for words, because it may repeat the user's message.
    words = " ".join([said, *_texts(body, _WORDED + _CODED)]).lower().replace("_", " ")
    if status != 429 and _SIZE.search(words) and _EXCESS.search(words) and not _OTHER_LIMIT.search(words):
        window, tokens = _number(_WINDOW, whole), _number(_PROMPT, whole)
        return Overflow(text, window=window, prompt_tokens=tokens, is_shared=_SHARED in words and not tokens)
    return (ToolsRefused if _NO_TOOLS.search(whole) else ServerError)(text, status=status)


def _texts(value: Any, keys: tuple[str, ...]) -> Iterator[str]:
    """The texts under these keys at any depth, since a proxy wraps the error of the server behind it."""
    if isinstance(value, dict):
        for key, inner in value.items():
            if key in keys or isinstance(inner, dict):
                yield from _texts(inner, keys)
    elif isinstance(value, list):
        for item in value:
            yield from _texts(item, keys)
    elif isinstance(value, str) and value.strip():
        yield value.strip()


def _number(pattern: re.Pattern[str], text: str) -> int | None:
    found = pattern.search(text)
    return int(found[found.lastindex or 0]) if found else None
