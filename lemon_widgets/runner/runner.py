"""The one runner under `ask`, `map`, `compare` and `verify`: replay what is recorded, and ask for the rest."""

import contextlib
import functools
import time
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple

from lemon_widgets.context.fitting import Context
from lemon_widgets.context.prompt import examples_cost, refuse_examples, system_prompt
from lemon_widgets.errors import LemonError, NotFound, PromptTooLarge, ReplayMiss, ServerError, Unreachable
from lemon_widgets.generation.gate import Gate
from lemon_widgets.generation.generate import Generate
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.loading import Need, Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.settings import Settings
from lemon_widgets.runner.cache import Cache, Origin, Scope
from lemon_widgets.runner.item import Item
from lemon_widgets.runner.pool import Pool
from lemon_widgets.runner.progress import Meter
from lemon_widgets.runner.worker import Worker
from lemon_widgets.status import Progress, Status
from lemon_widgets.storage.lines import named
from lemon_widgets.storage.records import BatchRecord

_CHANGES_IN_A_ROW = 3
_LEAST_REPLY = 16


class Plan(NamedTuple):
    """How a batch is run. With no `label` it shows no progress."""

    label: str = ""
    unit: str = "rows"
    # None stands for as many as the server has slots.
    concurrency: int | None = 1
    retries: int = 1
    # An experiment loads exactly what each item needs, goes on after a load that fails, and puts the server back.
    is_experiment: bool = False
    loads_exactly: bool = False
    # The items' models come from a file. One that is missing is never downloaded, and another answers.
    models_are_recorded: bool = False
    # The replies need not be streamed, since their speed is not wanted.
    whole: bool = False
    # The progress of a larger piece of work, of which this batch is a part.
    meter: Meter | None = None
    # Examples that cannot fit only fail their rows, as they must where a search has chosen them.
    is_trial: bool = False
    # It is told the session's model, or the one that is picked for it.
    on_ready: Callable[[str | None], None] = lambda _model: None


