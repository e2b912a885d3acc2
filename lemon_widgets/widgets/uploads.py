"""Files that arrive from the browser in pieces, and wait for the message that they go with."""

import base64

from lemon_widgets.attachments.files import refuse_oversize
from lemon_widgets.attachments.values import Upload, attachments_of
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment
from lemon_widgets.widgets.view import Value


class Uploads:
    def __init__(self) -> None:
        self._arriving: dict[str, bytearray] = {}
        self._read: dict[str, list[Attachment]] = {}

    def receive(self, key: str, name: str, size: int, start: int, data: str) -> None:
        """The last piece has the file read, so one that cannot be is refused at once."""
        refuse_oversize(name, size)
        self._arriving.setdefault(key, bytearray())[start:] = base64.b64decode(data)
        if len(self._arriving[key]) >= size:
            self._read[key] = attachments_of(Upload(name, bytes(self._arriving.pop(key))))

    def get(self, files: list[Value]) -> list[Attachment]:
        if lost := [file["name"] for file in files if file["key"] not in self._read]:
            raise LemonError(f"{lost[0]} has not arrived. Remove it, and attach it again.")
        return [part for file in files for part in self._read[file["key"]]]

    def forget(self, key: str) -> None:
        self._arriving.pop(key, None)
        self._read.pop(key, None)
