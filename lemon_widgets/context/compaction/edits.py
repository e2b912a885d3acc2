"""Correcting a conversation's summary and undoing a compaction. Each returns the id of the record that it saved."""

from dataclasses import replace

from lemon_widgets.context.history import SentHistory
from lemon_widgets.errors import LemonError
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.records import SummaryRecord, Undo, new_id


def correct(journal: Journal, view: SentHistory, text: str) -> str:
    if not (view.compaction and view.summaries):
        raise LemonError("There is no summary to correct yet.")
    summary = SummaryRecord(
        id=new_id(), first=view.summaries[0].first, last=view.summaries[-1].last, by="user", text=text
    )
    corrected = named(replace(view.compaction, summaries=(summary.id,), manual=True, scoped=True, turn=None))
    journal.add(summary, corrected)
    return corrected.id


def undo(journal: Journal, view: SentHistory) -> str:
    if not view.compaction:
        raise LemonError("There is no compaction to undo.")
    journal.add(record := Undo(id=new_id(), compaction=view.compaction.id, scoped=True))
    return record.id
