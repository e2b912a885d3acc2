"""The lines of a log, whichever format each has, as present records."""

from lemon_widgets.storage.lines import checked, from_line, parse
from lemon_widgets.storage.migrations import format3, format4, presets
from lemon_widgets.storage.records import Record
from lemon_widgets.storage.tree import Tree

# Later formats only add records and fields.
_FIRST_WITH_TODAYS_LINES = 5


class RecordReader:
    """Reads one file. A merge mixes formats, so after an older header each line is known by its content."""

    def __init__(self) -> None:
        self._events = format3.Events()
        self._has_older = False

    def records(self, line: bytes, *, first: bool) -> list[Record]:
        """A line's records. Raises `ValueError` if it is not JSON, and `Damage` if it is no record."""
        if not self._has_older:
            record = from_line(line, first=first)
            self._has_older |= (
                record.type == "lemon-session" and record.schema_version < _FIRST_WITH_TODAYS_LINES
            )
            return [record]
        value = parse(line)
        kind = value.get("type") if isinstance(value, dict) else None
        if kind == "run":
            return [*format4.answer_of(value).records]
        if kind in ("state", "turn", "history", "compaction"):
            return self._events.take(format4.with_tool_facts(value))
        return [checked(presets.settings_line(value) if kind == "settings" else value)]

    def missing_steps(self, tree: Tree) -> list[Record]:
        """The steps that a file of format 3 lacks, once all of it has been read."""
        return [] if tree.steps else self._events.steps(tree)
