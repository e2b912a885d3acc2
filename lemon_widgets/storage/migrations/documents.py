"""A session that is one JSON document, of schema 1, 2 or 3."""

import codecs
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from lemon_widgets.errors import LemonError, SessionFileError
from lemon_widgets.files import filled
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.message_dicts import checked_copy
from lemon_widgets.storage.keys import IN_FORCE
from lemon_widgets.storage.lines import MAX_RECORD_BYTES, given_history, named, parse
from lemon_widgets.storage.records import Damage, Record, Step

_NEWEST_DOCUMENT = 3


def document_in(path: Path) -> Any:
    """The file as one JSON document, or None if it is a log."""
    with path.open("rb") as file:
        data = file.read(MAX_RECORD_BYTES + 1).removeprefix(codecs.BOM_UTF8)
    if b'"lemon-session"' in data[:200]:
        return None
    try:
        return parse(filled(data)) or {}
    except (ValueError, Damage) as error:
        raise SessionFileError(f"{path.name} is not a session file: {error}.") from None


def records_of(document: Any, path: Path) -> Iterator[Record]:
    try:
        history, tools = _contents(document)
        messages, _ = checked_copy(history)
        # The id follows from the content, so loading the same document again adds nothing.
        start, turns = given_history(messages, None, fingerprint(messages)[:12])
    except (Damage, LemonError) as error:
        raise SessionFileError(f"{path.name} cannot be loaded: {str(error).rstrip('.')}.") from None
    yield start
    yield from turns
    yield named(Step(id="", call=IN_FORCE, head=start.end, tools=tuple(sorted(set(tools)))))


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
