"""`compare`: each prompt under each model and preset, as requests, and their replies as scored rows."""

import itertools
import sys
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import Any, NamedTuple

from lemon_widgets.calls.call import begin_call
from lemon_widgets.calls.options import Options
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.context.prompt import system_prompt
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.cases import Case, Cases
from lemon_widgets.evaluation.comparison import Comparison, so_far
from lemon_widgets.evaluation.expectation import Expectation
from lemon_widgets.evaluation.pictures import are_pictures, drawn_rows
from lemon_widgets.evaluation.row import Row, Sent
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.messages import Usage
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest, short_name
from lemon_widgets.provenance import Provenance
from lemon_widgets.redaction import is_path, without_home
from lemon_widgets.replay.site import Site, current_site
from lemon_widgets.runner.batch import Batch, Item, Outcome
from lemon_widgets.runner.runner import answer_batch, saved_notice
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.migrations.tables import as_recorded

_MEASURES = (
    "text",
    "reasoning",
    "finish_reason",
    "seconds",
    "first_token_seconds",
    "tokens_per_second",
    "load_seconds",
)


class Grid(NamedTuple):
    """All that a comparison asks. An empty model is the session's, and `history` has each request follow the conversation."""

    cases: Cases
    models: Sequence[str]
    repeats: int
    history: bool

    def places(self) -> Iterable[tuple[Case, str, int, int]]:
        """Each case, model, variant and repeat, in the order of the rows."""
        return itertools.product(
            self.cases.cases, self.models, range(len(self.cases.variants)), range(self.repeats)
        )

    @property
    def key(self) -> str:
        """That of the call's step in the session file, so it must never change."""
        variants, verb = self.cases.variants, "compare with history" if self.history else "compare"
        prompts = [case.prompt(0) for case in self.cases.cases]
        schema = [variants[0].structure.digest] if variants[0].structure else []
        return key_of(
            verb,
            prompts,
            [preset_digest(each.preset) for each in variants],
            self.models,
            self.repeats,
            *schema,
        )

    def rows(self, items: list[Item], but: Container[int] = ()) -> dict[int, Row]:
        """The unscored rows of the items that are done, by their places."""
        variants, expectations = self.cases.variants, self.cases.expectations
        # A row that the classifier answers alone stands in the column of the model that answers the others.
        models = {item.request.model: item.outcome.model for item in items if item.outcome}
        awaited = {item.request.model for item in items if item.request.needs_model} - models.keys()
        rows = {}
        for place, (item, (case, model, variant, _)) in enumerate(zip(items, self.places(), strict=False)):
            if place not in but and model not in awaited and (result := item.result):
                result = result._replace(model=result.model or models.get(model, model))
                rows[place] = row_of(item, result, case, variants[variant].preset, expectations[variant])
        return rows


def compare(state: State, grid: Grid, options: Options, score: Any, concurrency: int) -> Comparison:
    """The scorers run on the caller's thread, once all replies are there."""
    cases = grid.cases
    is_plain = not grid.history and all(each is None for each in (score, cases.expected, options.structure))
    if are_pictures(state, [variant.preset for variant in cases.variants], grid.models, is_plain=is_plain):
        if not is_plain:
            raise LemonError("Pictures are compared by eye, with no score, expected, schema or history.")
        state.notify(cases.notices)
        return Comparison(
            Analysis(drawn_rows(state, cases.variants, list(grid.places()), fresh=options.fresh))
        )
    scoring = cases.scoring(score)
    state.notify([*cases.notices, *scoring.notices])
    meter, template = Meter("Comparing", "requests"), cases.variants[0].template
    batch = Batch(
        [],
        meter,
        concurrency,
        options.retries,
        options.fresh,
        template,
        None,
        "compared",
        "experiment",
        is_scored=True,
    )

    def saved(items: list[Item]) -> str:
        return f"{len(items):,} of {len(batch.items):,} replies are saved. Run this again to go on."

    with saved_notice(state, batch, saved):
        preview = _Arrivals(grid, batch.items, scoring).html
        state.wait(_answer_grid(state, current_site(), grid, batch), state.progress_bar(preview))
    rows = scoring.scored(list(grid.rows(batch.items).values()))
    return Comparison(Analysis(rows, scoring.names, scoring), cases.table, follows_history=grid.history)


