"""Which blobs some records refer to."""

from collections.abc import Iterable, Iterator

from lemon_widgets.message_dicts import from_dict
from lemon_widgets.storage.records import AnswerRecord, MediaRecord, Record, TurnRecord, VectorsRecord


def blobs_of(records: Iterable[Record]) -> Iterator[str]:
    for record in records:
        if isinstance(record, MediaRecord | VectorsRecord):
            yield record.blob
        elif isinstance(record, TurnRecord):
            with_parts = (message for message in record.messages if isinstance(message.get("content"), list))
            yield from (part.blob for message in with_parts for part in from_dict(message).attachments)
        elif isinstance(record, AnswerRecord) and record.attachments:
            message = from_dict({"role": "user", "content": list(record.attachments)})
            yield from (part.blob for part in message.attachments)
