"""Bytes that are too large for a line of the log, kept in a folder beside it under their SHA-256."""

import contextlib
import hashlib
import re
from collections.abc import Iterable
from pathlib import Path

from lemon_widgets.errors import SessionFileError
from lemon_widgets.files import write_whole
from lemon_widgets.messages import Attachment

_MAX_BYTES = 256 << 20


class Blobs:
    def __init__(self, session_file: Path) -> None:
        self.folder = session_file.with_suffix(".blobs")
        self._unsaved: dict[str, bytes] = {}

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
        self._unsaved |= {part.blob: part.data for part in attachments if part.data is not None}

    def keep(self, attachments: Iterable[Attachment]) -> None:
        """Save their bytes now if that is possible, and else with the journal's next write, which reports a failure."""
        self.hold_for(attachments)
        with contextlib.suppress(OSError):
            self.save()

    def take_from(self, other: "Blobs", digests: Iterable[str]) -> list[str]:
        """Copy blobs, one at a time. Returns those that neither side has."""
        lost = []
        for digest in dict.fromkeys(digests):
            if (data := other.get(digest)) is not None:
                self.put(data)
            elif self.get(digest) is None:
                lost.append(digest)
        return lost

    def save(self) -> None:
        """Raises `OSError`."""
        for digest, data in list(self._unsaved.items()):
            if self._read(digest) is None:
                self.folder.mkdir(parents=True, exist_ok=True)
                (self.folder / digest).unlink(missing_ok=True)  # a link would lead the write elsewhere
                write_whole(self.folder / digest, data)
            del self._unsaved[digest]

    def get(self, digest: str) -> bytes | None:
        """None if the blob is missing or damaged."""
        return self._unsaved.get(digest) or self._read(digest)

    def of(self, attachment: Attachment) -> bytes | None:
        return attachment.data or self.get(attachment.blob)

    def lack_of(self, attachment: Attachment) -> str:
        return f"{attachment.name} is missing from {self.folder.name}, or has been altered there."

    def _read(self, digest: str) -> bytes | None:
        """The digest and the folder may be someone else's, so neither a path nor a link is followed."""
        if not re.fullmatch("[0-9a-f]{64}", digest):
            return None
        path = self.folder / digest
        try:
            if path.is_symlink() or not path.is_file() or path.stat().st_size > _MAX_BYTES:
                return None
            data = path.read_bytes()
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest() == digest else None
