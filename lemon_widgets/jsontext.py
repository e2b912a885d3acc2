"""JSON as the files and the wire carry it, and short digests of JSON values."""

import hashlib
import json
from typing import Any

from pydantic_core import from_json


def encode(value: Any, **options: Any) -> bytes:
    """Readable UTF-8 JSON. Half a surrogate pair, which UTF-8 cannot hold, becomes a JSON escape."""
    text = json.dumps(value, ensure_ascii=False, **options)
    try:
        return text.encode()
    except UnicodeEncodeError:  # pairs are joined, so that a digest is the same after the text was read back
        return joined(text).encode("utf-8", "backslashreplace")


def decode(data: str | bytes) -> Any:
    """Parse JSON where speed matters. pydantic's parser is faster, and shares keys between calls."""
    try:
        return from_json(data)
    except (ValueError, TypeError):  # it refuses half a surrogate pair, and its messages are less clear
        return json.loads(data.decode() if isinstance(data, bytes) else data)


def joined(text: str) -> str:
    """The text with the two halves of each surrogate pair made one character, as reading JSON makes them."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


def mended(text: str) -> str:
    """`joined`, with U+FFFD for a half that is alone. Such a half cannot be printed or sent to a browser."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def fingerprint(value: Any) -> str:
    """A short digest of a JSON value that ignores key order."""
    return hashlib.sha256(encode(value, sort_keys=True)).hexdigest()[:16]
