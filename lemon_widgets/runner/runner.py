"""The one runner under `ask`, `map`, `compare` and `verify`: replay what is recorded, and ask for the rest."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from lemon_widgets.errors import LemonError, ReplayMiss, Unreachable
from lemon_widgets.generation.generate import Generate
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.settings import Settings
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.runner.cache import Cache
from lemon_widgets.runner.item import Item
from lemon_widgets.runner.progress import Meter
from lemon_widgets.runner.worker import Worker
from lemon_widgets.status import Progress, Status


class Plan(NamedTuple):
    """How a batch is run. With no `label` it shows no progress, and with no `cache` it records nothing."""

    label: str = ""
    unit: str = "rows"
    cache: Cache | None = None
    # None stands for as many as the server has slots.
    concurrency: int | None = 1
    retries: int = 1
    fresh: bool = False
    # An experiment loads exactly what each item needs, goes on after a load that fails, and puts the server back.
    is_experiment: bool = False
    # The items' models come from a file. One that is missing is never downloaded, and another answers.
    models_are_recorded: bool = False
    # The replies need not be streamed, since their speed is not wanted.
    whole: bool = False
    on_ready: Callable[[str], None] = lambda _model: None


class Runner:
    def __init__(self, runtime: Runtime, generate: Generate, status: Status, plan: Plan) -> None:
        self._runtime, self._generate, self._status, self._plan = runtime, generate, status, plan

    async def answer(self, items: list[Item], mode: ReplayMode) -> None:
        """Fill in every item. The session's model and preset are afterwards as they were."""
        plan = self._plan
        recorded = plan.cache if mode and not plan.fresh else None
        if recorded:
            recorded.replay(items)
        if not (missing := [item for item in items if not item.is_done]):
            return
        try:
            if mode == "only":
                raise ReplayMiss(
                    f'replay="only" is set, and no reply is recorded for {missing[0].prompt!r:.80}'
                    f"{f' or {len(missing) - 1:,} more' if len(missing) > 1 else ''}. Run this once against a model."
                )
            if plan.is_experiment:
                await with_retries(self._runtime.server.refresh, self._status)
            await self._ask(missing, len(items))
        except (ReplayMiss, Unreachable):
            if any(item.is_done for item in missing) or not (recorded and recorded.make_do(missing)):
                raise
            if any(item.stale for item in missing):
                self._status.notice(
                    "Some of these replies are stale: they were made after other turns, and no model could be asked."
                )

    async def _ask(self, missing: list[Item], total: int) -> None:
        plan, runtime = self._plan, self._runtime
        groups = await self._groups(missing) if plan.is_experiment else [missing]
        async with contextlib.AsyncExitStack() as stack:
            if plan.is_experiment:
                await stack.enter_async_context(runtime.borrowing())
            report = stack.enter_context(self._status.working(plan.label)) if plan.label else lambda _: None
            meter = Meter(report, Progress(plan.label, total - len(missing), total, plan.unit))
            if plan.cache:
                stack.callback(plan.cache.write)
            for group in groups:
                with runtime.trying(keep=False):
                    await self._ask_group(group, meter)
        if plan.cache:
            plan.cache.check()

    async def _choose(self, item: Item) -> None:
        runtime = self._runtime
        if item.named and not self._plan.models_are_recorded:
            await runtime.select(item.named)
        runtime.assume(
            item.named if item.named and self._plan.models_are_recorded else runtime.model, item.preset
        )

    async def _groups(self, missing: list[Item]) -> list[list[Item]]:
        """The items by model and load options, those that need no load first. It tells the user the cost."""
        runtime, keys = self._runtime, dict[tuple[str, int], tuple[bool, str]]()
        groups: dict[tuple[bool, str], list[Item]] = {}
        for item in missing:
            if _setting(item) not in keys:
                with runtime.trying(keep=False):
                    await self._choose(item)
                    if runtime.name and (runtime.info or not self._plan.models_are_recorded):
                        await runtime.server.find(runtime.name)
                    options = fingerprint([runtime.name, runtime.options(item.preset)])
                    keys[_setting(item)] = runtime.needs_load(item.preset), options
            groups.setdefault(keys[_setting(item)], []).append(item)
        loads = sum(needs_load for needs_load, _ in groups)
        restoring = ", and one to restore what is loaded" if loads and runtime.server.loaded else ""
        self._status.notice(
            f"Runs to make: {len(missing):,}. They need {loads} reload{'s' if loads != 1 else ''}{restoring}."
        )
        return [groups[key] for key in sorted(groups, key=lambda key: key[0])]

    async def _ask_group(self, group: list[Item], meter: Meter) -> None:
        """Ask items that one loaded model can answer."""
        lines: dict[tuple[str, int], Worker | LemonError] = {}
        models: dict[tuple[str, int], str] = {}
        for item in group:
            if (setting := _setting(item)) not in lines:
                lines[setting] = await self._open(item)
                models[setting] = self._runtime.name or item.named
            item.model = models[setting]
        meter.begin()
        waiting = iter(group)
        count = min(self._plan.concurrency or await self._slots(group[0].model), len(group))
        workers = [asyncio.create_task(self._work(waiting, lines, meter)) for _ in range(count)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)

    async def _open(self, item: Item) -> Worker | LemonError:
        plan, runtime, started = self._plan, self._runtime, time.perf_counter()
        try:
            await self._choose(item)
            loads = plan.is_experiment and runtime.needs_load(item.preset)
            target = await runtime.ready(exactly=plan.is_experiment)
        except LemonError as error:
            if not plan.is_experiment:
                raise
            return error
        plan.on_ready(target.model)
        seconds = round(time.perf_counter() - started, 3) if loads else 0.0
        settings, model_identity = (
            Settings(target.model, item.preset),
            runtime.server.model_identity(target.model),
        )
        return Worker(self._generate, target, settings, model_identity, plan.retries, seconds, plan.whole)

    async def _slots(self, model: str) -> int:
        backend = await self._runtime.server.connect()
        return await with_retries(lambda: backend.slots(model), self._status) or 1

    async def _work(
        self, waiting: Iterator[Item], lines: dict[tuple[str, int], Worker | LemonError], meter: Meter
    ) -> None:
        cache = self._plan.cache
        for item in waiting:
            worker = lines[_setting(item)]
            if isinstance(worker, LemonError):
                item.error = worker
            elif worker.down:
                item.error = worker.down
            else:
                run = await worker.ask(item)
                if self._plan.label:  # a single question has no others to spare
                    await worker.note(item.error)
                if worker.down and not self._plan.is_experiment:
                    raise worker.down
                if cache and not (item.error and worker.down):
                    cache.save(item, run, worker.settings)
                    cache.check()
            meter.count(failed=item.error is not None)


def _setting(item: Item) -> tuple[str, int]:
    """The items of a batch share a few presets, whose identity is far quicker to compare than their content."""
    return item.named, id(item.preset)
