"""The records of a session file, and how a line becomes one. docs/session-format.md describes them."""

import functools
import uuid
from collections.abc import Callable
from typing import Annotated, Any, Literal, NotRequired

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from lemon_widgets.messages import decode, encode, fault_in

SCHEMA_VERSION = 3
SUFFIX = ".lemon.jsonl"
MAX_FILE_BYTES = 1 << 30
MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 100

Record = dict[str, Any]


class Damage(Exception):
    """Why a record cannot be used. The reader adds the file and the line."""


class _Origin(TypedDict, total=False):
    cell: str
    n: int
    line: str
    source: str
    choice: str
    read: dict[str, str | None]


class _Measures(TypedDict):
    settings: str
    finish_reason: str
    prompt_tokens: int
    completion_tokens: int
    seconds: float
    first_token_seconds: float | None
    tokens_per_second: float | None


class _Reply(_Measures):
    time: str
    tools: list[str]
    schema: NotRequired[str]
    next_settings: NotRequired[str]
    one_off: NotRequired[bool]


class _Settings(TypedDict):
    type: Literal["settings"]
    id: str
    model: str | None
    preset: dict[str, Any]
    effect: NotRequired[str]
    withheld: NotRequired[list[str]]


class _Turn(TypedDict):
    type: Literal["turn"]
    id: str
    parent: str | None
    messages: Annotated[list[Any], Field(min_length=1)]
    reply: NotRequired[_Reply]
    origin: NotRequired[_Origin]


class _History(TypedDict):
    type: Literal["history"]
    id: str
    parent: str | None
    digest: str
    end: str
    origin: NotRequired[_Origin]


class _State(TypedDict):
    type: Literal["state"]
    head: NotRequired[str | None]
    settings: NotRequired[str]
    tools: NotRequired[list[str]]
    call: NotRequired[str]


class _Summary(TypedDict):
    type: Literal["summary"]
    id: str
    first: str
    last: str
    by: Literal["model", "extract", "user"]
    text: str
    part: NotRequired[str]


class _Compaction(TypedDict):
    type: Literal["compaction"]
    id: str
    at: str
    through: str | None
    stubs_through: str | None
    window: int
    summaries: list[str]
    manual: bool


class _Undo(TypedDict):
    type: Literal["undo"]
    id: str
    compaction: str


class _Run(_Measures):
    type: Literal["run"]
    id: str
    key: str
    after: str | None
    prompt: str
    text: str
    reasoning: str
    load_seconds: float


_Any = _Turn | _Settings | _History | _State | _Summary | _Compaction | _Undo | _Run


@functools.cache
def _validator() -> Callable[[Any], object]:
    config = ConfigDict(strict=True, allow_inf_nan=False)
    adapter: TypeAdapter[Any] = TypeAdapter(Annotated[_Any, Field(discriminator="type")], config=config)
    return adapter.validator.validate_python


def new_id() -> str:
    return uuid.uuid4().hex[:12]


def header(cell: str | None) -> Record:
    return {"type": "lemon-session", "schema_version": SCHEMA_VERSION} | ({"cell": cell} if cell else {})


def check_header(value: Any) -> None:
    match value:
        case {"type": "lemon-session", "schema_version": int(version)} if version > SCHEMA_VERSION:
            raise Damage(f"schema version {version} is newer than {SCHEMA_VERSION}; upgrade lemon-widgets")
        case {"type": "lemon-session", "schema_version": 3}:
            return
    raise Damage("this is not the header of a session file")


def to_line(record: Record) -> bytes:
    # These three end a line in some editors and in `str.splitlines`.
    line = encode(record).replace(b"\xe2\x80\xa8", b"\\u2028").replace(b"\xe2\x80\xa9", b"\\u2029")
    return line.replace(b"\xc2\x85", b"\\u0085") + b"\n"


def parse(line: bytes) -> Any:
    """A line's JSON. Raises `Damage` past the limits, and `ValueError` if it is not JSON."""
    check_size(line)
    try:
        value = decode(line)
    except RecursionError:
        raise Damage(f"it nests deeper than the limit of {MAX_NESTING} levels") from None
    if line.count(b"[") + line.count(b"{") > MAX_NESTING:
        check_nesting(value)
    return value


def check_size(line: bytes) -> None:
    if len(line) > MAX_RECORD_BYTES:
        raise Damage(f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB for one record")


def check_nesting(value: Any) -> None:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return
        level = [
            child for item in containers for child in (item.values() if isinstance(item, dict) else item)
        ]
    raise Damage(f"it nests deeper than the limit of {MAX_NESTING} levels")


def check(record: Any) -> None:
    try:
        _validator()(record)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "record"
        raise Damage(f"{where}: {first['msg']:.200}") from None
    if record["type"] == "turn":
        for message in record["messages"]:
            if fault := fault_in(message):
                raise Damage(f"a message {fault}")
