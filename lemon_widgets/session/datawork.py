"""Work outside the conversation, on the caller's thread, where tables are read and scorers run."""

import contextlib
from collections.abc import Callable, Coroutine, Iterator, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from lemon_widgets import loop
from lemon_widgets.display.batch import BatchOutput, Preview
from lemon_widgets.display.reply import Reply, reply_of_item
from lemon_widgets.errors import LemonError
from lemon_widgets.evaluation.cases import Cases
from lemon_widgets.evaluation.checks import Verification
from lemon_widgets.evaluation.comparison import Comparison
from lemon_widgets.evaluation.experiment import Experiment, row_of
from lemon_widgets.evaluation.judge import VERDICT, Judge
from lemon_widgets.evaluation.preview import so_far
from lemon_widgets.evaluation.row import Row
from lemon_widgets.evaluation.scoring import Scoring
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.options import REQUEST_OPTIONS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.site import clicking, current_site
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.runner.mapping import Mapping
from lemon_widgets.runner.runner import Plan
from lemon_widgets.schemas.structure import structure_of
from lemon_widgets.session.batches import Batches
from lemon_widgets.session.mediawork import MediaWork
from lemon_widgets.session.options import Options, counted
from lemon_widgets.status import Status
from lemon_widgets.storage.blobs import Blobs

if TYPE_CHECKING:
    from lemon_widgets.tuning.problem import Problem
    from lemon_widgets.tuning.result import Tuning

T = TypeVar("T")


