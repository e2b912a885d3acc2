"""Bytes that are too large for a line of the log, kept in a folder beside it under their SHA-256."""

import contextlib
import hashlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lemon_widgets.errors import SessionFileError
from lemon_widgets.files import cache_folder, write_whole
from lemon_widgets.message_dicts import from_dict
from lemon_widgets.messages import TYPED_TABLE, Attachment
from lemon_widgets.storage.records import InputRecord, MediaRecord, Record, TurnRecord, VectorsRecord

_MAX_BYTES = 1 << 30


class Blobs:
    """A session's blobs. Its folder has only what a model was sent or has made.

    The whole of an attachment that was cut is private, and goes to the user's cache.
    """

    def __init__(self, session_file: Path, *, saves: bool = True) -> None:
        self.folder, self._saves = session_file.with_suffix(".blobs"), saves
        self._unsaved: dict[str, bytes] = {}
        self._private: dict[str, bytes] = {}
        self._remade: dict[str, bytes] = {}

    def put(self, data: bytes) -> str:
        digest = self.hold(data)
        try:
            self.save()
        except OSError as error:
            raise SessionFileError(f"{self.folder.name} could not be written: {error.strerror}.") from None
        return digest

    def hold(self, data: bytes) -> str:
        """Keep bytes in memory until `save`, which the journal calls before it writes what refers to them."""
        self._unsaved[digest := hashlib.sha256(data).hexdigest()] = data
        return digest

    def hold_for(self, attachments: Iterable[Attachment]) -> None:
        for part in attachments:
            if part.data is not None:
                (self._unsaved if part.is_sent_whole else self._private)[part.blob] = part.data

    def keep(self, attachments: Iterable[Attachment]) -> None:
        """Save the attachments now, or else at the journal's next write, which reports a failure."""
        self.hold_for(attachments)
        with contextlib.suppress(OSError):
            self.save()

    def restore(self, recorded: Iterable[Attachment], made: Iterable[Attachment]) -> None:
        """Take the bytes of recorded attachments from the equal ones that the notebook has just made again.

        Another version of a library stores a table or a document in other bytes. Those serve too, but only in memory.
        """
        new = {part: part for part in made}
        for old in recorded:
            if (part := new.get(old)) and part.blob == old.blob:
                self.keep([replace(old, data=part.data)])
            elif part and part.data and (part.mime == TYPED_TABLE or part.sources):
                self._remade[old.blob] = part.data

    def take_from(self, other: "Blobs", wanted: Iterable[tuple[str, bool]]) -> list[str]:
        """Copy blobs, one at a time. Returns those that belong in the folder, and that neither side has."""
        lost = []
        for digest, is_shared in dict.fromkeys(wanted):
            if (data := other.get(digest) or self.get(digest)) is None:
                lost += [digest] if is_shared else []
            elif is_shared:
                self.put(data)
            else:
                self._private[digest] = data
                self._save_private()
        return lost

    def save(self) -> None:
        """Write the blobs that are only in memory. Raises `OSError`."""
        self._save_private()
        if self._saves:
            _write(self.folder, self._unsaved)

    def _save_private(self) -> None:
        if self._private and self._saves:
            with contextlib.suppress(OSError):  # a replay does without them
                _write(_cache(), self._private)

    def get(self, digest: str) -> bytes | None:
        """A blob's bytes, or None if it is missing or damaged."""
        held = self._unsaved.get(digest) or self._private.get(digest)
        data = held or _read(self.folder, digest)
        return cached(digest) if data is None else data

    def of(self, attachment: Attachment) -> bytes | None:
        return attachment.data or self._remade.get(attachment.blob) or self.get(attachment.blob)

    def lack_of(self, attachment: Attachment) -> str:
        return f"{attachment.name} is missing from {self.folder.name}, or has been altered there."


def cached(digest: str) -> bytes | None:
    """The whole of an attachment that was cut, if the user's own cache has it."""
    return _read(_cache(), digest)


def _cache() -> Path:
    return cache_folder() / "attachments"


def _write(folder: Path, unsaved: dict[str, bytes]) -> None:
    for digest, data in list(unsaved.items()):
        if _read(folder, digest) is None:
            folder.mkdir(parents=True, exist_ok=True)
            (folder / digest).unlink(missing_ok=True)  # a link would lead the write elsewhere
            write_whole(folder / digest, data)
        del unsaved[digest]


def _read(folder: Path, digest: str) -> bytes | None:
    """A blob's bytes, if intact. The digest and the folder are untrusted, so no path or link is followed."""
    if not re.fullmatch("[0-9a-f]{64}", digest):
        return None
    path = folder / digest
    try:
        if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
            return None
        data = path.read_bytes()
    except OSError:
        return None
    return data if hashlib.sha256(data).hexdigest() == digest else None


def blobs_of(records: Iterable[Record]) -> Iterator[tuple[str, bool]]:
    """The digest of each blob that the records refer to, and whether it belongs beside the session file."""
    for record in records:
        messages = record.messages if isinstance(record, TurnRecord) else []
        if isinstance(record, MediaRecord | VectorsRecord):
            yield record.blob, True
        elif isinstance(record, InputRecord) and record.attachments:
            messages = [{"role": "user", "content": list(record.attachments)}]
        for message in messages:
            if isinstance(message.get("content"), list):
                yield from ((part.blob, part.is_sent_whole) for part in from_dict(message).attachments)
