"""Messages as OpenAI-style dicts: the form of `get_history`, `set_history`, the file and the wire."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended
from lemon_widgets.messages import (
    Attachment,
    AttachmentKind,
    Audio,
    Foreign,
    Image,
    Media,
    Message,
    Part,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)

MessageDict = dict[str, Any]

_ROLES = ("user", "assistant", "tool")
_ATTACHMENT_FIELDS = dict.fromkeys(
    ["name", "kind", "digest", "about", "blob", "mime", "sent", "part"], str
) | {"tokens": int}


def from_dict(data: MessageDict) -> Message:
    """The message for a dict in which `fault_in` finds nothing."""
    role, content = data["role"], data.get("content")
    parts: list[Part] = list(map(_part, content)) if isinstance(content, list) else [Text(content or "")]
    if role == "tool":
        given, call_id = Message(role, tuple(parts)), data.get("tool_call_id")
        return Message(
            role, (ToolResult(None if call_id is None else str(call_id), given.text), *given.media)
        )
    if role == "assistant":
        if reasoning := data.get("reasoning_content"):
            parts.insert(0, Reasoning(str(reasoning)))
        parts += map(_call, data.get("tool_calls") or ())
    return Message(role, tuple(parts))


def _part(data: dict[str, Any]) -> Text | Media:
    match data:
        case {"text": text}:
            return Text(str(text))
        case {"image_url": {"url": str(url)} as image}:
            return Image(url, image.get("detail"))
        case {"input_audio": {"data": str(sound), "format": str(kind)}}:
            return Audio(sound, kind)
        case {"type": "attachment", "attachment": dict(fields)} if _is_attachment(fields):
            return Attachment(
                **{name: fields[name] for name in _ATTACHMENT_FIELDS}, table=str(fields.get("table", ""))
            )
    return Foreign(json.dumps(data))


def _is_attachment(fields: dict[str, Any]) -> bool:
    has_all = all(type(fields.get(name)) is kind for name, kind in _ATTACHMENT_FIELDS.items())
    return has_all and fields["kind"] in get_args(AttachmentKind) and 0 <= fields["tokens"] < 10**9


def _call(data: dict[str, Any]) -> ToolCall:
    arguments = data["function"].get("arguments") or ""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return ToolCall(str(data.get("id") or ""), data["function"]["name"], text)


def to_dict(message: Message) -> MessageDict:
    role, parts = message
    # A long history is converted for every request, and nearly all of it is plain text.
    if len(parts) == 1 and type(first := parts[0]) is Text:
        return {"role": role, "content": first.text}
    if results := message.only(ToolResult):
        content = (
            list(map(_part_dict, [Text(message.text), *message.media])) if message.media else message.text
        )
        return {"role": role, "tool_call_id": results[0].call_id, "content": content}
    data: MessageDict = {"role": role, "content": message.text}
    if message.media:
        data["content"] = [_part_dict(part) for part in parts if isinstance(part, Text | Media)]
    if message.reasoning:
        data["reasoning_content"] = message.reasoning
    if calls := message.calls:
        data["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in calls
        ]
    return data


def _part_dict(part: Text | Media) -> Any:
    match part:
        case Text(text):
            return {"type": "text", "text": text}
        case Image(url, detail):
            return {"type": "image_url", "image_url": {"url": url} | ({"detail": detail} if detail else {})}
        case Audio(sound, kind):
            return {"type": "input_audio", "input_audio": {"data": sound, "format": kind}}
        case Attachment():
            return {
                "type": "attachment",
                "attachment": {name: getattr(part, name) for name in _ATTACHMENT_FIELDS}
                | ({"table": part.table} if part.table else {}),
            }
        case Foreign(text):
            return json.loads(text)


def fault_in(message: Any) -> str | None:
    """Why `message` is not a valid message of a history, or None if it is."""
    if not isinstance(message, dict):
        return "is not a dict with a role and content"
    if message.get("role") not in _ROLES:
        return f"has the role {message.get('role')!r:.40}, not one of {', '.join(_ROLES)}"
    content = message.get("content")
    if not (isinstance(content, str) or content is None or _all_dicts(content)):
        return "has content that is neither text nor a list of parts"
    calls = message.get("tool_calls")
    if calls and not (_all_dicts(calls) and all(map(_names_a_function, calls))):
        return "has a tool call without a function name"
    return None


def _all_dicts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, dict) for item in value)


def _names_a_function(call: dict[str, Any]) -> bool:
    return isinstance(call.get("function"), dict) and isinstance(call["function"].get("name"), str)


def checked_copy(messages: Iterable[Any] | None) -> tuple[list[MessageDict], int]:
    """A deep copy of a caller's messages without the system messages, and how many of those there were."""
    if messages and (isinstance(messages, str | Mapping) or not isinstance(messages, Iterable)):
        raise LemonError('A history is a list of messages, such as [{"role": "user", "content": "Hi"}].')
    try:
        copies = json.loads(mended(json.dumps(list(messages or ()), allow_nan=False, ensure_ascii=False)))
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


def split_turns(messages: list[MessageDict]) -> list[list[MessageDict]]:
    """Group messages into turns: what the user said, and all that answered it."""
    turns: list[list[MessageDict]] = []
    for message in messages:
        if not turns or (message["role"] == "user" and turns[-1][-1]["role"] != "user"):
            turns.append([])
        turns[-1].append(message)
    return turns
