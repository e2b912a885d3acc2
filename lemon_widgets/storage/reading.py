"""Opening any session file."""

import json
from pathlib import Path
from typing import Any

from lemon_widgets.errors import SessionFileError
from lemon_widgets.storage.logfile import LogFile
from lemon_widgets.storage.migrations import documents
from lemon_widgets.storage.records import SUFFIX, Damage, Record
from lemon_widgets.storage.tree import Tree


def read_session(path: Path) -> tuple[Tree, LogFile, list[Record]]:
    """All that a file holds, and the records that a migration has added. A file that does not exist holds nothing."""
    tree, file = Tree(), LogFile(path)
    try:
        if path.name.endswith(SUFFIX) or (document := documents.document_in(path)) is None:
            read_into(tree, file)
            added = file.reader.missing_steps(tree)
        else:
            added = list(documents.records_of(document, path))
        return tree, file, [record for record in added if tree.apply(record)]
    except Damage as damage:
        raise SessionFileError(f"{path.name} cannot be read: {damage}. The file is untouched.") from None
    except OSError as error:
        raise SessionFileError(f"{path.name} cannot be read: {error.strerror}.") from None


def read_into(tree: Tree, file: LogFile) -> None:
    try:
        for record in file.read_on():
            tree.apply(record)
    except Damage as damage:
        raise file.damaged(damage) from None


def header_cell(path: Path) -> Any:
    """The id of the cell that began a session file, if it can be told."""
    try:
        with path.open("rb") as file:
            return json.loads(file.readline(1000))["cell"]
    except (OSError, ValueError, LookupError, TypeError, RecursionError):
        return None
