"""Turns as the values that js/turn.ts draws."""

from typing import Any

from lemon_widgets.context.render import rounds
from lemon_widgets.history.tree import Node
from lemon_widgets.messages import Message, text_of
from lemon_widgets.session.core import Core
from lemon_widgets.session.reply import caption, reasoning_of

_LONGEST_FOLD = 20_000  # characters


def blocks(messages: list[Message]) -> list[dict[str, str]]:
    shown = []
    for message, pairs in rounds(messages):
        if reasoning := reasoning_of(message):
            shown.append({"kind": "fold", "title": "Reasoning", "text": reasoning})
        if text := text_of(message):
            shown.append({"kind": message["role"], "text": text})
        for call, result in pairs:
            more = f"\n… {len(result) - _LONGEST_FOLD:,} more characters" * (len(result) > _LONGEST_FOLD)
            text = f"{call['function'].get('arguments', '')}\n→ {result[:_LONGEST_FOLD]}{more}"
            shown.append({"kind": "fold", "title": f"Called {call['function']['name']}", "text": text})
    return shown


def turn_value(core: Core, node: Node) -> dict[str, Any]:
    siblings = node.parent.children
    index = siblings.index(node)
    return {
        "id": node.id,
        "depth": node.depth,
        "blocks": blocks(node.messages),
        "caption": " · ".join(["↻ replayed"] * (node.id in core.replayed) + caption(node, core.journal.tree)),
        "position": [index + 1, len(siblings)],
        "previous": siblings[index - 1].id if index else None,
        "next": siblings[index + 1].id if index + 1 < len(siblings) else None,
    }
