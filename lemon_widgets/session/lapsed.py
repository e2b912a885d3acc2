"""A click that has lapsed, with all that it takes to make it again."""

from typing import NamedTuple

from lemon_widgets.messages import Message
from lemon_widgets.replay.clicks import Click
from lemon_widgets.replay.position import Choice
from lemon_widgets.storage import records
from lemon_widgets.storage.conversations import conversation_id
from lemon_widgets.storage.tree import Tree


class Lapsed(NamedTuple):
    key: str
    words: str
    kind: records.Click | None
    choice: Choice
    message: Message | None
    # The conversation that it led to, or None for an empty one.
    conversation: str | None
    # The summary that the user wrote.
    summary: str | None

    @classmethod
    def of(cls, click: Click, tree: Tree) -> "Lapsed":
        step = click.latest
        node, edit = tree.nodes[step.head], tree.by_id.get(step.edits[-1]) if step.edits else None
        notes = (
            [tree.summaries[key] for key in edit.summaries]
            if isinstance(edit, records.CompactionRecord)
            else []
        )
        return cls(
            step.call,
            click.words(tree),
            step.click,
            click.choice(tree),
            node.messages[0] if click.is_message else None,
            conversation_id(node) if step.click == "open" and node.is_turn else None,
            next((note.text for note in notes if note.by == "user"), None),
        )
