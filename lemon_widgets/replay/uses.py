"""Tracks which recorded answers, media, vectors and timings each cell uses, so that unused ones can be left out."""

from collections.abc import Callable, Iterable, Set
from typing import NamedTuple

from lemon_widgets.replay.site import Site
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import ResultRecord, Step, UsesRecord

RecordedResult = Answer | ResultRecord


class _Execution(NamedTuple):
    """What one execution of a cell has used. A group is the batch of an answer, or any other result by itself."""

    id: str | None
    results: set[str]
    groups: set[str]
    is_recorded: bool = False


class UsedResults:
    """The results that each cell uses: by row if it has run in this kernel, and else by batch."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._now: dict[str, _Execution] = {}

    def note(self, site: Site | None, results: Iterable[RecordedResult]) -> bool:
        """Note that the cell at `site` has used `results`. Returns whether that added a record to the journal."""
        place, execution = _place(site), site.execution if site else None
        if place not in self._now or self._now[place].id != execution:
            self._now[place] = _Execution(execution, set(), set())
        now = self._now[place]
        groups = set()
        for result in results:
            now.results.add(_id(result))
            groups.add(_group(result))
        now.groups.update(groups)
        if new := groups - self.recorded(site):
            # A loop of calls adds to its record, which would otherwise be written whole for each.
            ids = tuple(sorted(new if now.is_recorded else now.groups))
            self._journal.add(UsesRecord(place=place, ids=ids, more=now.is_recorded))
            self._now[place] = now._replace(is_recorded=True)
        return bool(new)

    def recorded(self, site: Site | None) -> Set[str]:
        return self._journal.tree.uses.get(_place(site), frozenset())

    def seen_from(self, site: Site | None, steps: list[Step]) -> Callable[[RecordedResult], bool]:
        """A test of whether a result is used by a cell that has run, or by one above `site` that has not."""
        tree, index = self._journal.tree, site.notebook.index if site and site.notebook else None

        def has_not_run(place: str | None) -> bool:
            if index is None:  # a script runs whole
                return not self._now
            end = index.get(site.cell or "", len(index)) if site else len(index)
            return place not in self._now and index.get(place or "", end) < end

        results = {key for execution in self._now.values() for key in execution.results}
        groups = {key for place, ids in tree.uses.items() if has_not_run(place) for key in ids}
        # A cell that ran before uses were recorded may have used anything that no other is known to have.
        calls = (step for step in steps if step.call.startswith(("batch:", "compare:")))
        is_open = not self._now or any(
            has_not_run(step.cell) and step.cell not in tree.uses for step in calls
        )
        claimed = {key for record in tree.records if isinstance(record, UsesRecord) for key in record.ids}
        return lambda result: (
            _id(result) in results or _group(result) in groups or (is_open and _group(result) not in claimed)
        )


def _place(site: Site | None) -> str:
    return (site.cell or site.line or "") if site else ""


def _id(result: RecordedResult) -> str:
    return result.record.id if isinstance(result, Answer) else result.id


def _group(result: RecordedResult) -> str:
    return result.batch.id if isinstance(result, Answer) else result.id
