"""One request of a batch, and what has come of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.generation.generate import Room
from lemon_widgets.generation.schema import Structure
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Attachment, Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of
from lemon_widgets.storage.answers import Answer

# A prompt is a message only where it has attachments, which few of a table's many rows do.
Asked = str | Message


@dataclass(slots=True, eq=False)
class Item:
    """The caller gives the request, and the runner fills in the rest."""

    asked: Asked
    preset: Preset
    structure: Structure | None = None
    # The model that was named for this request. Without one, the session's model answers.
    named: str = ""
    key: str = ""
    # The key that a migrated answer to it has, and that of one which may stand in for it.
    migrated_key: str = ""
    stand_in_key: str = ""
    # Makes the prompt, where that is more than the system prompt and one text.
    fit: Callable[[Target, Room], Awaitable[Prompt]] | None = None
    # A row of a table needs an answer. The reply to one question may be reasoning alone.
    may_be_blank: bool = False

    # The attachments as they were last fitted, and the tool calls that the model made.
    sent: tuple[Attachment, ...] = ()
    calls: tuple[str, ...] = ()
    model: str = ""
    answer: Answer | None = None
    parsed: Any = None
    error: LemonError | None = None
    replayed: bool = False
    stale: bool = False

    @property
    def prompt(self) -> str:
        return self.asked if isinstance(self.asked, str) else self.asked.text

    @property
    def message(self) -> Message:
        return Message("user", (Text(self.asked),)) if isinstance(self.asked, str) else self.asked

    @property
    def is_done(self) -> bool:
        return self.answer is not None or self.error is not None

    @property
    def is_good(self) -> bool:
        return self.answer is not None and self.error is None

    def forget(self) -> None:
        self.answer, self.parsed, self.error, self.replayed = None, None, None, False

    def check_not_blank(self, text: str, finish_reason: str | None) -> None:
        if not (text.strip() or self.may_be_blank):
            why = "the tokens ran out first" if finish_reason == "length" else "it stopped"
            fault = f"has reasoning and no answer: {why}. Raise max_tokens, or pass thinking=False"
            raise InvalidReply(f"The reply {fault}.", text=text, fault=fault)


class Keys:
    """Requests under one preset are known by their content alone. Session files hold the keys, so they must never change."""

    def __init__(self, preset: Preset, structure: Structure | None) -> None:
        # No tools are sent, so the choice of MCP servers cannot change a reply.
        effect = effect_of(preset.replace(mcp_server_ids=()) if preset.mcp_server_ids else preset)
        self._shared = ["ask", effect, structure and structure.digest]

    def of(self, asked: Asked, repeat: int = 0, copy: int = 0, history: Sequence[Any] = ()) -> str:
        """`repeat` and `copy` tell the samples of one request apart. `history` is what comes before it."""
        sample = [repeat, copy, *history] if repeat or copy or history else []
        return fingerprint([*self._shared, asked if isinstance(asked, str) else asked.identity, *sample])
