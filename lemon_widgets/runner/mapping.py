"""`map`: a table's rows as requests, and their replies as new columns."""

from collections.abc import Iterator
from typing import Any

from lemon_widgets.calls.call import begin_batch
from lemon_widgets.calls.options import Options
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.errors import LemonError
from lemon_widgets.labels.questions import MappedColumn, question_of, remember
from lemon_widgets.presets.template import Template
from lemon_widgets.replay.site import Site, current_site
from lemon_widgets.runner.asking import preset_for
from lemon_widgets.runner.batch import Batch, Item, Outcome, items_of
from lemon_widgets.runner.cache import Cache
from lemon_widgets.runner.prompts import Prompts
from lemon_widgets.runner.runner import answer_batch, note_used, saved_notice
from lemon_widgets.runner.task import Asked, Task
from lemon_widgets.schemas.columns import NUMBER, TEXT, Column, kind_of
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.storage.migrations.tables import as_recorded
from lemon_widgets.storage.tree import Tree
from lemon_widgets.tables.frames import column


def map_table(
    state: State, columns: "NewColumns", options: Options, concurrency: int | None, *, saved_only: bool
) -> Any:
    """The table with its new columns. Tables are read and made on the caller's thread, and only asked on the loop."""
    columns.take_recorded(state.journal.tree)
    batch = Batch(
        [], Meter("Asking", "prompts"), concurrency, options.retries, options.fresh, columns.template
    )
    with saved_notice(state, batch, columns.saved):
        work = _answer_rows(state, current_site(), columns, options, batch, saved_only=saved_only)
        state.wait(work, state.progress_bar())
    result, made, notices = columns.table(batch.items)
    for each in made:
        remember(state, each)
    state.notify(notices)
    return result


async def _answer_rows(
    state: State,
    site: Site | None,
    columns: "NewColumns",
    options: Options,
    batch: Batch,
    *,
    saved_only: bool,
) -> None:
    async with begin_batch(state, site, saves=not saved_only) as call:
        task = Task(
            preset_for(call, options), options.structure, columns.template, confidence=columns.confidence
        )
        if task.combination and columns.confidence:
            columns.add_by_column()
        requests = task.requests(
            call, columns.prompts, options.model, fresh=batch.fresh, may_ask=not saved_only
        )
        batch.items += items_of(await requests)
        if saved_only:
            Cache(call, batch.for_model()).take_saved()
            note_used(call, batch)
        else:
            await answer_batch(call, batch)


