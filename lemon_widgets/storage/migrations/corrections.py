"""Corrections of format 5, which name no question and have a digest of each of a row's values."""

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.storage.records import Correction, QuestionRecord


def question_and_row(record: Correction) -> tuple[QuestionRecord, str]:
    """It is taken for the correction of a table that `map` did not make, which is known by all its columns."""
    digests = record.row if isinstance(record.row, dict) else {}
    names = tuple(sorted(digests))
    return QuestionRecord(id="", column=record.column, values=names), fingerprint(
        [digests[name] for name in names]
    )