async def _answer_grid(state: State, site: Site | None, grid: Grid, batch: Batch) -> None:
    async with begin_call(state, site, grid.key) as call:
        batch.history = state.history(so_far=True) if grid.history else None
        before = [True, *batch.history.edits] if batch.history else []
        cases, tasks = grid.cases.cases, [variant.task() for variant in grid.cases.variants]
        firsts = [
            await task.requests(
                call,
                as_recorded([case.asked[variant] for case in cases], call.tree),
                is_scored=True,
                fresh=batch.fresh,
            )
            for variant, task in enumerate(tasks)
        ]
        places, seen = (
            {case.number: place for place, case in enumerate(cases)},
            Counter[tuple[str, str, int]](),
        )
        for case, model, variant, repeat in grid.places():
            first = firsts[variant][places[case.number]]
            copy = seen[
                first.key, model, repeat
            ]  # equal rows are asked one by one, each under a key of its own
            seen[first.key, model, repeat] += 1
            batch.items.append(Item(tasks[variant].sample(first._replace(model=model), repeat, copy, before)))
        await answer_batch(call, batch)
        is_new = any(item.is_good and item.outcome and not item.outcome.replayed for item in batch.items)
        if is_new and any(task.preset.mcp_server_ids for task in tasks):
            state.status.notice("A comparison runs without tools, whatever mcp_server_ids says.", once=True)
        call.lead_to(call.before, None, is_new=is_new)


def row_of(item: Item, outcome: Outcome, case: Case, preset: Preset, expectation: Expectation | None) -> Row:
    """A row with no score yet. `preset` is as the user gave it."""
    request, answer = item.request, outcome.answer
    # Checkpoints are told apart by their folders, which the user has written and the file does not hold.
    model = without_home(request.model) if is_path(request.model) else short_name(outcome.model)
    made: dict[str, Any] = {}
    if answer and not answer.has_failed:
        made = {name: getattr(answer.record, name) for name in _MEASURES} | {
            "usage": Usage(answer.record.prompt_tokens, answer.record.completion_tokens),
            "provenance": Provenance.of(answer.batch.provenance, model, answer.time),
            "memory": answer.batch.memory,
        }
    system = sys.intern(system_prompt(request.preset, request.structure))  # all rows of a column share it
    schema = request.structure.sent if request.structure else None
    return Row(
        prompt=request.prompt,
        model=model,
        preset=preset,
        repeat=request.repeat,
        case=case.number,
        expected=case.expected,
        parsed=outcome.parsed,
        error=str(outcome.error) if outcome.error else None,
        replayed=outcome.replayed,
        by=outcome.by,
        confidence=next(iter(outcome.confidence.values()), None),
        _sent=None
        if outcome.by == "classifier"
        else Sent(
            system, request.examples, request.asked, request.preset, schema, request.asked_for == "label"
        ),
        _expectation=expectation,
        _template=request.task.template.parts if request.task and request.task.template else (),
        _is_outage=bool(answer and answer.record.outage),
        **made,
    )


class _Arrivals:
    """The rows of a running comparison in the order of their arrival. A scorer of the user's is called only at the end."""

    def __init__(self, grid: Grid, items: list[Item], scoring: Scoring) -> None:
        self._grid, self._items = grid, items
        self._scoring = scoring if scoring.is_by_equality else None
        self._rows: dict[int, Row] = {}

    def html(self) -> str:
        new = self._grid.rows(self._items, but=self._rows)
        rows = self._scoring.scored(list(new.values())) if self._scoring else new.values()
        self._rows |= zip(new, rows, strict=True)
        return so_far(list(self._rows.values()), "score" if self._scoring else None)
