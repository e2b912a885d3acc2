"""Making records, writing them as lines of a session file, and checking the lines that are read."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Annotated, Any, TypeVar, get_args

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from lemon_widgets.jsontext import decode_mended, encode, fingerprint
from lemon_widgets.message_dicts import MessageDict, fault_in, split_turns
from lemon_widgets.storage.records import (
    SCHEMA_VERSION,
    AnswerRecord,
    BatchRecord,
    CompactionRecord,
    Damage,
    HeaderRecord,
    HistoryRecord,
    InputRecord,
    QuestionRecord,
    Record,
    Step,
    TurnRecord,
    defaults_of,
)

MAX_FILE_BYTES = 1 << 30
MAX_RECORD_BYTES = 64 << 20
MAX_NESTING = 100

_OLDEST_LOG = 3
_KINDS = {defaults_of(kind)["type"]: kind for kind in get_args(Record)}

T = TypeVar("T")
R = TypeVar("R", Step, CompactionRecord, BatchRecord, InputRecord, QuestionRecord)


def fields_of(record: Any) -> dict[str, Any]:
    """A record as a JSON object, without the fields that hold their default."""
    return {
        name: value
        for name, default in defaults_of(record.__class__).items()
        if (value := getattr(record, name)) != default or name == "type"
    }


def named(record: R) -> R:
    """The record with a digest of its content as its id, so that making it again adds nothing to the file."""
    return dataclasses.replace(record, id=fingerprint(fields_of(record))[:12])


def to_line(record: Record) -> bytes:
    line = encode(record, default=fields_of)
    # These three end a line in some editors and in `str.splitlines`.
    line = line.replace(b"\xe2\x80\xa8", b"\\u2028").replace(b"\xe2\x80\xa9", b"\\u2029")
    return line.replace(b"\xc2\x85", b"\\u0085") + b"\n"


def parse(line: bytes) -> Any:
    """A line's JSON. Raises `Damage` past the limits, and `ValueError` if it is not JSON."""
    if len(line) > MAX_RECORD_BYTES:
        raise Damage(f"it is larger than the limit of {MAX_RECORD_BYTES >> 20} MiB for one record")
    try:
        value = decode_mended(line)
    except RecursionError:
        raise Damage(f"it nests deeper than the limit of {MAX_NESTING} levels") from None
    if line.count(b"[") + line.count(b"{") > MAX_NESTING:
        check_nesting(value)
    return value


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


@functools.cache
def _validator(kind: Any) -> SchemaValidator:
    """The validator for a kind of record. It is built when first needed, since most files have few kinds."""
    return TypeAdapter(kind).validator  # type: ignore[return-value]


@functools.cache
def _common() -> SchemaValidator:
    """A validator that reads the commonest lines in one pass: steps, answers and turns of plain text."""
    return _validator(Annotated[Step | TurnRecord | AnswerRecord, Field(discriminator="type")])


def from_line(line: bytes, *, first: bool = False) -> Record:
    """A line as a record. Raises `ValueError` if it is not JSON, and `Damage` if it is no record."""
    if not first and len(line) <= MAX_RECORD_BYTES:
        try:
            record: Record = _common().validate_json(line)
            return record
        except ValidationError:
            pass
    return checked(parse(line), first=first)


def validated(kind: Callable[..., T], value: dict[str, Any]) -> T:
    """A JSON object as a record of this kind. Raises `Damage`."""
    try:
        record: T = _validator(kind).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]
        raise Damage(
            f"{'.'.join(map(str, [value.get('type'), *problem['loc']]))}: {problem['msg']:.200}"
        ) from None
    return record


def checked(value: Any, *, first: bool = False) -> Record:
    """A line's JSON as a record. Raises `Damage`."""
    name = value.get("type") if isinstance(value, dict) else None
    if first and name != "lemon-session":
        raise Damage("this is not the header of a session file")
    if not (isinstance(name, str) and name in _KINDS):
        raise Damage(f"record: its type is {name!r:.40}, not one of {', '.join(_KINDS)}")
    record: Record = validated(_KINDS[name], value)
    if isinstance(record, TurnRecord):
        _check_messages(record.messages)
    elif isinstance(record, InputRecord) and record.attachments:
        _check_messages([{"role": "user", "content": list(record.attachments)}])
    elif isinstance(record, HeaderRecord):
        _check_version(record.schema_version)
    return record


def check_readable(record: Record) -> None:
    """Raise `Damage` if the record's line would be refused, which would make its whole file unreadable."""
    try:
        from_line(to_line(record))
    except (TypeError, ValueError, RecursionError) as error:
        raise Damage(f"it is not JSON ({error})") from None


def _check_messages(messages: list[Any]) -> None:
    if not messages:
        raise Damage("turn.messages: there are none")
    for message in messages:
        if fault := fault_in(message):
            raise Damage(f"a message {fault}")


def _check_version(version: int) -> None:
    if version > SCHEMA_VERSION:
        raise Damage(f"schema version {version} is newer than {SCHEMA_VERSION}; upgrade lemon-widgets")
    if version < _OLDEST_LOG:
        raise Damage("this is not the header of a session file")


def given_history(
    messages: list[MessageDict], parent: str | None, first_id: str, time: str | None = None
) -> tuple[HistoryRecord, list[TurnRecord]]:
    """The records that replace the history, one line for each turn. Raises `Damage` past the limits."""
    turns: list[TurnRecord] = []
    previous = first_id
    for index, turn in enumerate(split_turns(messages)):
        turns.append(TurnRecord(id=f"{first_id}-{index}", parent=previous, messages=turn))
        parse(to_line(turns[-1]))
        previous = turns[-1].id
    start = HistoryRecord(id=first_id, parent=parent, digest=fingerprint(messages), end=previous, time=time)
    return start, turns
