"""Opening any session file: a log, or a single JSON document of schema 1, 2 or 3."""

import codecs
import gc
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lemon_widgets.errors import LemonError, SessionFileError
from lemon_widgets.files import filled
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.message_dicts import MessageDict, checked_copy, split_turns
from lemon_widgets.storage.lines import MAX_RECORD_BYTES, parse, to_line
from lemon_widgets.storage.logfile import LogFile
from lemon_widgets.storage.records import SUFFIX, Damage, HistoryRecord, Record, State, TurnRecord
from lemon_widgets.storage.tree import Tree

_NEWEST_DOCUMENT = 3


def read_session(path: Path) -> tuple[Tree, LogFile]:
    """All that a file holds. A file that does not exist holds nothing."""
    tree, file = Tree(), LogFile(path)
    try:
        if path.name.endswith(SUFFIX) or (document := _document(path)) is None:
            read_into(tree, file)
        else:
            for record in _from_document(document, path):
                tree.apply(record)
    except OSError as error:
        raise SessionFileError(f"{path.name} cannot be read: {error.strerror}.") from None
    return tree, file


def read_into(tree: Tree, file: LogFile) -> None:
    # All that is read is kept, so collections in between would only walk it again and again.
    collecting = gc.isenabled()
    gc.disable()
    try:
        for record in file.read_on():
            tree.apply(record)
    except Damage as damage:
        raise file.damaged(damage) from None
    finally:
        if collecting:
            gc.enable()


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


def header_cell(path: Path) -> Any:
    """The id of the cell that began a session file, if it can be told."""
    try:
        with path.open("rb") as file:
            return json.loads(file.readline(1000))["cell"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None


def _document(path: Path) -> Any:
    """The file as one JSON document, or None if it is a log."""
    with path.open("rb") as file:
        data = file.read(MAX_RECORD_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if b'"lemon-session"' in data[:200]:
        return None
    try:
        return parse(filled(data)) or {}
    except (ValueError, Damage) as error:
        raise SessionFileError(f"{path.name} is not a session file: {error}.") from None


def _from_document(document: Any, path: Path) -> Iterator[Record]:
    try:
        history, tools = _contents(document)
        messages, _ = checked_copy(history)
        # The id follows from the content, so loading the same document again adds nothing.
        start, turns = given_history(messages, None, fingerprint(messages)[:12])
    except (Damage, LemonError) as error:
        raise SessionFileError(f"{path.name} cannot be loaded: {str(error).rstrip('.')}.") from None
    yield start
    yield from turns
    yield State(head=start.end, tools=tuple(tools))


def _contents(document: Any) -> tuple[list[Any], list[str]]:
    match document:
        case {"version": int(version)} if version > _NEWEST_DOCUMENT:
            raise Damage(f"version {version} is newer than {_NEWEST_DOCUMENT}; upgrade lemon-widgets")
        case {"version": 1 | 2, "llm_history": list(history)}:
            return history, []
        case {"version": 3, "llm_history": list(history)}:
            tools = document.get("enabled_tools") or []
            if isinstance(tools, list) and all(isinstance(name, str) for name in tools):
                return history, tools
            raise Damage('"enabled_tools" is not a list of names')
    raise Damage('a session document has a "version" of 1, 2 or 3, and a list "llm_history"')
