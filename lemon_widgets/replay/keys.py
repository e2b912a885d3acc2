"""How a call is known again, and which recorded reply may answer it."""

from typing import Any, NamedTuple

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.replay.position import Position
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import Step
from lemon_widgets.storage.tree import Tree

# These leave the conversation as it is. Every other call moves it, or depends on where it stands.
_CHOICES = ("settings:", "tools:", "compare:", "batch:", "session:", "in force")

# The key of a step that records settings which no call of the run accounts for.
IN_FORCE = "in force"


def key_of(verb: str, *arguments: Any) -> str:
    """A call's name and a digest of its arguments. Session files hold these, so they must never change."""
    return f"{verb}:{fingerprint(arguments)[:10]}"


def chat_key(message: Any, schema: str | None, one_off_effect: str | None) -> str:
    return key_of("chat", message, schema, one_off_effect)


def is_choice(key: str) -> bool:
    return key.startswith(_CHOICES)


def makes_a_turn(key: str) -> bool:
    return key.startswith(("chat:", "again:"))


def is_call(step: Step) -> bool:
    """Whether the notebook's code made this step, in its cell's own turn."""
    return step.source is not None and not step.aside


class Wanted(NamedTuple):
    """What a turn must have been asked with, to be replayed."""

    message: Message
    schema: str | None
    position: Position

    def is_answered_by(self, node: Node, tree: Tree) -> bool:
        reply, settings = node.reply, self.position.settings
        if not (reply and settings and node.is_answered) or reply.moved:
            return False
        tools = reply.tools if reply.enabled is None else reply.enabled
        return (
            (reply.schema, tools, reply.edits) == (self.schema, self.position.tools, self.position.edits)
            and node.messages[0] == self.message
            and allows(settings, tree.settings[reply.settings])
        )

    def find(self, tree: Tree) -> Node | None:
        """The latest turn that was asked exactly this, exactly here."""
        children = reversed(tree.nodes[self.position.head].children)
        return next((node for node in children if self.is_answered_by(node, tree)), None)


def allows(wanted: Settings, recorded: Settings) -> bool:
    """Where no model has been settled yet, any will do."""
    return wanted.effect == recorded.effect and (not wanted.model or same_model(wanted.model, recorded.model))
