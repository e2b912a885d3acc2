"""JSON as the files and the wire carry it, and short digests of JSON values."""

import dataclasses
import hashlib
import json
from typing import Any

from pydantic_core import from_json


def encode(value: Any, **options: Any) -> bytes:
    """Readable UTF-8 JSON. Half a surrogate pair, which UTF-8 cannot hold, becomes a JSON escape."""
    return json.dumps(value, ensure_ascii=False, **options).encode("utf-8", "backslashreplace")


def decode(data: str | bytes) -> Any:
    """Parse JSON where speed matters. pydantic's parser is faster, and shares keys between calls."""
    try:
        return from_json(data)
    except (ValueError, TypeError):  # it refuses half a surrogate pair, and its messages are less clear
        return json.loads(data.decode() if isinstance(data, bytes) else data)


def decode_mended(data: bytes) -> Any:
    """`decode`, with every text mended. A stream's pieces must not be, since a pair may lie across two."""
    try:
        return from_json(data)
    except ValueError:
        return json.loads(mended(json.dumps(json.loads(data.decode()), ensure_ascii=False)))


def mended(text: str) -> str:
    """The text with U+FFFD for half a surrogate pair, which cannot be printed or sent. Text is mended where it enters."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def fingerprint(value: Any, *, ordered: bool = False) -> str:
    """A short digest of a JSON value. The order of keys counts only with `ordered`."""
    return hashlib.sha256(encode(value, sort_keys=not ordered, default=dataclasses.asdict)).hexdigest()[:16]
