"""One request of a batch, and what has come of it."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from lemon_widgets.context.examples import Example
from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.messages import Attachment, Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import Preset
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.records import AskedFor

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
    # The examples that are sent, and their places in the preset unless they are all of its own.
    examples: Sequence[Example] = ()
    shown: tuple[int, ...] | None = None
    asked_for: AskedFor = "reply"
    # The key that a migrated answer to it has, and that of one which may stand in for it.
    migrated_key: str = ""
    stand_in_key: str = ""
    # Such an answer was asked for in other words, or at another temperature.
    is_reworded: bool = False
    # Makes the prompt, where that is more than the system prompt and one text.
    fit: Callable[[Target, PromptLimits], Awaitable[Prompt]] | None = None
    # A row of a table needs an answer. The reply to one question may be reasoning alone.
    may_be_blank: bool = False

    # The attachments as they were last fitted, and the tool calls that the model made.
    sent: tuple[Attachment, ...] = ()
    calls: tuple[str, ...] = ()
    # What runs SQL over the attached tables, if the last prompt offered that, and each query with its result.
    query: Callable[[str], Awaitable[str]] | None = None
    queries: tuple[tuple[str, str], ...] = ()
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

    @property
    def confidence(self) -> dict[str, float]:
        return (self.answer.record.confidence if self.answer and not self.error else None) or {}

    def forget(self) -> None:
        self.answer, self.parsed, self.error, self.replayed, self.stale = None, None, None, False, False

    def check_not_blank(self, text: str, finish_reason: str | None) -> None:
        if not (text.strip() or self.may_be_blank):
            why = "the tokens ran out first" if finish_reason == "length" else "it stopped"
            fault = f"has reasoning and no answer: {why}. Raise max_tokens, or pass thinking=False"
            raise InvalidReply(f"The reply {fault}.", text=text, fault=fault)
