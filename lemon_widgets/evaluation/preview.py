"""A comparison while it runs. A verdict must wait for all replies, or it would invite stopping at a lucky moment."""

from collections.abc import Sequence

from lemon_widgets.evaluation.markup import region
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.sheet import Sheet
from lemon_widgets.evaluation.summary_html import counts, table
from lemon_widgets.evaluation.verdict import columns

_LATEST = 5


def so_far(rows: Sequence[Row], scorer: str | None, *, most: int = _LATEST) -> str:
    """Each column's counts, and the prompts of the last rows, the latest first."""
    if not rows:
        return ""
    first_come = sorted(rows, key=lambda row: (row.case, row.repeat))
    sheet = Sheet(columns(first_come), scorer)
    latest = list(dict.fromkeys(row.case for row in reversed(rows)))[:most]
    return region("Comparison", table(sheet, latest, counts(sheet)))
