"""`tune` on the caller's thread, where scorers run: many batches under one progress bar."""

from collections.abc import Coroutine, Sequence
from typing import Any, TypeVar

from lemon_widgets.display.batch import BatchOutput
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.cases import Arm
from lemon_widgets.presets.diff import load_fields
from lemon_widgets.replay.site import current_site
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.runner.progress import Meter
from lemon_widgets.runner.runner import Plan
from lemon_widgets.session.batches import Batches
from lemon_widgets.session.options import Options
from lemon_widgets.status import Progress, Status
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.result import Tuning
from lemon_widgets.tuning.trials import Trials
from lemon_widgets.tuning.tuner import tuned

T = TypeVar("T")


class TuneWork:
    def __init__(self, batches: Batches, status: Status, session: object, problem: Problem) -> None:
        self._batches, self._status, self._session, self._problem = batches, status, session, problem
        self._site, self._output = current_site(), BatchOutput(status)
        self._meter = Meter(lambda _: None, Progress("Tuning", 0, problem.max_requests, "rows"))
        self._trials = Trials(problem, self._ask)
        self._items: list[Item] = []

    def run(self) -> Tuning:
        with self._output.shared():
            self._notify(self._problem.notices)
            try:
                return tuned(self._problem, self._trials, self._nearest, self._expect, self._session)
            except (KeyboardInterrupt, LemonError):
                if self._trials.rows_asked or any(item.is_good for item in self._items):
                    self._notify(["The replies so far are saved. Run this again to go on."])
                raise

    def _ask(self, arm: Arm, prompts: list[Asked]) -> list[Item]:
        loads = [load_fields(start.preset) for start in self._problem.starts]
        differ = any(load != loads[0] for load in loads)
        plan = Plan(
            "Tuning", concurrency=None, whole=True, meter=self._meter, is_trial=True, loads_exactly=differ
        )
        options, self._items = Options(arm.preset, structure=arm.structure), []
        self._meter.expect(None, self._trials.rows_asked)
        self._wait(self._batches.rows(self._site, prompts, self._items, options, plan, template=arm.template))
        return self._items

    def _nearest(self, texts: list[str], questions: list[str], count: int) -> list[tuple[int, ...]]:
        return self._wait(self._batches.nearest(self._site, texts, questions, count))

    def _expect(self, more: int) -> None:
        self._meter.expect(self._trials.rows_asked + more, self._trials.rows_asked)

    def _notify(self, notices: Sequence[str]) -> None:
        async def notify() -> None:
            for notice in notices:
                self._status.notice(notice)

        self._wait(notify())

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return self._output.start(work).wait(self._output.tick)
