"""The bytes of a session file: reading its lines, noticing other writers, and appending."""

import codecs
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

from lemon_widgets.errors import SessionFileError
from lemon_widgets.storage.lines import MAX_FILE_BYTES, MAX_RECORD_BYTES
from lemon_widgets.storage.migrations import documents
from lemon_widgets.storage.migrations.reader import RecordReader
from lemon_widgets.storage.records import SCHEMA_VERSION, SUFFIX, Damage, HeaderRecord, Record
from lemon_widgets.storage.tree import Tree

_TAIL = 256
_CONFLICT = (b"<<<<<<<", b"=======", b">>>>>>>", b"|||||||")
_HEADER_START = b'{"type": "lemon-session"'


class LogFile:
    """A session file, and how far it has been read. Reading never changes the file."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.reader, self.line = RecordReader(), 0
        self.torn = b""
        self.version = 0  # that of the newest header, or 0 before there is one
        self._offset = 0
        self._tail = b""
        self._stamp: tuple[int, int, int] | None = None

    def damaged(self, cause: object) -> SessionFileError:
        return SessionFileError(
            f"{self.path.name}, line {self.line}: {cause}. The file is untouched; mend it or move it away."
        )

    def _look(self) -> tuple[int, int, int] | None:
        try:
            status = self.path.stat()
        except (FileNotFoundError, NotADirectoryError):
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns

    def changed(self) -> bool:
        return self._look() != self._stamp

    def only_grew(self) -> bool:
        """Whether what was read is still there, with more after it."""
        now = self._look()
        if not (now and self._stamp and now[0] == self._stamp[0] and now[1] > self._stamp[1]):
            return False
        with self.path.open("rb") as file:
            file.seek(self._offset - len(self._tail))
            return file.read(len(self._tail)) == self._tail

    def read_on(self) -> Iterator[Record]:
        """The checked records that have not been read yet. `line` is the number of the one just yielded."""
        stamp, self.torn = self._look(), b""
        if stamp and stamp[1] > MAX_FILE_BYTES:
            limit = MAX_FILE_BYTES >> 20
            raise SessionFileError(
                f"{self.path.name} is larger than the limit of {limit:,} MiB for a session."
            )
        if stamp:
            with self.path.open("rb", buffering=1 << 18) as file:
                yield from self._records(file)
                file.seek(max(0, self._offset - _TAIL))
                self._tail = file.read(min(self._offset, _TAIL))
        self._stamp = stamp

    def _records(self, file: BinaryIO) -> Iterator[Record]:
        file.seek(self._offset)
        while whole := file.readline(MAX_RECORD_BYTES + 1):
            self.line += 1
            line = whole if self._offset else whole.removeprefix(codecs.BOM_UTF8)
            try:
                if line and not line.isspace():
                    for record in self.reader.records(line, first=not self.version):
                        if type(record) is HeaderRecord:
                            self.version = max(self.version, record.schema_version)
                        yield record
            except Damage as damage:
                raise self.damaged(damage) from None
            except ValueError as error:
                self._set_aside(line, file, error)
                return
            self._offset += len(whole)

    def _set_aside(self, line: bytes, file: BinaryIO, error: ValueError) -> None:
        """Keep a half-written last line in `torn`. Raise for any other line that is not JSON."""
        if line.startswith(_CONFLICT):
            raise self.damaged("this is a merge-conflict mark from git")
        start = line.strip().rstrip(b"\0")
        ours = (
            start[:1] in (b"{", b"")
            if self.version
            else _HEADER_START.startswith(start[: len(_HEADER_START)])
        )
        rest = file.read(MAX_RECORD_BYTES)
        # A whole line with a typing mistake, or one that more follows, was not cut short.
        whole = line.endswith((b"}\n", b"}\r\n")) or getattr(error, "msg", "") == "Extra data"
        if not ours or whole or rest.strip():
            kind = "UTF-8 text" if isinstance(error, UnicodeError) else "a JSON record"
            raise self.damaged(f"this is not {kind} ({getattr(error, 'msg', None) or error})")
        self.torn = line + rest
        self.line -= 1

    def append(self, data: bytes) -> None:
        """Add whole lines, or nothing. The caller holds the lock, has read to the end, and gives a header if one is due."""
        if self._offset + len(data) > MAX_FILE_BYTES:
            raise OSError(f"it has reached the limit of {MAX_FILE_BYTES >> 20:,} MiB")
        if self._tail.removeprefix(codecs.BOM_UTF8) and not self._tail.endswith(b"\n"):
            data = b"\n" + data
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("ab", buffering=0) as file:
            if self.torn:
                with self.path.with_name(self.path.name + ".torn").open("ab") as aside:
                    aside.write(self.torn + b"\n")
                file.truncate(self._offset)
                self.torn = b""
            try:
                left = memoryview(data)
                while left:
                    left = left[file.write(left) :]
                os.fsync(file.fileno())
            except OSError:
                file.truncate(self._offset)
                raise
            finally:
                self._stamp = self._look()
        self._offset += len(data)
        self.line += data.count(b"\n")
        self._tail = (self._tail + data[-_TAIL:])[-_TAIL:]
        self.version = SCHEMA_VERSION


def read_session(path: Path) -> tuple[Tree, LogFile, list[Record]]:
    """A file's tree, the file, and the records that a migration has added. A missing file gives an empty tree."""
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
