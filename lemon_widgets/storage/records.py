"""The records of a session file. docs/session-format.md describes them."""

import functools
import uuid
from dataclasses import dataclass, field, fields
from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from lemon_widgets.provenance import ModelIdentity

# Each token with its log probability and its alternatives, as a list, which is the shortest form.
Logprobs = tuple[tuple[str, float, tuple[tuple[str, float], ...]], ...]

SCHEMA_VERSION = 6
SUFFIX = ".lemon.jsonl"
UNFINISHED = ("stopped", "error", "incomplete")
# The place that stands for the end of the notebook.
END = ""

AskedFor = Literal["reply", "label", "confidence"]
Click = Literal["say", "retry", "undo", "open", "preset", "choose", "compact", "summary"]


class Damage(Exception):
    """A record that cannot be used, and why. The reader adds the file and the line."""


@functools.cache
def defaults_of(kind: type) -> dict[str, Any]:
    """Each field of a kind of record, with its default or `MISSING`."""
    return {each.name: each.default for each in fields(kind)}


class _Record:
    __slots__ = ()
    __pydantic_config__: ClassVar[ConfigDict] = {"allow_inf_nan": False}


def _messages_schema(_source: Any, _handler: Any) -> core_schema.CoreSchema:
    """Straight from JSON, only messages of plain text pass. They need no other check, and share their roles."""
    role = core_schema.typed_dict_field(core_schema.literal_schema(["user", "assistant"]))
    content = core_schema.typed_dict_field(core_schema.str_schema())
    plain = core_schema.typed_dict_schema({"role": role, "content": content}, extra_behavior="forbid")
    return core_schema.json_or_python_schema(
        json_schema=core_schema.list_schema(plain, min_length=1), python_schema=core_schema.list_schema()
    )


@dataclass(frozen=True, kw_only=True, slots=True)
class HeaderRecord(_Record):
    """The first line of a file. `cell` is the id of the cell that made the session."""

    type: Literal["lemon-session"] = "lemon-session"
    schema_version: int
    cell: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class SettingsRecord(_Record):
    """A model and a preset. If options are `withheld`, `effect` is the digest of the whole preset."""

    type: Literal["settings"] = "settings"
    id: str
    model: str | None
    preset: dict[str, Any]
    withheld: tuple[str, ...] = ()
    effect: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Defaults(_Record):
    """The model and preset that were picked for a notebook that named none."""

    type: Literal["defaults"] = "defaults"
    settings: str


