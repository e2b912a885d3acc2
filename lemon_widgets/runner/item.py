"""One request of a batch, and what has come of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.generation.generate import Room
from lemon_widgets.generation.schema import Structure
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Attachment, Message, Prompt, Text
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import effect_of
from lemon_widgets.storage.records import AnswerRecord

# A prompt is a message only where it has attachments, which few of a table's many rows do.
Asked = str | Message


@dataclass(slots=True, eq=False)
class Item:
    """The caller gives the request, and the runner fills in the rest."""

    prompt: str
    preset: Preset
    structure: Structure | None = None
    key: str = ""
    # The model that was named for this request. Without one, the session's model answers.
    named: str = ""
    # Makes the prompt, where that is more than the system prompt and one message.
    fit: Callable[[Room], Awaitable[Prompt]] | None = None
    # The key of an equal request, whose reply may stand in when no model can be asked.
    twin: str = ""
    attachments: tuple[Attachment, ...] = ()

    model: str = ""
    run: AnswerRecord | None = None
    parsed: Any = None
    error: LemonError | None = None
    replayed: bool = False
    stale: bool = False

    @property
    def message(self) -> Message:
        return Message("user", (Text(self.prompt), *self.attachments))

    @property
    def asked(self) -> Asked:
        return self.message if self.attachments else self.prompt

    @property
    def is_done(self) -> bool:
        return self.run is not None or self.error is not None


def items_for(
    prompts: Sequence[Asked], preset: Preset, structure: Structure | None, model: str = ""
) -> list[Item]:
    """Requests that are known by their content alone. Session files hold the keys, so they must never change."""
    # No tools are sent, so the choice of MCP servers cannot change a reply.
    effect = effect_of(preset.replace(mcp_server_ids=()) if preset.mcp_server_ids else preset)
    shared = ["ask", effect, structure and structure.digest]
    return [
        Item(asked, preset, structure, fingerprint([*shared, asked]), model)
        if isinstance(asked, str)
        else Item(
            asked.text,
            preset,
            structure,
            fingerprint([*shared, asked.identity]),
            model,
            attachments=tuple(asked.attachments),
        )
        for asked in prompts
    ]
