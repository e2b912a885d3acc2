"""OpenAI-style chat messages as plain dicts, and the JSON that carries them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from lemon_widgets.errors import LemonError

Message = dict[str, Any]

_ROLES = ("user", "assistant", "tool")


@dataclass(frozen=True)
class Usage:
    """Token counts as the server reported them; zero where it did not."""

    prompt_tokens: int = 0
    completion_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.prompt_tokens + self.completion_tokens


def encode(value: Any, **options: Any) -> bytes:
    """Readable UTF-8 JSON. Half a surrogate pair, which UTF-8 cannot hold, becomes a JSON escape."""
    return json.dumps(value, ensure_ascii=False, **options).encode("utf-8", "backslashreplace")


def decode(data: str | bytes) -> Any:
    """Parse JSON where speed matters. pydantic's parser is faster, and shares keys between calls."""
    try:
        return from_json(data)
    except (ValueError, TypeError):  # it refuses half a surrogate pair, and its messages are less clear
        return json.loads(data.decode() if isinstance(data, bytes) else data)


def fingerprint(value: Any) -> str:
    """A short digest of a JSON value that ignores key order."""
    return hashlib.sha256(encode(value, sort_keys=True)).hexdigest()[:16]


def text_of(message: Message) -> str:
    content = message.get("content")
    if isinstance(content, list):
        return "\n".join(str(part["text"]) for part in content if "text" in part)
    return content or ""


def calls_of(message: Message) -> list[dict[str, Any]]:
    return message.get("tool_calls") or []


def parse_arguments(arguments: Any) -> dict[str, Any] | None:
    """A tool call's arguments as an object, or None where they are anything else."""
    try:
        value = json.loads(arguments.strip() or "{}") if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def fault_in(message: Any) -> str | None:
    """What keeps `message` from being a history message, if anything."""
    if not isinstance(message, dict):
        return "is not a dict with a role and content"
    if message.get("role") not in _ROLES:
        return f"has the role {message.get('role')!r:.40}, not one of {', '.join(_ROLES)}"
    content = message.get("content")
    if not (content is None or isinstance(content, str) or _all_dicts(content)):
        return "has content that is neither text nor a list of parts"
    calls = message.get("tool_calls")
    if calls and not (_all_dicts(calls) and all(map(_names_a_function, calls))):
        return "has a tool call without a function name"
    return None


def _all_dicts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _names_a_function(call: dict[str, Any]) -> bool:
    return isinstance(call.get("function"), dict) and isinstance(call["function"].get("name"), str)


def checked_copy(messages: Iterable[Any] | None) -> tuple[list[Message], int]:
    """A deep copy of a caller's messages without the system messages, and how many of those there were."""
    if messages and (isinstance(messages, str | Mapping) or not isinstance(messages, Iterable)):
        raise LemonError('A history is a list of messages, such as [{"role": "user", "content": "Hi"}].')
    try:
        copies = json.loads(json.dumps(list(messages or ()), allow_nan=False))
    except (TypeError, ValueError, RecursionError) as error:
        raise LemonError(f"A history holds only JSON values: {error}") from None
    kept = []
    for index, message in enumerate(copies):
        if isinstance(message, dict) and message.get("role") in ("system", "developer"):
            continue
        if fault := fault_in(message):
            raise LemonError(f"The message at index {index} {fault}.")
        kept.append(message)
    return kept, len(copies) - len(kept)


def split_turns(messages: list[Message]) -> list[list[Message]]:
    """Group messages into turns: what the user said, and all that answered it."""
    turns: list[list[Message]] = []
    for message in messages:
        if not turns or (message["role"] == "user" and turns[-1][-1]["role"] != "user"):
            turns.append([])
        turns[-1].append(message)
    return turns
