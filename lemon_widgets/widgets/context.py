"""What will be sent, and the summary."""

import json
from typing import Any

from lemon_widgets.messages import Message
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.session.snapshot import ContextState, Snapshot
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.view import Value


class ContextPart(Part):
    def wants(self) -> dict[str, Any]:
        return {"message": ""}

    def draw(self, now: Snapshot) -> dict[str, Any]:
        context = _context(now)
        summarised, is_ready = context.summarised, context.summarised > now.conversation.summarised
        whole = now.conversation.length - summarised
        facts = [
            f"The first {_turns(summarised)} sent as a summary." if summarised else "",
            f"The {'last ' if summarised else ''}{_turns(whole)} sent word for word." if whole else "",
            "Nothing has been said yet." if not now.conversation.length else "",
            "Part of the summary is extracts, which were made without the model."
            if context.has_extracts
            else "",
            "That summary is new, and stands below. You can correct it after the next message."
            if is_ready
            else "",
            "The window is nearly full, so older turns will be summarised first."
            if context.must_shrink
            else "",
        ]
        value = {
            "meter": meter(now),
            "about": " ".join(filter(None, facts)),
            "summary": context.summary if (summarised or context.summary) and not is_ready else None,
            "conversation": now.conversation.first or "",
            "canCompact": now.conversation.length > now.conversation.summarised,
            "canUndo": context.can_undo,
            "worksAhead": context.works_ahead,
            # The browser fetches the request again whenever this value changes.
            "stamp": [now.conversation.head, preset_digest(now.preset)],
        }
        return {"context": value}

    @action(waits=False)
    def preview(self, text: str) -> Value:
        context = _context(self._session.snapshot(message=text))
        prompt = context.prompt
        tools = [{"role": "tools", "text": json.dumps(list(prompt.tools))}] if prompt.tools else []
        messages = [
            {"role": message.role, "text": _text(message, context.summary)} for message in prompt.messages
        ]
        return {"messages": tools + messages, "tokens": prompt.tokens}

    @action(waits=False)
    def work_ahead(self, on: bool) -> None:
        self._session.work_ahead = on

    @action(waits=True)
    def compact(self) -> None:
        self._session.compact()

    @action(waits=True)
    def undo_compaction(self) -> None:
        self._session.undo_compaction()

    @action(waits=True)
    def correct_summary(self, text: str) -> None:
        self._session.correct_summary(text)


def meter(now: Snapshot) -> Value:
    """The next request before a message is added. The header and the tab both show this one."""
    context = _context(now)
    return {"parts": context.prompt.parts, "reserve": context.reserve, "window": now.window}


def _context(now: Snapshot) -> ContextState:
    assert now.context, "the snapshot was taken with a message"
    return now.context


def _turns(count: int) -> str:
    return "turn is" if count == 1 else f"{count:,} turns are"


def _text(message: Message, summary: str) -> str:
    text = message.text
    if summary and message.role == "system" and text.endswith(summary):
        text = f"{text.removesuffix(summary)}(the summary above)"
    calls = [f"{call.name}({call.arguments})" for call in message.calls]
    attached = [part.sent or f"[{part.name}: {part.about}]" for part in message.attachments]
    return "\n".join(filter(None, [text, *attached, *calls])) or (
        "(your next message)" if message.role == "user" else ""
    )
