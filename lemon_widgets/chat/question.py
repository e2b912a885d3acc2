"""A message to the conversation, with the options that are for it alone."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

from lemon_widgets.calls.options import Options
from lemon_widgets.calls.state import State
from lemon_widgets.context.render import rounds, sendable
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Message
from lemon_widgets.replay.position import Position
from lemon_widgets.storage import records
from lemon_widgets.storage.keys import chat_key
from lemon_widgets.storage.nodes import Node


class Question(NamedTuple):
    message: Message
    options: Options = Options()
    # The turn that this one edits, or retries.
    instead_of: Node | None = None
    is_retry: bool = False
    # It is told each piece of the reply's text.
    listener: Callable[[str], None] | None = None
    # Its turn is only a branch, as for Try both, and the conversation stays where it is.
    is_aside: bool = False
    # A turn whose tool results answer the same calls in this one.
    results_from: Node | None = None

    @property
    def key(self) -> str:
        structure = self.options.structure
        return chat_key(self.message.identity, structure.digest if structure else None, self.options.digest)

    @property
    def click(self) -> records.Click:
        return "retry" if self.is_retry else "say"

    def place(self, position: Position) -> Position:
        """Where it is asked, for a session that stands at `position`."""
        turn = self.instead_of
        return position.at(turn.parent.id, turn.reply.edits if turn.reply else ()) if turn else position


def edits_at(state: State, place: Position) -> tuple[str, ...]:
    """The changes to the summary that a message is sent with at `place`, with corrections from other branches."""
    return state.history(place).edits if state.journal.tree.corrected else place.edits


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
