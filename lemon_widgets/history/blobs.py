"""Bytes that are too large for a line of the log, kept in a folder beside it under their SHA-256."""

import hashlib
import re
from pathlib import Path

from lemon_widgets.errors import SessionFileError
from lemon_widgets.files import write_whole


class Blobs:
    def __init__(self, session_file: Path) -> None:
        self.folder = session_file.with_suffix(".blobs")

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            write_whole(self.folder / digest, data)
        except OSError as error:
            raise SessionFileError(f"{self.folder.name} could not be written: {error.strerror}.") from None
        return digest

    def get(self, digest: str) -> bytes | None:
        """None if the blob is missing or damaged. The digest comes from a file, so it is never taken for a path."""
        try:
            data = (self.folder / digest).read_bytes() if re.fullmatch("[0-9a-f]{64}", digest) else b""
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest() == digest else None
