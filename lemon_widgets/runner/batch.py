"""A batch: the requests of one call of `ask`, `map`, `compare`, `tune` or `verify`, and what has come of each."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from lemon_widgets.calls.progress import Meter
from lemon_widgets.context.history import History
from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.labels.combining import AnsweredBy, odds_of
from lemon_widgets.messages import Attachment
from lemon_widgets.presets.template import Template
from lemon_widgets.runner.task import BatchRequest
from lemon_widgets.schemas.structure import SomeLabels
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.records import AnswerRecord, BatchRecord

# The classifier's own answers take this form too, and are not saved in it.
_NO_ANSWER = Answer(AnswerRecord(id="", batch="", key="", requests=0), BatchRecord(id="", settings=""))


class Outcome(NamedTuple):
    """The answer to a request, or its error. A reply that misses its schema has both."""

    model: str
    answer: Answer | None
    parsed: Any = None
    error: LemonError | None = None
    replayed: bool = False
    # It was recorded for an earlier version of the request, and no model could be asked.
    stale: bool = False
    # The tool calls that the reply made and that were not run, as text.
    calls: tuple[str, ...] = ()
    # The attachments as they were sent, whose blobs are saved with a new answer.
    attached: tuple[Attachment, ...] = ()
    by: AnsweredBy | None = None

    @property
    def confidence(self) -> dict[str, float]:
        return (self.answer.record.confidence if self.answer and not self.error else None) or {}

    @property
    def requests(self) -> int:
        """How many model calls it took when it was made."""
        return self.answer.record.requests if self.answer else 0


@dataclass(slots=True, eq=False)
class Item:
    """A request, and its outcome once there is one."""

    request: BatchRequest
    outcome: Outcome | None = None

    @property
    def is_good(self) -> bool:
        return bool(self.outcome and not self.outcome.error)

    @property
    def result(self) -> Outcome | None:
        """The outcome as the user gets it: the model's, or with `ask_share` the classifier's or that of both."""
        request, outcome = self.request, self.outcome
        combination, prediction, structure = request.combination, request.prediction, request.structure
        if not (combination and prediction and structure and (labels := structure.asked_for)):
            return outcome
        if not request.needs_model:
            outcome, answer, odds = (
                Outcome("", None, replayed=prediction.replayed, by="classifier"),
                _NO_ANSWER,
                None,
            )
        elif outcome and outcome.answer and not outcome.error:
            answer, odds, outcome = outcome.answer, self.odds, outcome._replace(by="both")
        else:
            return outcome
        label, confidence = combination.label(prediction, odds)
        text, seconds = labels.reply(label), answer.record.seconds + prediction.seconds
        record = replace(
            answer.record, text=text, confidence={labels.field or "": confidence}, seconds=seconds
        )
        outcome = outcome._replace(answer=answer._replace(record=record))
        try:
            return outcome._replace(parsed=structure.parse(text))
        except InvalidReply as invalid:  # a validator of the user's may refuse a label
            return outcome._replace(parsed=None, error=invalid)

    @property
    def odds(self) -> list[float] | None:
        """The model's probability of each label, if it has given one."""
        labels = self.request.structure and self.request.structure.asked_for
        if not (labels and self.outcome and self.outcome.answer and self.is_good):
            return None
        record = self.outcome.answer.record
        given = (
            0 if record.shares else SomeLabels(labels, tuple(range(len(labels.values)))).parse(record.text)
        )
        return odds_of(labels.names, record.shares, given)


def items_of(requests: Iterable[BatchRequest]) -> list[Item]:
    return list(map(Item, requests))


@dataclass
class Batch:
    """The items of one call, and how they are asked. The caller keeps `items`, to read even after an interrupt."""

    items: list[Item]
    # It counts the items for a progress bar. One question alone has none.
    meter: Meter | None = None
    # None stands for as many as the server has slots.
    concurrency: int | None = None
    retries: int = 1
    fresh: bool = False
    # What made the prompts, so that the file can hold just each row's values.
    template: Template | None = None
    # The conversation that each request follows.
    history: History | None = None
    # A reply is streamed only if its speed is wanted. Where speeds are compared, they must be of one server.
    speed: Literal["unused", "shown", "compared"] = "unused"
    # "as needed" reloads only for an option that the preset sets, and "exact" also to unset the others.
    # An "experiment" loads exactly, takes a load that fails as its items' error, and puts the server back.
    loading: Literal["as needed", "exact", "experiment"] = "as needed"
    # Its replies are scored, so no row is shown its own answer, and an outage must not pass for wrong answers.
    is_scored: bool = False
    # Prompts are fitted one at a time, so that they share the summaries that the first one has made.
    fitting: asyncio.Lock = field(default_factory=asyncio.Lock)

    def for_model(self) -> "Batch":
        """The same batch, without the items that a classifier answers alone."""
        return replace(self, items=[item for item in self.items if item.request.needs_model])

    @property
    def missing(self) -> list[Item]:
        return [item for item in self.items if not item.outcome]

    @property
    def after(self) -> str | None:
        """The id of the turn that the requests follow."""
        return self.history.branch.head.id if self.history else None
