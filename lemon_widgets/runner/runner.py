"""Answering a batch: replay what is recorded, load what the rest needs, and have a pool of workers ask for it."""

import contextlib
import functools
import time
from collections.abc import Callable, Hashable, Iterable, Iterator

from lemon_widgets import loop
from lemon_widgets.calls.call import Call
from lemon_widgets.calls.lookup import look_up
from lemon_widgets.calls.state import State
from lemon_widgets.context.prompt import examples_cost, refuse_examples, system_prompt
from lemon_widgets.errors import LemonError, ServerError, Unreachable
from lemon_widgets.generation.gate import Gate
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.loading import Need, Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.settings import Settings
from lemon_widgets.runner.batch import Batch, Item, Outcome
from lemon_widgets.runner.cache import Cache, Origin
from lemon_widgets.runner.pool import Pool
from lemon_widgets.runner.worker import Worker

_CHANGES_IN_A_ROW = 3
_LEAST_REPLY = 16


async def answer_batch(call: Call, batch: Batch) -> None:
    """Give every item an outcome, from the session file or from the model. New ones are saved as they arrive."""
    batch = batch.for_model()
    state, cache = call.state, Cache(call, batch)
    try:
        ask, lacking = Runner(call, batch, cache).ask, functools.partial(_lacking, batch)
        await look_up(state, state.selection.mode, cache.whole(), ask, lacking=lacking, stale=cache.make_do)
    finally:
        note_used(call, batch)
    biased = (item for item in batch.items if item.request.preset.label_bias and item.is_good)
    if blind := sum(not item.outcome.confidence for item in biased if item.outcome):
        state.status.notice(
            f"label_bias had no effect on {blind:,} of {len(batch.items):,} replies, for want of usable logprobs."
        )


def note_used(call: Call, batch: Batch) -> None:
    """Record that the cell uses these answers, and say what must be known of those that were replayed."""
    answered = [
        (outcome, outcome.answer) for item in batch.items if (outcome := item.outcome) and outcome.answer
    ]
    replayed = [(outcome.model, answer.batch) for outcome, answer in answered if outcome.replayed]
    for model, record in {record.id: (model, record) for model, record in replayed}.values():
        call.state.weights.note_replay(model, record.provenance)
    if cut := sum(bool(record.cut_to) for _, record in replayed):
        call.state.status.notice(f"Replayed replies that were made on a part of their attachments: {cut:,}.")
    call.note_used((answer for _, answer in answered), is_new=len(replayed) < len(answered))


@contextlib.contextmanager
def saved_notice(state: State, batch: Batch, sentence: Callable[[list[Item]], str]) -> Iterator[None]:
    """If the block ends early, give a notice on the items whose good answers have reached the file."""

    def saved() -> list[Item]:
        unsaved = set(map(id, state.journal.unsaved))
        answers = ((item, item.outcome.answer) for item in batch.items if item.outcome and item.is_good)
        classified = [
            item for item in batch.items if item.request.prediction and not item.request.needs_model
        ]
        return [
            *classified,
            *(item for item, answer in answers if answer and id(answer.record) not in unsaved),
        ]

    try:
        yield
    except (KeyboardInterrupt, LemonError) as error:
        if any(item.outcome for item in batch.items) or (
            batch.items and isinstance(error, KeyboardInterrupt)
        ):
            state.notify([sentence(loop.call(saved))])
        raise