@dataclass(frozen=True, kw_only=True, slots=True)
class CallFacts(_Record):
    """How a tool call went. A call that never ran has no `seconds`."""

    seconds: float | None = None
    printed: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Facts(_Record):
    """The settings and tools that a turn was asked with, and the measures of its reply."""

    settings: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    first_token_seconds: float | None
    tokens_per_second: float | None
    time: str
    # The enabled tools after the turn, and before it.
    tools: tuple[str, ...]
    enabled: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
    # The tools that were switched Off in the panel, and so not offered either.
    off: tuple[str, ...] = ()
    # Digests of the schemas of the user's enabled functions, and of the code of those in `called`.
    tool_schemas: str | None = None
    called: tuple[str, ...] = ()
    called_code: str | None = None
    server: str | None = None
    edits: tuple[str, ...] = ()
    schema: str | None = None
    # The settings of the turn's last model call, and the session's after it, where the model has changed them.
    answered_under: str | None = None
    next_settings: str | None = None
    one_off: bool = False
    # It was made after other turns than now come before it, or under other load options than were wanted.
    moved: bool = False
    # One for each tool call of the turn, in order.
    calls: tuple[CallFacts, ...] = ()
    provenance: ModelIdentity | None = None
    logprobs: Logprobs | None = None
    cached_share: float | None = None
    hint: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class TurnRecord(_Record):
    type: Literal["turn"] = "turn"
    id: str
    parent: str | None
    messages: Annotated[list[Any], GetPydanticSchema(_messages_schema)]
    reply: Facts | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class HistoryRecord(_Record):
    """A point at which the history was replaced. The turns from here to `end` were given, not asked."""

    type: Literal["history"] = "history"
    id: str
    parent: str | None
    digest: str
    end: str
    time: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Step(_Record):
    """One call or click of a notebook, and the session's state after it.

    `after` is the step before, `call` a verb with a digest of its arguments, and `head` the conversation's
    last turn.
    """

    type: Literal["step"] = "step"
    id: str
    after: str | None = None
    call: str
    head: str | None = None
    settings: str | None = None
    tools: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    click: Click | None = None
    # Where in the code the call was made. Only calls have a `source`.
    source: str | None = None
    cell: str | None = None
    ending: str | None = None  # only earlier formats write it
    notebook: str | None = None
    # A digest of the time of the notebook's last save, if that did not have the cell yet.
    unsaved: str | None = None
    line: str | None = None
    # The cell was run out of order, so this step says nothing about the order of the cells.
    aside: bool = False
    # For a change of preset: its kind, and the digest of the preset before it.
    kind: Literal["none", "live", "reload"] | None = None
    was: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Withdrawal(_Record):
    """Says that the click with this `call` is not replayed any more. Only earlier formats write it."""

    type: Literal["withdrawal"] = "withdrawal"
    call: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Chosen(_Record):
    """A model and a preset, with the enabled and the blocked tools."""

    settings: str | None = None
    tools: tuple[str, ...] = ()
    blocked: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class ClickedRecord(_Record):
    """What the `code` above a cell had chosen when that last ran, and what it ran `under` with the user's clicks."""

    type: Literal["clicked"] = "clicked"
    # The cell's id, or `END`.
    place: str
    code: Chosen
    under: Chosen


