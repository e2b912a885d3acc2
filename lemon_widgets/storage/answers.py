"""A reply outside the conversation, put together from its records."""

import itertools
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, NamedTuple

from lemon_widgets.message_dicts import from_dict
from lemon_widgets.messages import Attachment
from lemon_widgets.presets.template import values_in
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.records import AnswerRecord, BatchRecord, Identified, InputRecord

# A reference to an input would save nothing on a prompt this short.
_INLINE = 40


class Answer(NamedTuple):
    record: AnswerRecord
    batch: BatchRecord
    input: InputRecord | None = None

    @classmethod
    def of(
        cls, batch: BatchRecord, prompt: str, attachments: tuple[dict[str, Any], ...], **fields: Any
    ) -> "Answer":
        """`fields` are those of the answer's own record."""
        values = values_in(prompt, batch.template) if attachments or len(prompt) > _INLINE else None
        if values is None and attachments:
            return cls.of(named(replace(batch, id="", template=("", ""))), prompt, attachments, **fields)
        if values is None:
            return cls(AnswerRecord(batch=batch.id, prompt=prompt, **fields), batch)
        given = named(InputRecord(id="", values=values, attachments=attachments))
        return cls(AnswerRecord(batch=batch.id, input=given.id, **fields), batch, given)

    @property
    def records(self) -> list[Identified]:
        return [self.batch, *([self.input] if self.input else []), self.record]

    @property
    def prompt(self) -> str:
        if not self.input:
            return self.record.prompt
        return "".join(
            itertools.chain(*itertools.zip_longest(self.batch.template, self.input.values, fillvalue=""))
        )

    @property
    def values(self) -> tuple[str, ...]:
        """What its row has put into the template."""
        return (
            self.input.values if self.input else values_in(self.prompt, self.batch.template) or (self.prompt,)
        )

    @property
    def attachments(self) -> list[Attachment]:
        parts = self.input.attachments if self.input else ()
        return from_dict({"role": "user", "content": list(parts)}).attachments if parts else []

    @property
    def time(self) -> str | None:
        return datetime.fromtimestamp(self.record.time, UTC).isoformat() if self.record.time else None

    @property
    def has_failed(self) -> bool:
        return self.record.finish_reason == "error"