class DataWork:
    def __init__(
        self, batches: Batches, status: Status, blobs: Blobs, check_caller: Callable[[], None]
    ) -> None:
        """`check_caller` raises where waiting for the session would never end."""
        self._batches, self._status, self._check_caller = batches, status, check_caller
        self._blobs = blobs
        self.media = MediaWork(batches, status, self._wait)

    def ask(self, asked: Asked, options: Options) -> Reply:
        item = self._wait(self._batches.ask(current_site(), asked, options))
        if item.error or not item.answer:
            raise item.error or LemonError("Stopped.")
        if options.logprobs and not item.answer.record.logprobs:
            self._notify(["The server gave no logprobs for this reply."])
        return reply_of_item(item, item.answer, self._blobs)

    def map(self, mapping: Mapping, options: Options, concurrency: int | None, *, saved_only: bool) -> Any:
        at_once = None if concurrency is None else counted("concurrency", concurrency)
        plan, items = Plan("Asking", "prompts", at_once, whole=True), list[Item]()
        with self._if_ended_early(items, mapping.saved):
            self._wait(
                self._batches.rows(
                    current_site(),
                    mapping.prompts,
                    items,
                    options,
                    plan,
                    template=mapping.template,
                    saved_only=saved_only,
                )
            )
        result, notices = mapping.table(items)
        self._notify(notices)
        return result

    def compare(
        self,
        session: object,
        cases: Cases,
        experiment: Experiment,
        options: Options,
        score: Any,
        concurrency: int,
    ) -> Comparison:
        is_plain = not experiment.history and all(
            each is None for each in (score, cases.expected, options.structure)
        )
        if self._draws(experiment, is_plain=is_plain):
            if not is_plain:
                raise LemonError("Pictures are compared by eye, with no score, expected, schema or history.")
            self._notify(cases.notices)
            return Comparison(self.media.grid(experiment, fresh=options.fresh), session)
        scoring, at_once, items = cases.scoring(score), counted("concurrency", concurrency), list[Item]()
        plan = Plan("Comparing", "requests", at_once, options.retries, is_experiment=True)
        self._notify([*cases.notices, *scoring.notices])
        with self._if_ended_early(
            items,
            lambda saved: f"{len(saved):,} of {len(items):,} replies are saved. Run this again to go on.",
        ):
            work = self._batches.compare(current_site(), experiment, items, plan, fresh=options.fresh)
            self._wait(work, _Arrivals(experiment, items, scoring).html)
        rows = scoring.scored(experiment.rows(items))
        return Comparison(
            rows, session, scoring.names, scoring, cases.table, follows_history=experiment.history
        )

    def _draws(self, experiment: Experiment, *, is_plain: bool) -> bool:
        """Whether a comparison is one of pictures: by its presets' kinds, or else their options, or else the model."""
        presets = experiment.presets
        if all(preset.applies_to == ("image",) for preset in presets):
            return True
        if not is_plain or any({"all", "image"}.isdisjoint(preset.applies_to) for preset in presets):
            return False
        options = {key for preset in presets for key in load_fields(preset) | live_fields(preset)}
        options -= {"seed", "engine_hint"}  # any kind of model has these
        if options and options <= {*REQUEST_OPTIONS["image"], "sdcpp_args"}:
            return True
        return self._wait(self._batches.draws(current_site(), experiment.models))

    def tune(self, session: object, problem: "Problem") -> "Tuning":
        from lemon_widgets.session.tunework import TuneWork

        self._check_caller()
        return TuneWork(self._batches, self._status, session, problem).run()

    def tune_speed(
        self, session: object, prompt: str | None, preset: Preset | None, seconds: float, *, fresh: bool
    ) -> "Tuning":
        from lemon_widgets.tuning.speed_result import speed_tuning

        work = self._batches.time_options(current_site(), prompt, preset, seconds, fresh=fresh)
        record, start, text, replayed = self._wait(work)
        return speed_tuning(record, start, text, session, replayed=replayed)

    def judge(self, criterion: str, model: str | None, preset: Preset | None) -> Judge:
        # The session's own system prompt and temperature would make the verdicts depend on what is running.
        own = preset or Preset(name="Judge", sampling={"temperature": 0})
        options = Options(own, structure=structure_of(VERDICT), retries=1)
        plan = Plan("Judging", "replies", concurrency=None, is_experiment=bool(model), whole=True)

        def ask(prompts: list[Asked]) -> list[Item]:
            items: list[Item] = []
            self._wait(self._batches.rows(current_site(), prompts, items, options, plan, model=model or ""))
            return items

        return Judge(criterion, ask)

    def verify(self, session: object, sample: int | None) -> Verification:
        count = None if sample is None else counted("sample", sample)
        return Verification(*self._wait(self._batches.verify(current_site(), count)), session)

    def embed(self, texts: Any, model: str | None, *, fresh: bool) -> list[list[float]]:
        from lemon_widgets.media.embedding import checked_texts

        return self._wait(self._batches.embed(current_site(), checked_texts(texts), model, fresh=fresh))

    def _wait(self, work: Coroutine[Any, Any, T], preview: Preview | None = None) -> T:
        """A widget shows its own progress and notices, so a click has no output."""
        try:
            self._check_caller()
        except LemonError:
            work.close()
            raise
        return loop.Job(work).wait() if clicking.get() else BatchOutput(self._status, preview).wait(work)

    def _notify(self, notices: Sequence[str]) -> None:
        async def notify() -> None:
            for notice in notices:
                self._status.notice(notice)

        if notices:
            self._wait(notify())

    @contextlib.contextmanager
    def _if_ended_early(self, items: list[Item], saved: Callable[[list[Item]], str]) -> Iterator[None]:
        try:
            yield
        except (KeyboardInterrupt, LemonError) as error:
            if any(item.is_done for item in items) or (items and isinstance(error, KeyboardInterrupt)):
                self._notify([saved(loop.call(lambda: self._batches.saved(items)))])
            raise


class _Arrivals:
    """The rows of a comparison in the order of their arrival. A scorer of the user's is called only at the end."""

    def __init__(self, experiment: Experiment, items: list[Item], scoring: Scoring) -> None:
        self._experiment, self._items = experiment, items
        self._scoring = scoring if scoring.is_by_equality else None
        self._rows: dict[int, Row] = {}

    def html(self) -> str:
        arms, places = self._experiment.arms, zip(self._items, self._experiment.grid(), strict=False)
        new = {
            index: row_of(item, case, arms[arm].preset, repeat)
            for index, (item, (case, _, arm, repeat)) in enumerate(places)
            if item.is_done and index not in self._rows
        }
        rows = self._scoring.scored(list(new.values())) if self._scoring else new.values()
        self._rows |= zip(new, rows, strict=True)
        return so_far(list(self._rows.values()), "score" if self._scoring else None)
