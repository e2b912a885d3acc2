"""The keys under which a session file records calls: a verb, and a digest of the arguments."""

from typing import Any

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.storage.records import Step

# These leave the conversation as it is. Every other call changes it, or depends on its last turn.
_CHOICES = ("settings:", "tools:", "compare:", "batch:", "title:", "session:", "in force")

# The key of a step that records a change of state which no call or click has made.
IN_FORCE = "in force"


def key_of(verb: str, *arguments: Any) -> str:
    """A call's name and a digest of its arguments. Session files hold these, so they must never change."""
    return f"{verb}:{fingerprint(arguments)[:10]}"


def chat_key(message: Any, schema: str | None, one_off_digest: str | None) -> str:
    return key_of("chat", message, schema, one_off_digest)


def is_choice(key: str) -> bool:
    """Whether the call leaves the conversation as it is, as a change of preset or tools does."""
    return key.startswith(_CHOICES)


def makes_a_turn(key: str) -> bool:
    return key.startswith(("chat:", "again:"))


def is_call(step: Step) -> bool:
    """Whether code made this step, and not a click or a cell that was run out of order."""
    return step.source is not None and not step.aside


def is_move(step: Step) -> bool:
    """Whether a click made this step, and changed the conversation with it."""
    return step.click not in (None, "preset", "choose")
