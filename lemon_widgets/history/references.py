"""Which blobs some records refer to."""

from collections.abc import Iterable, Iterator

from lemon_widgets.history.records import MediaRecord, Record, RunRecord, TurnRecord, VectorsRecord
from lemon_widgets.message_dicts import from_dict


def blobs_of(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if isinstance(record, MediaRecord | VectorsRecord):
            yield record.blob
        elif isinstance(record, TurnRecord):
            with_parts = (message for message in record.messages if isinstance(message.get("content"), list))
            yield from (part.blob for message in with_parts for part in from_dict(message).attachments)
        elif isinstance(record, RunRecord) and record.attachments:
            message = from_dict({"role": "user", "content": list(record.attachments)})
            yield from (part.blob for part in message.attachments)
