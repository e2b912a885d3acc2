"""The records of a session file. docs/session-format.md describes them."""

import functools
import uuid
from dataclasses import MISSING, FrozenInstanceError, dataclass, field, fields
from datetime import UTC, datetime
from typing import Annotated, Any, Literal, TypeVar, cast, dataclass_transform

from pydantic import GetPydanticSchema
from pydantic_core import core_schema

from lemon_widgets.provenance import ModelIdentity

T = TypeVar("T")
# Each token with its log probability and its alternatives, as a list, which is the shortest form.
Logprobs = tuple[tuple[str, float, tuple[tuple[str, float], ...]], ...]

SCHEMA_VERSION = 4
SUFFIX = ".lemon.jsonl"
UNFINISHED = ("stopped", "error", "incomplete")

Click = Literal["say", "retry", "undo", "open", "preset", "choose", "compact", "summary"]


class Damage(Exception):
    """Why a record cannot be used. The reader adds the file and the line."""


@functools.cache
def defaults_of(kind: type) -> dict[str, Any]:
    """Each field of a kind of record, with its default or `MISSING`."""
    return {each.name: each.default for each in fields(kind)}


def _values(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def _fill(record: Any, /, **values: Any) -> None:
    for name, default in defaults_of(kind := record.__class__).items():
        if (value := values.pop(name, default)) is MISSING:
            raise TypeError(f"A {kind.__name__} needs {name}.")
        object.__setattr__(record, name, value)
    if values:
        raise TypeError(f"A {kind.__name__} has no {', '.join(values)}.")


def _refuse_change(record: Any, name: str, _value: Any) -> None:
    raise FrozenInstanceError(f"The {name} of a {type(record).__name__} cannot be changed.")


@dataclass_transform(frozen_default=True, kw_only_default=True, field_specifiers=(field,))
def _record(cls: type[T]) -> type[T]:
    """A frozen dataclass with slots, since a long session holds very many.

    All kinds share their methods. Generating them for each would make this import ten times as slow.
    """
    cls.__doc__ = cls.__doc__ or cls.__name__
    made: Any = dataclass(init=False, repr=False, eq=False, match_args=False, kw_only=True, slots=True)(cls)
    made.__init__, made.__setattr__ = _fill, _refuse_change
    made.__eq__ = lambda record, other: type(other) is made and _values(record) == _values(other)
    made.__reduce__ = lambda record: (functools.partial(made, **_values(record)), ())
    made.__pydantic_config__ = {"allow_inf_nan": False}
    return cast(type[T], made)


def _messages_schema(_source: Any, _handler: Any) -> core_schema.CoreSchema:
    """Straight from JSON, only messages of plain text pass. They need no other check, and share their roles."""
    role = core_schema.typed_dict_field(core_schema.literal_schema(["user", "assistant"]))
    content = core_schema.typed_dict_field(core_schema.str_schema())
    plain = core_schema.typed_dict_schema({"role": role, "content": content}, extra_behavior="forbid")
    return core_schema.json_or_python_schema(
        json_schema=core_schema.list_schema(plain, min_length=1), python_schema=core_schema.list_schema()
    )


@_record
class Header:
    type: Literal["lemon-session"] = "lemon-session"
    schema_version: int
    cell: str | None = None


@_record
class SettingsRecord:
    type: Literal["settings"] = "settings"
    id: str
    model: str | None
    preset: dict[str, Any]
    withheld: tuple[str, ...] = ()
    effect: str | None = None


@_record
class Defaults:
    """The model and preset that were picked for a notebook that named none."""

    type: Literal["defaults"] = "defaults"
    settings: str


@_record
class CallFacts:
    """How a tool call went. A call that never ran has no `seconds`."""

    seconds: float | None = None
    printed: str = ""


@_record
class Facts:
    """What a turn was asked under, and how it went."""

    settings: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    first_token_seconds: float | None
    tokens_per_second: float | None
    time: str
    # The enabled tools after the turn, and before it. Format 3 does not say which were enabled before.
    tools: tuple[str, ...]
    enabled: tuple[str, ...] | None = None
    tool_code: str | None = None
    edits: tuple[str, ...] = ()
    schema: str | None = None
    next_settings: str | None = None
    one_off: bool = False
    # The model was sent other turns than those that now come before this one.
    moved: bool = False
    # One for each tool call of the turn, in order.
    calls: tuple[CallFacts, ...] = ()
    provenance: ModelIdentity | None = None
    logprobs: Logprobs | None = None
    cached_share: float | None = None
    hint: str | None = None


@_record
class Origin:
    """In format 3, the code that made a turn or a history."""

    cell: str | None = None
    n: int = 0
    line: str | None = None
    source: str = ""
    choice: str | None = None


@_record
class TurnRecord:
    type: Literal["turn"] = "turn"
    id: str
    parent: str | None
    messages: Annotated[list[Any], GetPydanticSchema(_messages_schema)]
    reply: Facts | None = None
    origin: Origin | None = None


@_record
class HistoryRecord:
    type: Literal["history"] = "history"
    id: str
    parent: str | None
    digest: str
    end: str
    time: str | None = None
    origin: Origin | None = None


@_record
class Step:
    """One call or click of a run, and the position that it led to."""

    type: Literal["step"] = "step"
    id: str
    after: str | None = None
    call: str
    head: str | None = None
    settings: str | None = None
    tools: tuple[str, ...] = ()
    edits: tuple[str, ...] = ()
    click: Click | None = None
    # Where in the code the call was made. Only calls have a `source`.
    source: str | None = None
    cell: str | None = None
    ending: str | None = None
    notebook: str | None = None
    # The stamp of the saved notebook, if that did not have the cell yet.
    unsaved: str | None = None
    line: str | None = None
    # The call was made out of its cell's turn, so it says nothing about the order of the cells.
    aside: bool = False
    # For a change of preset: its kind, and the effect of the preset before it.
    kind: Literal["none", "live", "reload"] | None = None
    was: str | None = None


@_record
class Withdrawal:
    """The click with this `call` is not played any more."""

    type: Literal["withdrawal"] = "withdrawal"
    call: str


@_record
class State:
    """In format 3, the parts of the position that changed. An empty `head` is one that did not."""

    type: Literal["state"] = "state"
    head: str | None = ""
    settings: str | None = None
    tools: tuple[str, ...] | None = None
    call: str | None = None


@_record
class Summary:
    type: Literal["summary"] = "summary"
    id: str
    first: str
    last: str
    by: Literal["model", "extract", "user"]
    text: str
    # A digest of the request that made it.
    key: str | None = None


@_record
class CompactionRecord:
    type: Literal["compaction"] = "compaction"
    id: str
    at: str | None
    through: str | None
    stubs_through: str | None
    window: int
    summaries: tuple[str, ...]
    manual: bool
    # It holds only after the turn that it was made for, or that lists it in `edits`.
    scoped: bool = False
    turn: str | None = None


@_record
class Undo:
    type: Literal["undo"] = "undo"
    id: str
    compaction: str
    scoped: bool = False


@_record
class AnswerRecord:
    """One reply outside the conversation: of `ask`, `map` or `compare`. A failure has the finish reason "error"."""

    type: Literal["run"] = "run"
    id: str
    key: str
    after: str | None
    settings: str
    # The model that was wanted, where the server lacked it, and the mark of the server.
    instead_of: str | None = None
    server: str | None = None
    prompt: str
    text: str
    reasoning: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    first_token_seconds: float | None
    tokens_per_second: float | None
    load_seconds: float
    time: str | None = None
    schema: str | None = None
    provenance: ModelIdentity | None = None
    logprobs: Logprobs | None = None
    # Only `verify` offers tools, so a saved run has no calls.
    calls: tuple[str, ...] = ()
    # The parts that went with the prompt, in the form that a turn's messages have.
    attachments: tuple[dict[str, Any], ...] = ()


@_record
class SchemaRecord:
    """A JSON Schema that replies were asked for, under its digest, so that `verify` can ask again."""

    type: Literal["schema"] = "schema"
    id: str
    schema: dict[str, Any]


@_record
class VectorsRecord:
    """A batch of embeddings. `texts` are digests, and `blob` names the file that holds their vectors."""

    type: Literal["vectors"] = "vectors"
    id: str
    model: str
    texts: tuple[str, ...]
    blob: str
    provenance: ModelIdentity | None = None


@_record
class MediaRecord:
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


Identified = (
    TurnRecord
    | SettingsRecord
    | HistoryRecord
    | Summary
    | CompactionRecord
    | Undo
    | AnswerRecord
    | SchemaRecord
    | VectorsRecord
    | MediaRecord
)
Record = Identified | Step | Header | Defaults | Withdrawal | State


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
