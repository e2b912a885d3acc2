"""One reply of a model, assembled from the pieces of a stream."""

import json
import time
import uuid
from typing import Any

from lemon_widgets.messages import Usage

_OPEN, _CLOSE = "<think>", "</think>"


class Completion:
    """Pieces are only appended here, so a chunk costs little; readers join them when they redraw."""

    def __init__(self) -> None:
        self.content: list[str] = []
        self.thoughts: list[str] = []
        self.calls: list[dict[str, Any]] = []
        self.finish_reason: str | None = None
        self.usage = Usage()
        self.tokens_per_second: float | None = None
        self.started = time.perf_counter()
        self.first_token: float | None = None
        self._by_index: dict[Any, dict[str, Any]] = {}

    def add(self, content: Any, thought: Any) -> None:
        if content:
            self.content.append("" + content)  # raises for anything but text
        if thought:
            self.thoughts.append("" + thought)
        if self.first_token is None and (content or thought):
            self.first_token = time.perf_counter()

    def add_call(self, delta: dict[str, Any]) -> None:
        """Join a piece of a tool call to its call. Servers repeat indexes, and omit indexes and ids."""
        function = delta.get("function") or {}
        name, arguments = "" + (function.get("name") or ""), function.get("arguments") or ""
        call = self._continued(delta, name)
        if call is None:
            # Nine letters and digits: Mistral's template accepts no other id.
            call_id = str(delta.get("id") or uuid.uuid4().hex[:9])
            call = {"id": call_id, "type": "function", "function": {"name": "", "arguments": ""}}
            self.calls.append(call)
        self._by_index[delta.get("index")] = call
        if name != call["function"]["name"]:
            call["function"]["name"] += name
        call["function"]["arguments"] += (
            arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        )
        self.first_token = self.first_token or time.perf_counter()

    def _continued(self, delta: dict[str, Any], name: str) -> dict[str, Any] | None:
        index, call_id = delta.get("index"), delta.get("id")
        call = self.calls[-1] if index is None and self.calls else self._by_index.get(index)
        if call_id:
            if index is not None and call is None:
                return None
            return next((c for c in [call, *self.calls] if c and c["id"] == call_id), None)
        if call is None:
            return self.calls[-1] if self.calls and not name else None
        arguments = call["function"]["arguments"].rstrip()
        begins_another = name and call["function"]["name"] and (arguments.endswith("}") or index is None)
        return None if begins_another else call

    def parts(self) -> tuple[str, str]:
        """The answer so far and the reasoning so far, also where the model wrote `<think>` itself."""
        text, reasoning = "".join(self.content), "".join(self.thoughts)
        opening = text.lstrip()
        if opening.startswith(_OPEN):
            thought, _, answer = opening.removeprefix(_OPEN).partition(_CLOSE)
            return answer.lstrip(), reasoning + thought.strip()
        if opening and _OPEN.startswith(opening) and self.finish_reason is None:
            return "", reasoning
        return text, reasoning

    def speed(self) -> float | None:
        """Tokens per second as the server timed them, else as they arrived up to now."""
        if self.tokens_per_second or self.first_token is None:
            return self.tokens_per_second
        tokens = self.usage.completion_tokens or len(self.content) + len(self.thoughts)
        return (tokens - 1) / (time.perf_counter() - self.first_token) if tokens > 1 else None