class Runner:
    """With no `cache` it records nothing."""

    def __init__(
        self,
        runtime: Runtime,
        generate: Generate,
        context: Context,
        status: Status,
        plan: Plan,
        cache: Cache | None,
    ) -> None:
        self._runtime, self._generate, self._status, self._plan = runtime, generate, status, plan
        self._context, self._cache = context, cache
        self._picked: str | None = None

    async def answer(self, items: list[Item], *, may_ask: bool) -> None:
        """Fill in every item."""
        cache = self._cache
        if cache:
            cache.replay()
        if not (missing := [item for item in items if not item.is_done]):
            return
        try:
            if not may_ask:
                raise ReplayMiss()
            await self._ask(items)
        except (ReplayMiss, Unreachable, NotFound) as error:
            if any(item.is_done and not item.replayed for item in items) or not (cache and cache.make_do()):
                raise _miss(missing) if isinstance(error, ReplayMiss) else error from None
            if any(item.stale for item in items):
                self._status.notice(
                    "Some of these replies are stale: they were made for an earlier version of this call, "
                    "or at another address, and no model could be asked."
                )

    async def _ask(self, items: list[Item]) -> None:
        plan, runtime = self._plan, self._runtime
        if plan.is_experiment or (self._cache and self._cache.has_any()):
            await with_retries(runtime.observe, self._status)
            for alike in _by_setting(items):
                await self._take_recorded(alike)
        if not (missing := [item for item in items if not item.is_done]):
            return
        for alike in _by_setting(missing) if plan.is_experiment else ():
            window = max(alike[0].preset.recipe_options.ctx_size or 0, 0)
            await self._check_examples(alike, None, window)
        self._picked = runtime.name  # before a load changes which one that is
        groups = self._groups(items) if plan.is_experiment else [items]
        async with contextlib.AsyncExitStack() as stack:
            if plan.is_experiment:
                await stack.enter_async_context(runtime.loader.restoring())
            report = stack.enter_context(self._status.working(plan.label)) if plan.label else lambda _: None
            meter = plan.meter or Meter(report, Progress(plan.label, 0, len(items), plan.unit))
            meter.resume(report, len(items) - len(missing))
            for group in groups:
                await self._ask_group(group, meter)

    def _wanted(self, item: Item) -> str | None:
        return item.named or self._runtime.model

    async def _take_recorded(self, alike: list[Item]) -> None:
        """Before anything is loaded: refuse a model that the server lacks, and take what its weights have answered."""
        runtime, first = self._runtime, alike[0]
        name = self._wanted(first) or runtime.name
        if name and not (self._plan.models_are_recorded or all(item.is_done for item in alike)):
            if not (first.named or runtime.is_named(name) or runtime.server.known(name)):
                raise runtime.missing(name)
            await runtime.server.find_or_fetch(name)
        if self._cache and (model := runtime.server.known(name)):
            origin = Origin(model.name, runtime.server.model_identity(model.name))
            self._cache.take(alike, origin, runtime.loader.window(model.name))

    def _groups(self, items: list[Item]) -> list[list[Item]]:
        """The items by model and load options, those that need no load first. It tells the user the cost."""
        runtime, keys = self._runtime, dict[int, tuple[bool, str]]()
        for alike in _by_setting(items):
            name, preset = runtime.name_for(self._wanted(alike[0])), alike[0].preset
            key = (
                runtime.loader.needs_load(name, preset),
                fingerprint([name, runtime.loader.options(name, preset)]),
            )
            keys |= {} if all(item.is_done for item in alike) else dict.fromkeys(map(id, alike), key)
        groups: dict[tuple[bool, str], list[Item]] = {}
        for item in (item for item in items if id(item) in keys):
            groups.setdefault(keys[id(item)], []).append(item)
        loads, count = sum(needs_load for needs_load, _ in groups), sum(not item.is_done for item in items)
        restoring = ", and one to restore what is loaded" if loads and runtime.server.loaded else ""
        self._status.notice(
            f"Requests to make: {count:,}. They need {loads} reload{'' if loads == 1 else 's'}{restoring}."
        )
        return [groups[key] for key in sorted(groups, key=lambda key: key[0])]

    async def _ask_group(self, group: list[Item], meter: Meter) -> None:
        """Ask items that one loaded model can answer."""
        plan, gate, changes = self._plan, Gate(), 0
        keep = functools.partial(self._keep, meter)
        pool = Pool(self._runtime.loader, keep, tests=bool(plan.label), goes_on=plan.is_experiment)
        while changes < _CHANGES_IN_A_ROW:
            workers: dict[Hashable, Worker | None] = {}
            done = sum(item.is_done for item in group)
            for alike in _by_setting(group):
                workers[_setting(alike[0])] = await self._open(alike, gate)
            meter.begin(sum(item.is_done for item in group) - done)
            work = [
                (item, worker) for item in group if not item.is_done and (worker := workers[_setting(item)])
            ]
            if not work or await pool.ask(
                work, plan.concurrency or await self._slots(work[0][1].target.model)
            ):
                return
            changes = 1 if any(item.is_done for item, _ in work) else changes + 1
            self._status.notice(
                f"The server changed how it runs {work[0][1].target.model} meanwhile. What it answered since is not kept.",
                once=True,
            )
        raise ServerError("Another client keeps changing the model. Run this again when it has finished.")

    async def _open(self, alike: list[Item], gate: Gate) -> Worker | None:
        """Load what these items need. In an experiment, a failure is their error."""
        plan, runtime, item, started = self._plan, self._runtime, alike[0], time.perf_counter()
        wanted = self._wanted(item)
        loads = plan.is_experiment and runtime.loader.needs_load(runtime.name_for(wanted), item.preset)
        try:
            if item.named and not plan.models_are_recorded:
                await runtime.server.find_or_fetch(item.named)
            need: Need = "exact" if plan.is_experiment or plan.loads_exactly else "named options"
            target = await runtime.target_for(
                wanted, item.preset, need, may_substitute=plan.models_are_recorded
            )
        except LemonError as error:
            if not plan.is_experiment:
                raise
            for each in (each for each in alike if not each.is_done):
                each.model, each.error = wanted or runtime.name or "", error
            return None
        if plan.is_experiment and self._cache:
            await runtime.server.read_memory(target.model)
        plan.on_ready(self._picked if item.named else target.model)
        if self._cache:
            self._cache.take(alike, Origin(target.model, target.identity), target.window)
        for each in alike:
            each.model = each.model if each.replayed else target.model
        seconds = round(time.perf_counter() - started, 3) if loads else 0.0
        worker = Worker(
            self._generate, gate, target, self._batch(item, target), plan.retries, seconds, plan.whole
        )
        worker.refusal = await self._check_examples(alike, target.model, target.window)
        return worker

    async def _check_examples(
        self, alike: list[Item], model: str | None, window: int | None
    ) -> PromptTooLarge | None:
        """Raise if examples leave no room for a row, which would else fail one by one. A trial gets the error back."""
        item = max(alike, key=lambda each: sum(len(text) for pair in each.examples for text in pair))
        if not (window and item.examples):
            return None
        counter, system = self._context.counter(model), system_prompt(item.preset, item.structure)
        await counter.learn([system, *(text for example in item.examples for text in example)])
        tokens = counter(system) + counter.overhead + examples_cost(item.examples, counter)
        if tokens + min(counter.passing(each.prompt) for each in alike[:100]) + _LEAST_REPLY <= window:
            return None
        if self._plan.is_trial:
            return refuse_examples(item.preset, tokens, window)
        raise refuse_examples(item.preset, tokens, window)

    def _batch(self, item: Item, target: Target) -> BatchRecord:
        scope = self._cache.scope if self._cache else Scope(None, "")
        batch = BatchRecord(
            id="",
            settings=Settings(target.model, item.preset).id,
            after=scope.after,
            server=scope.server,
            schema=item.structure.id if item.structure else None,
            provenance=target.identity,
            template=scope.template,
            asked_for=item.asked_for,
            memory=self._runtime.loader.memory_now(target.model) if self._plan.is_experiment else None,
        )
        return named(batch)

    def _keep(self, meter: Meter, answered: list[tuple[Item, Target]]) -> None:
        meter.count(len(answered), failed=sum(item.error is not None for item, _ in answered))
        if self._cache:
            self._cache.save(answered)

    async def _slots(self, model: str) -> int:
        backend = await self._runtime.server.connect()
        return await with_retries(lambda: backend.slots(model), self._status) or 1


def _miss(missing: list[Item]) -> ReplayMiss:
    missing = [item for item in missing if not item.is_done] or missing
    more = f" or {len(missing) - 1:,} more" if len(missing) > 1 else ""
    return ReplayMiss(
        f'replay="only" is set, and no reply is recorded for {missing[0].prompt!r:.80}{more}. Run this once against a model.'
    )


def _setting(item: Item) -> Hashable:
    """The items of a batch share a few presets, whose identity is far quicker to compare than their content."""
    return item.named, id(item.preset), item.asked_for, item.structure and item.structure.id


def _by_setting(items: list[Item]) -> Iterable[list[Item]]:
    groups: dict[Hashable, list[Item]] = {}
    for item in items:
        groups.setdefault(_setting(item), []).append(item)
    return groups.values()
