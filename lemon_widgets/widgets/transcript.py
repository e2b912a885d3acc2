"""Turns as the values that js/chat/ draws."""

from collections.abc import Iterable

from lemon_widgets.display.answer import AnswerPart, ShownAttachment
from lemon_widgets.messages import Attachment, Reasoning, Text
from lemon_widgets.session.snapshot import Snapshot, TurnState
from lemon_widgets.widgets.view import Value
from lemon_widgets.widgets.wording import for_panel


def turn_value(turn: TurnState) -> Value:
    return {
        "id": turn.id,
        "depth": turn.number,
        "question": turn.question,
        "parts": part_values(turn.parts),
        "attachments": attachment_values(turn.attachments),
        "caption": " · ".join(words for words in turn.caption if words != turn.ending),
        "ending": for_panel(turn.ending),
        "branch": [turn.branch, turn.branches],
    }


def attachment_values(attachments: Iterable[ShownAttachment]) -> list[Value]:
    """What they hold may be large, so the browser asks for that when it shows one."""
    return [
        {
            "key": key_of(item.attachment),
            "name": item.attachment.name,
            "about": item.about,
            "kind": "text" if item.attachment.is_text else item.attachment.kind,
            "generated": item.is_generated,
        }
        for item in attachments
    ]


def key_of(part: Attachment) -> str:
    return f"{part.blob}:{hash((part.name, part.sent)):x}"


def part_values(parts: Iterable[AnswerPart]) -> list[Value]:
    return [
        {"kind": "text" if isinstance(part, Text) else "reasoning", "text": part.text}
        if isinstance(part, Text | Reasoning)
        else {"kind": "call", **part._asdict(), "pictures": list(map(key_of, part.pictures))}
        for part in parts
    ]


def last_turn(now: Snapshot) -> TurnState | None:
    return now.conversation.turns[-1] if now.conversation.turns else None
