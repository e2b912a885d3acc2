"""Which blobs some records refer to."""

from collections.abc import Iterable, Iterator

from lemon_widgets.message_dicts import from_dict
from lemon_widgets.storage.records import InputRecord, MediaRecord, Record, TurnRecord, VectorsRecord


def blobs_of(records: Iterable[Record]) -> Iterator[tuple[str, bool]]:
    """Each blob's digest, and whether it belongs beside the session file."""
    for record in records:
        messages = record.messages if isinstance(record, TurnRecord) else []
        if isinstance(record, MediaRecord | VectorsRecord):
            yield record.blob, True
        elif isinstance(record, InputRecord) and record.attachments:
            messages = [{"role": "user", "content": list(record.attachments)}]
        for message in messages:
            if isinstance(message.get("content"), list):
                yield from ((part.blob, part.is_sent_whole) for part in from_dict(message).attachments)
