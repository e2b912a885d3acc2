"""A history that was given, and not asked, as records."""

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.message_dicts import MessageDict, split_turns
from lemon_widgets.storage.lines import parse, to_line
from lemon_widgets.storage.records import HistoryRecord, TurnRecord


def given_history(
    messages: list[MessageDict], parent: str | None, first_id: str, time: str | None = None
) -> tuple[HistoryRecord, list[TurnRecord]]:
    """The records that replace the history, one line for each turn. Raises `Damage` past the limits."""
    turns: list[TurnRecord] = []
    previous = first_id
    for index, turn in enumerate(split_turns(messages)):
        turns.append(TurnRecord(id=f"{first_id}-{index}", parent=previous, messages=turn))
        parse(to_line(turns[-1]))
        previous = turns[-1].id
    start = HistoryRecord(id=first_id, parent=parent, digest=fingerprint(messages), end=previous, time=time)
    return start, turns