class Runner:
    """Asks the server for the items of a batch that have no outcome. With no `cache` it records nothing."""

    def __init__(self, call: Call, batch: Batch, cache: Cache | None) -> None:
        self._call, self._state, self._runtime = call, call.state, call.state.runtime
        self._batch, self._cache, self._is_experiment = batch, cache, batch.loading == "experiment"
        self._picked: str | None = None

    async def ask(self) -> list[Item]:
        batch, runtime, status = self._batch, self._runtime, self._state.status
        names_models = any(item.request.model for item in batch.items)
        if batch.items and (self._is_experiment or names_models or (self._cache and self._cache.has_any())):
            await with_retries(runtime.observe, status)
            for alike in _by_settings(batch.items) if self._cache else ():
                await self._take_recorded(alike)
        if not (missing := batch.missing):
            return batch.items
        self._picked = runtime.name  # before a load changes which one that is
        groups = await self._by_load(missing) if self._is_experiment else [batch.items]
        async with contextlib.AsyncExitStack() as stack:
            if self._is_experiment:
                await stack.enter_async_context(runtime.loader.restoring())
            if batch.meter:
                stack.enter_context(batch.meter.shown(status, len(batch.items), len(missing)))
            for group in groups:
                await self._ask_group(group)
        return batch.items

    def _wanted(self, item: Item) -> str | None:
        return item.request.model or self._runtime.model

    async def _take_recorded(self, alike: list[Item]) -> None:
        """Before anything is loaded: refuse a model that the server lacks, and take what its weights have answered."""
        runtime, first = self._runtime, alike[0]
        name = self._wanted(first) or runtime.name
        if name and not all(item.outcome for item in alike):
            if not (first.request.model or runtime.is_named(name) or runtime.server.known(name)):
                raise runtime.missing(name)
            await runtime.server.find_or_fetch(name)
        if self._cache and (model := runtime.server.known(name)):
            origin = Origin(model.name, runtime.server.model_identity(model.name))
            self._cache.take(alike, origin, runtime.loader.window(model.name))

    async def _by_load(self, missing: list[Item]) -> list[list[Item]]:
        """An experiment's items by model and load options, those that need no load first. It tells the user the cost."""
        runtime, loads = self._runtime, dict[Hashable, tuple[bool, str]]()
        for alike in _by_settings(missing):
            name, preset = runtime.name_for(self._wanted(alike[0])), alike[0].request.preset
            await self._check_examples(alike, None, max(preset.recipe_options.ctx_size or 0, 0))
            options = fingerprint([name, runtime.loader.options(name, preset)])
            loads[alike[0].request.settings] = runtime.loader.needs_load(name, preset), options
        groups: dict[tuple[bool, str], list[Item]] = {}
        for item in self._batch.items:
            if load := loads.get(item.request.settings):
                groups.setdefault(load, []).append(item)
        count = sum(needs_load for needs_load, _ in groups)
        restoring = ", and one to restore what is loaded" if count and runtime.server.loaded else ""
        self._state.status.notice(
            f"Requests to make: {len(missing):,}. They need {count} reload{'' if count == 1 else 's'}{restoring}."
        )
        return [groups[key] for key in sorted(groups, key=lambda key: key[0])]

    async def _ask_group(self, group: list[Item]) -> None:
        """Ask items that one loaded model can answer, and begin again if another client changes that model."""
        batch, gate, changes = self._batch, Gate(), 0
        pool = Pool(self._runtime.loader, self._keep, probes=bool(batch.meter), is_scored=batch.is_scored)
        while changes < _CHANGES_IN_A_ROW:
            done = sum(bool(item.outcome) for item in group)
            workers = {
                alike[0].request.settings: await self._worker(alike, gate) for alike in _by_settings(group)
            }
            if batch.meter:
                batch.meter.begin(sum(bool(item.outcome) for item in group) - done)
            work = [
                (item, worker)
                for item in group
                if not item.outcome and (worker := workers[item.request.settings])
            ]
            if not work or await pool.ask(
                work, batch.concurrency or await self._slots(work[0][1].target.model)
            ):
                return
            changes = 1 if any(item.outcome for item, _ in work) else changes + 1
            self._state.status.notice(
                f"The server changed how it runs {work[0][1].target.model} meanwhile. What it answered since is not kept.",
                once=True,
            )
        raise ServerError("Another client keeps changing the model. Run this again when it has finished.")

    async def _worker(self, alike: list[Item], gate: Gate) -> Worker | None:
        """Load what these items need. In an experiment, a load that the server refuses is their error."""
        runtime, request, started = self._runtime, alike[0].request, time.perf_counter()
        wanted = self._wanted(alike[0])
        is_timed_load = self._is_experiment and runtime.loader.needs_load(
            runtime.name_for(wanted), request.preset
        )
        need: Need = "named options" if self._batch.loading == "as needed" else "exact"
        try:
            target = await runtime.target_for(wanted, request.preset, need)
        except LemonError as error:
            if not self._is_experiment or isinstance(error, Unreachable):
                raise
            for item in alike:
                item.outcome = item.outcome or Outcome(wanted or runtime.name or "", None, error=error)
            return None
        if self._cache:
            if self._is_experiment:
                await runtime.server.read_memory(target.model)
            # A replay reads no server, so only the file can tell it which model was picked.
            self._call.settle_defaults(
                Settings(self._picked if request.model else target.model, runtime.preset)
            )
            self._cache.take(alike, Origin(target.model, target.identity), target.window)
        seconds = round(time.perf_counter() - started, 3) if is_timed_load else 0.0
        await self._check_examples(alike, target.model, target.window)
        return Worker(self._state, self._batch, request, target, gate, seconds)

    async def _check_examples(self, alike: list[Item], model: str | None, window: int | None) -> None:
        """Raise `PromptTooLarge` if the examples leave no space for a row, which would else fail one by one."""
        requests = (item.request for item in alike)
        longest = max(requests, key=lambda each: sum(len(text) for pair in each.examples for text in pair))
        if not (window and longest.examples):
            return
        counter, system = self._state.context.counter(model), system_prompt(longest.preset, longest.structure)
        await counter.learn([system, *(text for example in longest.examples for text in example)])
        tokens = counter(system) + counter.overhead + examples_cost(longest.examples, counter)
        if (
            tokens + min(counter.uncached(item.request.prompt) for item in alike[:100]) + _LEAST_REPLY
            > window
        ):
            raise refuse_examples(longest.preset, tokens, window)

    def _keep(self, answered: list[tuple[Item, Target]]) -> None:
        if self._batch.meter:
            self._batch.meter.count(len(answered), failed=sum(not item.is_good for item, _ in answered))
        if self._cache:
            self._cache.save(answered)

    async def _slots(self, model: str) -> int:
        backend = await self._runtime.server.connect()
        return await with_retries(lambda: backend.slots(model), self._state.status) or 1


def _lacking(batch: Batch) -> str:
    first, *others = batch.missing
    more = f" or {len(others):,} more" if others else ""
    return f"no reply is recorded for {first.request.prompt!r:.80}{more}. Run this once against a model."


def _by_settings(items: list[Item]) -> Iterable[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(item.request.settings, []).append(item)
    return groups.values()