@dataclass(frozen=True, kw_only=True, slots=True)
class OffRecord(_Record):
    """A tool was switched Off in the panel, or with `off` false switched back."""

    type: Literal["off"] = "off"
    tool: str
    off: bool = True
    # It is from an earlier format, whose cells above the click read the tool as not blocked, and still do.
    migrated: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class SummaryRecord(_Record):
    """A summary of the turns from `first` to `last`."""

    type: Literal["summary"] = "summary"
    id: str
    first: str
    last: str
    by: Literal["model", "extract", "user"]
    text: str
    # A digest of the request that made it.
    key: str | None = None
    # Where it was made, as for a reply. The user's own summary has neither.
    server: str | None = None
    provenance: ModelIdentity | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class CompactionRecord(_Record):
    """For windows up to `window`, `summaries` are sent in place of the turns up to `through`."""

    type: Literal["compaction"] = "compaction"
    id: str
    at: str | None
    through: str | None
    stubs_through: str | None
    window: int
    summaries: tuple[str, ...]
    manual: bool
    # It applies only after the turn that it was made for, or that lists it in `edits`.
    scoped: bool = False
    turn: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Undo(_Record):
    type: Literal["undo"] = "undo"
    id: str
    compaction: str
    scoped: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class BatchRecord(_Record):
    """What some replies outside the conversation have in common. Its id follows from its content."""

    type: Literal["batch"] = "batch"
    id: str
    settings: str
    # The turn that the requests follow.
    after: str | None = None
    # A digest of the address in the code, which is empty where there was none. None if that is not known.
    server: str | None = None
    schema: str | None = None
    provenance: ModelIdentity | None = None
    # The texts before, between and after the values of an input.
    template: tuple[str, ...] = ("", "")
    # The window that an attachment was cut to.
    cut_to: int | None = None
    # The model was asked for a bare label, or for JSON with the logprobs of its labels.
    asked_for: AskedFor = "reply"
    # The preset left thinking unset, and the model was told not to think.
    thinking_off: bool = False
    # The bytes that the loaded model took, for a comparison.
    memory: int | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class InputRecord(_Record):
    """A row's part of a prompt, which is stored once however often the template changes."""

    type: Literal["input"] = "input"
    id: str
    values: tuple[str, ...]
    # In the form that a turn's messages have.
    attachments: tuple[dict[str, Any], ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class AnswerRecord(_Record):
    """One reply of `ask`, `map` or `compare`. A failure has the finish reason "error"."""

    type: Literal["answer"] = "answer"
    id: str
    batch: str
    key: str
    # A short prompt is stored here, and a long one in an `InputRecord`.
    prompt: str = ""
    input: str | None = None
    text: str = ""
    reasoning: str = ""
    finish_reason: str = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    first_token_seconds: float | None = None
    tokens_per_second: float | None = None
    load_seconds: float = 0.0
    # In seconds since 1970.
    time: Annotated[int, Field(ge=0, lt=10**11)] | None = None
    logprobs: Logprobs | None = None
    # Which of the preset's examples were sent, where not all were.
    examples: tuple[int, ...] | None = None
    requests: int = 1
    # The failure was the server's, and says nothing of the request.
    outage: bool = False
    # For each field of labels, or under "" for a bare one: how sure the model was.
    confidence: dict[str, float] | None = None
    # The likeliest labels' shares of the probability, before any bias.
    shares: dict[str, float] | None = None
    # The SQL that the model ran on attached tables, each with its result.
    queries: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class Renewal(_Record):
    """A call with `fresh=True` has begun. The earlier answers to its requests no longer count."""

    type: Literal["renewal"] = "renewal"
    id: str
    models: tuple[str, ...]
    server: str
    after: str | None = None
    keys: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class UsesRecord(_Record):
    """The batches, media and vectors that a cell or a script's line used when it last ran."""

    type: Literal["uses"] = "uses"
    place: str
    ids: tuple[str, ...]
    # These add to those of the record before.
    more: bool = False


@dataclass(frozen=True, kw_only=True, slots=True)
class ExportRecord(_Record):
    """The session wrote a file with this SHA-256, and so may replace it."""

    type: Literal["export"] = "export"
    id: str


@dataclass(frozen=True, kw_only=True, slots=True)
class SchemaRecord(_Record):
    """A JSON Schema that replies were asked for, under its digest, so that `verify` can ask again."""

    type: Literal["schema"] = "schema"
    id: str
    schema: dict[str, Any]


@dataclass(frozen=True, kw_only=True, slots=True)
class VectorsRecord(_Record):
    """A batch of embeddings. `texts` are digests, and `blob` names the file that holds their vectors."""

    type: Literal["vectors"] = "vectors"
    id: str
    model: str
    texts: tuple[str, ...]
    blob: str
    provenance: ModelIdentity | None = None
    server: str | None = None


# A row's rank by confidence, the places and probabilities of its likeliest labels, and its nearest examples.
PredictedRow = tuple[float, tuple[tuple[int, float], ...], tuple[int, ...]]


@dataclass(frozen=True, kw_only=True, slots=True)
class PredictionsRecord(_Record):
    """A classifier's answers for some rows, by digests of their texts. `key` is a digest of its examples."""

    type: Literal["predictions"] = "predictions"
    id: str
    key: str
    # The embedding model, or None for words alone. It is `picked` if neither the preset nor the session named one.
    model: str | None = None
    picked: bool = False
    provenance: ModelIdentity | None = None
    server: str | None = None
    # What one row took.
    seconds: float
    rows: dict[str, PredictedRow]


@dataclass(frozen=True, kw_only=True, slots=True)
class MediaRecord(_Record):
    """A result of `draw`, `speak` or `transcribe`, which is in `blob`."""

    type: Literal["media"] = "media"
    id: str
    key: str
    model: str
    # The call named no model, and `beside` is the one that the session had.
    picked: bool
    beside: str | None
    blob: str
    seconds: float
    time: str
    provenance: ModelIdentity | None = None
    server: str | None = None
    # What `verify` needs to draw a picture again. `options` are those of the call itself.
    settings: str | None = None
    prompt: str | None = None
    options: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class QuestionRecord(_Record):
    """What a column of labels answers, and so what its corrections belong to. Its id follows from its content."""

    type: Literal["question"] = "question"
    id: str
    column: str
    # The columns that the prompt used, or for a table that `map` did not make, all others.
    values: tuple[str, ...]
    # The labels on offer, where a schema names them.
    labels: tuple[Any, ...] | None = None
    # A digest of the prompt, where neither the column's name nor its labels say what was asked.
    prompt: str | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class Correction(_Record):
    """A row's label as the user has checked it. The latest by `time` wins, so the order of a merge does not matter."""

    type: Literal["correction"] = "correction"
    column: str
    question: str | None = None
    # One digest of the row's values in the question's columns. Format 5 has no question, and a digest by column.
    row: str | dict[str, str]
    label: Any = None
    # False where a check was taken back.
    checked: bool = True
    # In microseconds since 1970.
    time: int


@dataclass(frozen=True, kw_only=True, slots=True)
class Title(_Record):
    """The user's name for the conversation that begins at `start`, with all of its branches."""

    type: Literal["title"] = "title"
    start: str | None = None
    text: str


@dataclass(frozen=True, kw_only=True, slots=True)
class Timing:
    """One request under some load options, or the reason why there was none."""

    # What differs from the preset. A key that begins with a dash is a flag of llama-server.
    changes: dict[str, str | int | bool] = field(default_factory=dict)
    # It is one of the fresh runs that test the search's result.
    confirms: bool = False
    error: str | None = None
    text: str = ""
    prompt_tokens: int = 0
    completion_tokens: int = 0
    first_token_seconds: float = 0.0
    tokens_per_second: float = 0.0
    memory: int | None = None


@dataclass(frozen=True, kw_only=True, slots=True)
class SpeedRecord(_Record):
    """A run of `tune_speed`. `key` is a digest of the call."""

    type: Literal["speed"] = "speed"
    id: str
    key: str
    model: str
    provenance: ModelIdentity
    time: str
    # The length of the whole reply, which a timing cuts short.
    reply_tokens: int
    timings: tuple[Timing, ...]


@dataclass(frozen=True, kw_only=True, slots=True)
class TunedPreset:
    """A preset that `tune` has made, as its changes to one of the presets that it started from."""

    start: int
    # The rows that are its examples, or None to keep those of the start.
    examples: tuple[str, ...] | None = None
    fields: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, slots=True)
