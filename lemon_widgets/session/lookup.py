"""Finding a turn of the conversation by its number, and what was asked in it."""

import itertools

from lemon_widgets.context.render import rounds, sendable
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Message
from lemon_widgets.storage.nodes import Node


def turn_at(head: Node, index: int) -> Node:
    """The turn with this index in the history that ends at `head`. As in a list, -1 is the last."""
    count = head.number
    if not count:
        raise LemonError("The conversation has no turn yet.")
    if not isinstance(index, int) or not -count <= index < count:
        raise LemonError(
            f"The conversation's turns are 0 to {count - 1}, or -1 for the last, not {index!r:.40}."
        )
    while head.number > index % count + 1:
        head = head.parent
    return head


def question_of(turn: Node) -> Message:
    """All that the user said in a turn, as one message with its images and audio."""
    said = list(itertools.takewhile(lambda message: message.role == "user", turn.messages))
    if not said:
        raise LemonError("That turn has no message of yours to ask again.")
    return sendable(list(rounds(said)), finished=False)[0]
