"""Turns as the values that js/turn.ts draws."""

from collections.abc import Sequence
from typing import Any

from lemon_widgets.context.render import rounds
from lemon_widgets.messages import Message
from lemon_widgets.session.snapshot import TurnState

_LONGEST_FOLD = 20_000  # characters


def blocks(messages: Sequence[Message]) -> list[dict[str, str]]:
    shown = []
    for message, pairs in rounds(messages):
        if reasoning := message.reasoning:
            shown.append({"kind": "fold", "title": "Reasoning", "text": reasoning})
        if text := message.text:
            shown.append({"kind": message.role, "text": text})
        for call, result in pairs:
            more = f"\n… {len(result) - _LONGEST_FOLD:,} more characters" * (len(result) > _LONGEST_FOLD)
            text = f"{call.arguments}\n→ {result[:_LONGEST_FOLD]}{more}"
            shown.append({"kind": "fold", "title": f"Called {call.name}", "text": text})
    return shown


def turn_value(turn: TurnState) -> dict[str, Any]:
    return {
        "id": turn.id,
        "depth": turn.number,
        "blocks": blocks(turn.messages),
        "caption": " · ".join(turn.caption),
        "position": [turn.branch, turn.branches],
        "previous": f"-{turn.id}" if turn.branch > 1 else None,
        "next": f"+{turn.id}" if turn.branch < turn.branches else None,
    }