class NewColumns:
    """The input and the new columns of one `map`. Making one checks all that can be checked before the first request."""

    def __init__(
        self, table: Any, prompt: str | None, structure: Structure | None, into: str, *, confidence: bool
    ) -> None:
        if not (isinstance(into, str) and into):
            raise LemonError(f"into is the name of the new column, not {into!r:.60}.")
        if prompt is None:
            raise LemonError('Say how a row becomes a prompt, here or in the preset: prompt="Label: {text}".')
        self.template, self.confidence = Template(prompt), confidence
        self._prompts, self.structure, self._into = Prompts(table, self.template), structure, into
        self._kind = kind_of(structure.plain_schema, structure.plain_schema) if structure else TEXT
        self._has_fields = self._kind.name == "object"
        self.notices: list[str] = []
        self._taken = taken = set(self._prompts.table.names)
        self._by: str | None = None
        if not self._has_fields and into in taken:
            raise LemonError(f"The table has a column {into!r} already. Name the new one with into=.")
        self._names = [self._free(name, taken) for name in (self._kind.inner if self._has_fields else [into])]
        # By the name that a field has in the reply, which may be an alias.
        self._fields = fields = dict(
            zip(structure.fields if structure and self._has_fields else [""], self._names, strict=False)
        )
        self._confidences = {
            labels.field or "": self._free(f"{fields[labels.field or '']}_confidence", taken)
            for labels in (structure.labels if structure and confidence else ())
            if (labels.field or "") in fields
        }
        self._error = self._free("error", taken)

    def take_recorded(self, tree: Tree) -> None:
        """Let what the rows attach keep the digests under which an earlier release recorded it."""
        self._prompts.texts = as_recorded(self._prompts.texts, tree)

    def add_by_column(self) -> None:
        """Have a column that says whether the classifier or both have answered."""
        self._by = self._free(f"{self._names[0]}_by", self._taken)

    def _free(self, name: str, taken: set[str]) -> str:
        """A name for a new column. No column of the user's is ever replaced."""
        free = f"{self._into}_{name}" if name in taken else name
        if free in taken:
            raise LemonError(
                f"The columns {name!r} and {free!r} are both taken. Choose another prefix with into=."
            )
        if free != name:
            self.notices.append(f"The name {name!r} is taken, so the new column is {free!r}.")
        taken.add(free)
        return free

    @property
    def prompts(self) -> list[Asked]:
        """Equal rows are asked once."""
        return list(dict.fromkeys(text for text in self._prompts.texts if isinstance(text, Asked)))

    def saved(self, saved: list[Item]) -> str:
        """A sentence for a run that has ended early."""
        good = {item.request.asked for item in saved}
        count, total = sum(text in good for text in self._prompts.texts), len(self._prompts.texts)
        return f"{count:,} of {total:,} rows are saved. Run this again to go on, or add saved_only=True for the table so far."

    def table(self, items: list[Item]) -> tuple[Any, list[MappedColumn], list[str]]:
        """The new table, the questions that its new columns answer, and what must be said of it."""
        results = {item.request.asked: item.result for item in items}
        by_prompt = {asked: self._cells(result) for asked, result in results.items()}
        rows = [
            by_prompt[text] if isinstance(text, Asked) else (None, str(text)) for text in self._prompts.texts
        ]
        values, errors = [value for value, _ in rows], [error for _, error in rows]
        if self._has_fields:
            fields = [
                Column(kind, [value and value[name] for value in values])
                for name, kind in self._kind.inner.items()
            ]
        else:
            fields = [Column(self._kind, values)]
        columns, notices = dict(zip(self._names, fields, strict=True)), list(self.notices)
        own = [results[text] if isinstance(text, Asked) else None for text in self._prompts.texts]
        for field, name in self._confidences.items():
            shares = [result.confidence.get(field) if result else None for result in own]
            columns[name] = Column(NUMBER, shares)
            if lacking := sum(s is None and not error for s, error in zip(shares, errors, strict=True)):
                notices.append(
                    f"{name!r} is empty for {lacking:,} of {len(rows):,} rows, for which the server gave no usable logprobs."
                )
        if self._by:
            columns[self._by] = Column(TEXT, [result.by if result else None for result in own])
        columns[self._error] = Column(TEXT, list(map(TEXT.typed, errors)))
        if failed := len(errors) - errors.count(None):
            notices.append(
                f"No result for {failed:,} of {len(rows):,} rows. The column {self._error!r} says why."
            )
        if cut := sum(
            o.answer.record.finish_reason == "length"
            for item in items
            if (o := item.outcome) and o.answer and not o.error
        ):
            notices.append(
                f"Cut off by max_tokens or the end of the window: {cut:,} of {len(items):,} replies."
            )
        repeats = sum(isinstance(text, Asked) for text in self._prompts.texts) - len(items)
        if repeats and items[0].request.preset.sampling.is_random and items[0].request.asked_for != "label":
            notices.append(
                f"Equal rows are asked once, so {repeats:,} of {len(rows):,} share another's sample. "
                "For a sample each, call ask() in a loop."
            )
        table = self._prompts.table.extended(columns)
        return table, list(self._mapped(columns, items, id(table))), notices

    def _mapped(self, columns: dict[str, Column], items: list[Item], table: int) -> Iterator[MappedColumn]:
        given, task = self._prompts.table, items[0].request.task if items else None
        used = sorted({name or given.names[0] for name in self.template.names}) if items else []
        values = [column(given, name) for name in used]
        offered = {each.field or "": each.values for each in self.structure.labels} if self.structure else {}
        for field, name in self._fields.items() if items else ():
            if columns[name].kind.name not in ("list", "object"):
                question = question_of(name, used, offered.get(field), self.template.text)
                known, texts = task.example_answers(field) if task else {}, enumerate(self._prompts.texts)
                examples = {
                    row: known[text] for row, text in texts if isinstance(text, str) and text in known
                }
                yield MappedColumn(question, values, columns[name].values, examples, table)

    def _cells(self, outcome: Outcome | None) -> tuple[Any, str | None]:
        if not outcome or outcome.error or not outcome.answer:
            return None, str((outcome and outcome.error) or "Not asked yet.")
        try:
            return self._kind.typed(
                self.structure.plain(outcome.parsed) if self.structure else outcome.answer.record.text
            ), None
        except (ValueError, OverflowError, TypeError, AttributeError) as error:
            return (
                None,
                f"The reply does not fit its column ({error}). It was: {outcome.answer.record.text:.500}",
            )
