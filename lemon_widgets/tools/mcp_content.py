"""An MCP tool's result, as text and attachments for a model."""

import base64
import contextlib
import json
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.messages import AUDIO_TYPES, Attachment
from lemon_widgets.tools.results import ToolOutput

_SUFFIXES = {mime: suffix for suffix, mime in AUDIO_TYPES.items()} | {
    "audio/x-wav": "wav",
    "application/pdf": "pdf",
}
_NOTHING = "(The tool returned no content.)"


def result_from(tool: str, blocks: list[dict[str, Any]], structured: Any) -> ToolOutput:
    """The output for a result's content `blocks`, in the protocol's own JSON form, and its `structured` content."""
    texts, found = list[str](), list[Attachment]()
    for block in blocks:
        found += (parts := _attachments(f"result of {tool}" + (f" {len(found) + 1}" if found else ""), block))
        texts += filter(None, [" ".join(part.mark for part in parts) or _block_text(block)])
    if not _is_in_texts(structured, texts):
        texts.append(json.dumps(structured, ensure_ascii=False))
    return ToolOutput("\n".join(texts) or _NOTHING, tuple(found))


def _attachments(name: str, block: dict[str, Any]) -> list[Attachment]:
    """An image, a sound or a PDF as attachments. There are none if it cannot be read."""
    holder = block.get("resource", block)
    kind, data = holder.get("mimeType") or "", holder.get("data") or holder.get("blob")
    # An image is known by its content, whichever of the images' suffixes it is given.
    if data and (suffix := "png" if kind.startswith("image/") else _SUFFIXES.get(kind)):
        from lemon_widgets.attachments.files import file_attachments

        with contextlib.suppress(LemonError, ValueError):
            return file_attachments(name, base64.b64decode(data), suffix)
    return []


def _block_text(block: dict[str, Any]) -> str:
    match block:
        case {"type": "text", "text": str(text)}:
            return text
        case {"type": "resource_link", "uri": uri}:
            about = (block.get(key) for key in ("name", "mimeType", "description"))
            return f"[Link to {uri}: {', '.join(filter(None, about))}]"
        case {"resource": {"uri": uri, "text": str(text)}}:
            return f"[{uri}]\n{text}"
        case {"resource": {"uri": uri, "blob": str(data)} as resource}:
            return f"[{uri}]\n{_data_text(data, resource.get('mimeType') or 'a file')}"
        case {"data": str(data), "mimeType": str(kind)}:
            return _data_text(data, kind)
    return json.dumps(block, ensure_ascii=False)


def _data_text(data: str, kind: str) -> str:
    """Base64 data as text, if it is UTF-8. Anything else is only named, since base64 would fill the window."""
    try:
        text = base64.b64decode(data).decode()
    except ValueError:
        text = "\0"
    if "\0" in text or kind.startswith(("image/", "audio/")):
        return f"[{kind}, {len(data.rstrip('=')) * 3 // 4:,} bytes, which cannot be shown as text]"
    return text


def _is_in_texts(structured: Any, texts: list[str]) -> bool:
    """Whether the texts hold the structured data already. Most servers send it both ways."""
    # The Python SDK wraps a plain value as {"result": value}, and sends a list as one text for each item.
    is_wrapped = isinstance(structured, dict) and structured.keys() == {"result"}
    value = structured["result"] if is_wrapped else structured
    read = list(map(_read, texts))
    told = [None, "", *texts, *read, *([texts, read] if texts else [])]
    return value in told or structured in read


def _read(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
