"""One reply of a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NamedTuple

from lemon_widgets.context.examples import Example
from lemon_widgets.evaluation.expectation import Expectation
from lemon_widgets.labels.combining import AnsweredBy
from lemon_widgets.media.results import Picture
from lemon_widgets.messages import Message, Usage
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import Provenance


class Sent(NamedTuple):
    """What a row's request held. `preset` has the sampling as it was sent."""

    system: str
    examples: Sequence[Example]
    asked: str | Message
    preset: Preset
    schema: dict[str, Any] | None
    is_label: bool


@dataclass(frozen=True, kw_only=True)
class Row:
    """One reply. A failed one has an `error`. `case` numbers the prompt, and `score` is the first of `scores`."""

    prompt: str
    model: str
    preset: Preset
    repeat: int = 0
    text: str = ""
    reasoning: str = ""
    finish_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    first_token_seconds: float | None = None
    tokens_per_second: float | None = None
    load_seconds: float = 0.0
    score: float | None = None
    error: str | None = None
    replayed: bool = False
    case: int = 0
    expected: Any = field(default=None, hash=False)
    parsed: Any = field(default=None, hash=False)
    scores: dict[str, float | None] = field(default_factory=dict, hash=False)
    seconds: float | None = None
    provenance: Provenance | None = None
    image: Picture | None = None
    confidence: float | None = None
    # Who has answered, under a preset with `ask_share`.
    by: AnsweredBy | None = None
    # The bytes that the loaded model took, where that is known.
    memory: int | None = None
    # The scorers that raised for this reply.
    _failed_scorers: tuple[str, ...] = field(default=(), repr=False)
    # The request failed because the server was down, and so is neither right nor wrong.
    _is_outage: bool = field(default=False, repr=False)
    # The prompt's own texts, before, between and after the row's values.
    _template: tuple[str, ...] = field(default=(), repr=False, compare=False)
    _sent: Sent | None = field(default=None, repr=False, compare=False)
    _expectation: Expectation | None = field(default=None, repr=False, compare=False)

    @property
    def has_failed(self) -> bool:
        """Whether the request gave no usable reply. `error` may also be a scorer's."""
        return self.error is not None and not self._failed_scorers

    @property
    def counts_as_wrong(self) -> bool:
        """Whether the request failed for a cause that may lie in the preset."""
        return self.has_failed and not self._is_outage

    @property
    def settings(self) -> dict[str, Any]:
        """The preset's values that are set, by their own names."""
        return load_fields(self.preset) | live_fields(self.preset)


def said(row: Row) -> str:
    """The reply, without the quotes that JSON puts around a text."""
    value = row.parsed.value if isinstance(row.parsed, Enum) else row.parsed
    return value if isinstance(value, str) else row.text
