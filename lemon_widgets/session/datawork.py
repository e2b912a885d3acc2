"""Work outside the conversation, on the caller's thread, where tables are read and scorers run."""

import contextlib
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, TypeVar

from lemon_widgets import loop
from lemon_widgets.display.batch import BatchOutput, Preview
from lemon_widgets.display.reply import Reply, reply_of_run
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.checks import Verification
from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.experiment import Experiment, cases_of
from lemon_widgets.evaluation.judge import VERDICT, Judge
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.evaluation.side_by_side import PAGE, SideBySide
from lemon_widgets.generation.schema import Structure, structure_of
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.site import clicking, current_site
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.runner.runner import Plan
from lemon_widgets.session.batches import Batches, Order
from lemon_widgets.session.mediawork import MediaWork
from lemon_widgets.session.options import Overrides, counted
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.tables.mapping import Mapping

T = TypeVar("T")


class DataWork:
    def __init__(
        self, batches: Batches, status: Status, blobs: Blobs, check_caller: Callable[[], None]
    ) -> None:
        """`check_caller` raises where waiting for the session would never end."""
        self._batches, self._status, self._check_caller = batches, status, check_caller
        self._blobs = blobs
        self.media = MediaWork(batches, self._wait)

    def ask(
        self,
        text: Asked,
        structure: Structure | None,
        preset: Preset | None,
        overrides: Overrides | None,
        retries: int,
        fresh: bool,
    ) -> Reply:
        plan = Plan(retries=counted("retries", retries, 0), fresh=fresh)
        (item,) = self._answered(Order([text], [], plan, structure, preset, overrides))
        if item.error or not item.run:
            raise item.error or LemonError("Stopped.")
        if overrides and overrides.logprobs and not item.run.logprobs:
            self._notify(["The server gave no logprobs for this reply."])
        return reply_of_run(
            item.run, item.model, item.preset.name, item.parsed, self._blobs, replayed=item.replayed
        )

    def map(
        self,
        table: Any,
        prompt: str,
        structure: Structure | None,
        into: str,
        preset: Preset | None,
        overrides: Overrides | None,
        *,
        concurrency: int | None,
        retries: int,
        fresh: bool,
        saved_only: bool,
    ) -> Any:
        at_once = None if concurrency is None else counted("concurrency", concurrency)
        plan = Plan("Asking", "prompts", None, at_once, counted("retries", retries, 0), fresh, whole=True)
        mapping = Mapping(table, prompt, structure, into)
        order = Order(mapping.prompts, [], plan, structure, preset, overrides, saved_only=saved_only)
        with self._if_ended_early(order.items, mapping.saved):
            self._answered(order)
        result, notices = mapping.table(order.items)
        self._notify(notices)
        return result

    def compare(
        self,
        session: object,
        data: Any,
        presets: list[Preset],
        models: list[str],
        server: Callable[[], str],
        *,
        prompt: str | None,
        expected: Any,
        schema: Any,
        score: Any,
        repeats: int,
        history: bool,
        concurrency: int,
        retries: int,
        fresh: bool,
    ) -> Comparison:
        cases, notices = cases_of(data, prompt, expected)
        experiment = Experiment(
            cases, presets, models, counted("repeats", repeats), bool(history), structure_of(schema)
        )
        if all(preset.applies_to == ("image",) for preset in presets):
            if history or not (score is None and expected is None and schema is None):
                raise LemonError("Pictures are compared by eye, with no score, expected, schema or history.")
            self._notify(notices)
            return Comparison(self.media.grid(experiment, fresh=fresh), session)
        scoring = Scoring(score, expected, [case.expected for case in cases], experiment.structure)
        at_once, items = counted("concurrency", concurrency), list[Item]()
        plan = Plan(
            "Comparing", "runs", None, at_once, counted("retries", retries, 0), fresh, is_experiment=True
        )
        self._notify(notices)
        with self._if_ended_early(items, _saved_runs):
            work = self._batches.compare(current_site(), experiment, items, plan, server)
            self._wait(work, lambda: _so_far(experiment, items))
        return Comparison(scoring.scored(experiment.rows(items)), session, scoring.names)

    def judge(self, criterion: str, model: str | None, preset: Preset | None) -> Judge:
        # The session's own system prompt and temperature would make the verdicts depend on what is running.
        own = preset or Preset(name="Judge", sampling={"temperature": 0})
        plan = Plan("Judging", "replies", concurrency=None, is_experiment=bool(model), whole=True)
        order = Order([], [], plan, structure_of(VERDICT), own, model=model or "")
        return Judge(criterion, lambda prompts: self._answered(order._replace(prompts=prompts, items=[])))

    def verify(self, sample: int | None) -> Verification:
        return self._wait(
            self._batches.verify(current_site(), None if sample is None else counted("sample", sample))
        )

    def embed(self, texts: Any, model: str | None, *, fresh: bool) -> list[list[float]]:
        from lemon_widgets.media.embedding import checked_texts

        return self._wait(self._batches.embed(current_site(), checked_texts(texts), model, fresh=fresh))

    def _wait(self, work: Coroutine[Any, Any, T], view: Preview | None = None) -> T:
        """A widget shows its own progress and notices, so a click has no output."""
        try:
            self._check_caller()
        except LemonError:
            work.close()
            raise
        return loop.Job(work).wait() if clicking.get() else BatchOutput(self._status, view).wait(work)

    def _notify(self, notices: list[str]) -> None:
        async def notify() -> None:
            for notice in notices:
                self._status.notice(notice)

        if notices:
            self._wait(notify())

    def _answered(self, order: Order) -> list[Item]:
        self._wait(self._batches.ask(current_site(), order))
        return order.items

    @contextlib.contextmanager
    def _if_ended_early(self, items: list[Item], saved: Callable[[list[Item]], str]) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, LemonError) as error:
            if any(item.is_done for item in items) or (items and isinstance(error, KeyboardInterrupt)):
                self._notify([saved(items)])
            raise


def _saved_runs(items: list[Item]) -> str:
    count = sum(bool(item.run and not item.error) for item in items)
    return f"{count:,} of {len(items):,} runs are saved. Run this again to go on."


def _so_far(experiment: Experiment, items: list[Item]) -> str:
    """The latest prompts that have a reply. A verdict must wait for them all, or it would invite stopping at a lucky moment."""
    width = len(experiment.models) * len(experiment.presets) * experiment.repeats
    latest = max(
        (index for index, item in enumerate(items) if item.is_done and not item.replayed), default=None
    )
    if latest is None:
        return ""
    end = latest // width + 1
    start = max(end - PAGE // 2, 0)
    shown = experiment._replace(cases=experiment.cases[start:end]).rows(
        items[start * width : end * width], items[latest].model
    )
    table = SideBySide(shown)
    return table.page(table.cases[::-1])
