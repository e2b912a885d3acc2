"""How a step names its call."""

from typing import Any

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.storage.records import Step

# These leave the conversation as it is. Every other call moves it, or depends on where it stands.
_CHOICES = ("settings:", "tools:", "compare:", "batch:", "title:", "session:", "in force")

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
