"""Every branch of a session's tree, as a conversation that can be listed and opened."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import NamedTuple

from lemon_widgets.errors import NotFound
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import HistoryRecord
from lemon_widgets.storage.tree import Tree

_TITLE = 60  # characters


@dataclass(frozen=True, kw_only=True)
class Conversation:
    """One branch of a session's history, as `Session.list_conversations` lists it.

    `id` stays the same as it grows. `title` is the name that it was given, or else the start of its first
    message. `turns` is their number, and `time` is when the last one was made, or None if the file does not say.
    """

    id: str
    title: str
    turns: int
    time: datetime | None


def conversations(tree: Tree, hidden: Set[str | None] = frozenset()) -> list[Conversation]:
    """Every branch that is not `hidden`, the latest first. A retry or an edit begins another."""
    order = {key: index for index, key in enumerate(tree.nodes)}
    firsts = [node for node in tree.nodes.values() if _begins_one(node) and node.id not in hidden]
    ends = sorted(((first, _end_of(first, hidden)) for first in firsts), key=lambda pair: -order[pair[1].id])
    return [_described(tree, first, end) for first, end in ends]


def last_turn(tree: Tree, conversation: str) -> Node:
    first = tree.nodes.get(conversation) if isinstance(conversation, str) else None
    if not (first and first.is_turn):
        raise NotFound(f"There is no conversation {conversation!r:.60}. list_conversations() gives the ids.")
    return _end_of(first)


def where_left(tree: Tree, conversation: str, here: Node) -> Node:
    """The turn at which a branch was left for another conversation, or else the branch's end."""
    end = last_turn(tree, conversation)
    left = None if here.start is end.start else _last_stops(tree).get(end.start)
    return left if left and left.is_turn and conversation_id(left) == conversation else end


def _last_stops(tree: Tree) -> dict[Node, Node]:
    """The turn that the session was last at in each conversation, by the conversation's start."""
    return {(node := tree.nodes[step.head]).start: node for step in tree.steps.values()}


class Branched(NamedTuple):
    """A conversation as it would open, and its branches, each titled with the first message that differs."""

    shown: Conversation
    is_open: bool
    branches: tuple[Conversation, ...]


def branched(tree: Tree, here: Node, search: str) -> list[Branched]:
    """The conversations whose title and messages have all the words of `search`, the latest first."""
    groups: dict[Node, list[Conversation]] = defaultdict(list)
    for branch in conversations(tree):
        groups[tree.nodes[branch.id].start].append(branch)
    stops, found = _last_stops(tree) | {here.start: here}, []
    for start, branches in groups.items():
        if not _holds(tree, start, search.casefold().split()):
            continue
        stop = stops.get(start)
        head = stop if stop and stop.is_turn else last_turn(tree, branches[0].id)
        shown = _described(tree, tree.nodes[conversation_id(head)], head)
        parted = tuple(replace(branch, title=_start_of(tree.nodes[branch.id])) for branch in branches)
        found.append(Branched(shown, head is here, () if branches == [shown] else parted))
    return found


def _holds(tree: Tree, start: Node, words: list[str]) -> bool:
    if not words:
        return True
    said = (message.text for node in start.descendants() for message in node.read_messages())
    text = "\n".join(
        [*(tree.titles.get(node.id, "") for node in (start, *start.next_turns)), *said]
    ).casefold()
    return all(word in text for word in words)


def last_visited(tree: Tree, node: Node, run: Sequence[str | None]) -> Node:
    """The turn at or after `node` that the user was last at: among the ids in `run`, or else ever."""
    below = {turn.id: turn for turn in node.descendants()}
    if here := next((below[head] for head in reversed(run) if head in below), None):
        return here
    visited = next((below[step.head] for step in reversed(tree.steps.values()) if step.head in below), node)
    while following := visited.next_turns:
        visited = following[-1]
    return visited


def conversation_id(node: Node) -> str | None:
    """The id of the oldest conversation that a turn is part of."""
    while node.is_turn and not _begins_one(node):
        node = node.parent
    return node.id if node.is_turn else None


def title_of(tree: Tree, opening: Node) -> str:
    return tree.titles.get(title_key(tree, opening)) or _start_of(opening)


def title_key(tree: Tree, node: Node) -> str | None:
    """What a conversation's title is filed under: its start, or the first turn of one that was loaded beside another."""
    while node.number > 1:
        node = node.parent
    return node.id if node.id in tree.titles else node.start.id


def _start_of(turn: Node) -> str:
    message = turn.messages[0]
    words = " ".join(message.text[: 4 * _TITLE].split())
    words = words or ", ".join(part.name for part in message.attachments) or "(no text)"
    return words if len(words) <= _TITLE else f"{words[: _TITLE - 1]}…"


def _begins_one(node: Node) -> bool:
    return node.is_turn and (node.number == 1 or node.parent.next_turns[0] is not node)


def _end_of(node: Node, hidden: Set[str | None] = frozenset()) -> Node:
    while (following := node.next_turns) and following[0].id not in hidden:
        node = following[0]
    return node


def _described(tree: Tree, first: Node, end: Node) -> Conversation:
    opening = first
    while opening.number > 1:
        opening = opening.parent
    return Conversation(
        id=first.id or "", title=title_of(tree, opening), turns=end.number, time=_time_of(end)
    )


def _time_of(node: Node) -> datetime | None:
    start = node.start.record
    written = node.reply.time if node.reply else start.time if isinstance(start, HistoryRecord) else None
    with contextlib.suppress(ValueError, OverflowError):
        return datetime.fromisoformat(written or "").astimezone(UTC)
    return None
