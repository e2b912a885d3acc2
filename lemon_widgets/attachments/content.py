"""The stored form of an attachment that is sent as text. It is in pieces, so that a part of it can be sent."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from pydantic import TypeAdapter

from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended
from lemon_widgets.messages import Attachment, AttachmentKind

MAX_CHARACTERS = 5_000_000


class Content(NamedTuple):
    """An array's pieces are its rows, a PDF's its pages, and a folder's its files. Any other text is one piece.

    Blobs hold these fields by their position.
    """

    pieces: Sequence[str]
    # A line of column names. Only the blob of a table from before tables had types has one.
    header: str = ""
    # An array's statistics, and the number of its rows that no window could hold, which are not kept.
    summary: str = ""
    left_out: int = 0
    # Only a CSV or TSV file has one. Its text becomes a typed table once it does not fit, so a replay is quick.
    delimiter: str = ""
    # The file, and any page, that each piece of a folder is.
    labels: Sequence[str] = ()

    @classmethod
    def read(cls, data: bytes) -> "Content":
        """Raises `ValueError` for other bytes, at which a session file may point."""
        return TypeAdapter(cls).validate_json(data)

    def whole(self, kind: AttachmentKind) -> str:
        """All of its text."""
        if labelled := self.labelled(kind):
            return "\n\n".join(f"[{label}]\n{piece}" for label, piece in labelled)
        return "\n".join([self.header, *self.pieces] if self.header else self.pieces)

    def labelled(self, kind: AttachmentKind) -> list[tuple[str, str]]:
        """Each piece with its file or page, or nothing if the pieces have neither."""
        pages = (f"page {number}" for number in range(1, len(self.pieces) + 1) if kind == "pdf")
        return list(zip(self.labels or pages, self.pieces, strict=False))

    def source(self, about: str) -> bytes:
        """What its digest is made from. The statistics are no part, as their last digits vary between machines."""
        return json.dumps([self.pieces, self.header, about, *self.labels]).encode()

    def attached(
        self, name: str, kind: AttachmentKind, about: str, rest: bytes = b"", lacks: Iterable[str] = ()
    ) -> Attachment:
        """It as an attachment. `rest` is a hash of the rows that are not kept, so that a change there counts.

        `lacks` names what else the file holds, which both the user and the model are told.
        """
        lacking = "; ".join(filter(None, lacks))
        about += f", without {lacking}" if lacking else ""
        if kind != "table" and not self.delimiter and (size := sum(map(len, self.pieces))) > MAX_CHARACTERS:
            raise LemonError(
                f"{name} has {size:,} characters of text, and the limit is {MAX_CHARACTERS:,}. Attach a part of it."
            )
        data = mended(json.dumps(self, ensure_ascii=False)).encode()
        part = stored(name, kind, about, "application/json", data, source=self.source(about) + rest)
        return replace(part, lacks=lacking)


def stored(
    name: str,
    kind: AttachmentKind,
    about: str,
    mime: str,
    data: bytes,
    *,
    source: bytes = b"",
    tokens: int = 0,
) -> Attachment:
    """An attachment of `data`. If that was made from something else, `source` is what replay knows it by."""
    blob = hashlib.sha256(data).hexdigest()
    digest = hashlib.sha256(source).hexdigest() if source else blob
    return Attachment(mended(name), kind, digest[:32], mended(about), blob, mime, tokens, data=data)


def text_attachment(name: str, text: str, kind: AttachmentKind = "document") -> Attachment:
    return Content([text]).attached(name, kind, pluralized(len(text.splitlines()), "line"))