class TuningRecord(_Record):
    """The result of a `tune`, by which it replays with no search. `key` is a digest of the call.

    A row is named by a digest that only someone who has the whole table can work out.
    """

    type: Literal["tuning"] = "tuning"
    id: str
    key: str
    model: str
    provenance: ModelIdentity | None = None
    server: str | None = None
    # None if nothing was better than the start.
    result: TunedPreset | None = None
    # For labels, the presets from the classifier alone to always both. They have the examples of the last.
    options: tuple[TunedPreset, ...] = ()
    held_out: tuple[str, ...]
    # A digest of the held-out rows' scores, which tells that a scorer has changed even where its code has not.
    scores: str
    trials: tuple[dict[str, Any], ...]
    vote: float | None = None
    requests: int


# The results that, like answers, belong to the cells that use them.
ResultRecord = VectorsRecord | PredictionsRecord | MediaRecord | SpeedRecord | TuningRecord
Identified = (
    TurnRecord
    | SettingsRecord
    | HistoryRecord
    | SummaryRecord
    | CompactionRecord
    | Undo
    | BatchRecord
    | InputRecord
    | AnswerRecord
    | Renewal
    | SchemaRecord
    | QuestionRecord
    | ResultRecord
)
Record = (
    Identified
    | Step
    | HeaderRecord
    | Defaults
    | Withdrawal
    | ClickedRecord
    | OffRecord
    | UsesRecord
    | ExportRecord
    | Correction
    | Title
)


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
