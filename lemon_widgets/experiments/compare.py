"""Running a comparison with as few reloads as possible, and putting the session back afterwards."""

import asyncio
import itertools
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from lemon_widgets.backends.completion import Completion
from lemon_widgets.backends.protocol import Loaded, Request
from lemon_widgets.context.prompt import Parts
from lemon_widgets.errors import LemonError, ReplayMiss, ServerError
from lemon_widgets.events import Progress, Report
from lemon_widgets.experiments.comparison import Row
from lemon_widgets.history.records import Record, new_id
from lemon_widgets.history.tree import Node
from lemon_widgets.messages import Usage, fingerprint
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, effect_of, same_model
from lemon_widgets.session.core import Core

_BUSY = (429, 503)
_TRIES = 7
_LONGEST_WAIT = 60


@dataclass(frozen=True)
class Experiment:
    prompts: str | Iterable[str]
    presets: Preset | str | Iterable[Preset | str]
    models: str | Iterable[str] | None = None
    repeats: int = 1
    history: bool = False
    concurrency: int = 1
    fresh: bool = False


def _listed(what: str, value: Any, *kinds: type) -> list[Any]:
    values = [value] if isinstance(value, str | Preset) or not isinstance(value, Iterable) else list(value)
    if not values or not all(isinstance(item, (str, *kinds)) and item for item in values):
        raise LemonError(f"compare() needs one or more {what}, not {value!r:.80}.")
    return values


async def compare(core: Core, experiment: Experiment) -> list[Row]:
    for name in ("repeats", "concurrency"):
        if not isinstance(number := getattr(experiment, name), int) or number < 1:
            raise LemonError(f"{name} is a whole number of 1 or more, not {number!r}.")
    async with core.exclusive():
        runner = _Runner(core, experiment)
        if runner.missing and core.mode == "only":
            raise ReplayMiss(
                f'replay="only" is set, and {len(runner.missing)} of these runs are not recorded.'
            )
        if runner.missing:
            await runner.run()
            core.journal.check()
        return runner.rows


class _Runner:
    def __init__(self, core: Core, experiment: Experiment) -> None:
        self._core, self._experiment = core, experiment
        self._after = core.journal.head if experiment.history else core.journal.tree.root
        prompts = _listed("prompts", experiment.prompts)
        presets = [core.find_preset(preset) for preset in _listed("presets", experiment.presets, Preset)]
        models = _listed("models", experiment.models) if experiment.models is not None else [""]
        grid = itertools.product(prompts, models, presets, range(experiment.repeats))
        planned = [Row(prompt=p, model=m, preset=preset, repeat=r) for p, m, preset, r in grid]
        self.rows = [self._recorded(row) or row for row in planned]
        self.missing = [index for index, row in enumerate(self.rows) if not row.replayed]
        if self.missing and any(preset.mcp_server_ids for preset in presets):
            core.events.notice("A comparison runs without tools, whatever mcp_server_ids says.", once=True)
        self._done = len(self.rows) - len(self.missing)

    def _key(self, row: Row) -> str:
        return fingerprint([row.prompt, effect_of(row.preset), row.repeat, self._experiment.history])

    def _recorded(self, row: Row) -> Row | None:
        core, tree = self._core, self._core.journal.tree
        if self._experiment.fresh or not core.mode:
            return None
        # During Run All the conversation stood where the replay now stands.
        places = {self._after.id, *(node.id for node in core.replay.span())}
        runs = [(run, tree.settings[run["settings"]].model) for run in tree.runs.get(self._key(row), ())]
        runs = [(run, model) for run, model in runs if run["after"] in places or not self._experiment.history]
        named = row.model or core.replay.choice.model
        found = [pair for pair in runs if same_model(pair[1], named or core.runtime.model)] or (
            [] if named else runs
        )
        return replace(_filled(row, found[-1][0]), model=found[-1][1] or "", replayed=True) if found else None

    async def run(self) -> None:
        runtime = self._core.runtime
        await runtime.server.refresh()
        before, baseline = runtime.server.loaded, runtime.baseline
        groups, compactions = await self._groups(), len(self._core.journal.tree.compactions)
        loads = sum(needs_load for needs_load, _ in groups)
        plan = f"Runs to make: {len(self.missing):,}. They need {loads} reload{'s' * (loads != 1)}"
        self._core.events.notice(f"{plan}{', and one to restore what is loaded' * bool(loads and before)}.")
        try:
            with self._core.events.working("Comparing") as report:
                for _, group in groups:
                    await self._run_group(group, report)
        finally:
            for made in self._core.journal.tree.compactions[compactions:]:
                self._core.journal.write({"type": "undo", "id": new_id(), "compaction": made["id"]})
            await self._put_back(before)
            runtime.baseline = baseline

    async def _groups(self) -> list[tuple[bool, list[int]]]:
        """The runs by model and load options, each group with whether it needs a load. Those that need none go first."""
        runtime = self._core.runtime
        groups: dict[str, tuple[bool, list[int]]] = {}
        for index in self.missing:
            row = self.rows[index]
            with runtime.trying(keep=False):
                if row.model:
                    await runtime.select(row.model)
                elif runtime.name:
                    await runtime.server.find(runtime.name)
                key = fingerprint([runtime.name, runtime.options(row.preset)])
                groups.setdefault(key, (runtime.needs_load(row.preset), []))[1].append(index)
        return sorted(groups.values(), key=lambda group: group[0])

    async def _run_group(self, group: list[int], report: Report) -> None:
        slots = asyncio.Semaphore(self._experiment.concurrency)
        async with asyncio.TaskGroup() as tasks:
            for index in group:
                await slots.acquire()
                report(Progress("Comparing", self._done, len(self.rows), "runs"))
                try:
                    request = await self._prepare(index)
                except LemonError as error:
                    self._finish(index, error=str(error))
                    slots.release()
                    continue
                tasks.create_task(self._run_one(index, request)).add_done_callback(lambda _: slots.release())

    async def _prepare(self, index: int) -> Request:
        core, runtime, row = self._core, self._core.runtime, self.rows[index]
        with runtime.trying(keep=False):
            if row.model:
                await runtime.select(row.model)
            self.rows[index] = replace(row, model=runtime.name or row.model)
            started, loads = time.perf_counter(), runtime.needs_load(row.preset)
            await runtime.take(row.preset)
            seconds = round(time.perf_counter() - started, 3) if loads else 0.0
            self.rows[index] = replace(row, model=runtime.model or "", load_seconds=seconds)
            frame = core.frame([{"role": "user", "content": row.prompt}], with_tools=False)
            if not self._experiment.history:
                return runtime.request(Parts(frame, core.context.counter).assemble("", [], None).messages)
            await core.use_counter()
            return runtime.request((await core.context.prepare(frame, core.summarise)).messages)

    async def _run_one(self, index: int, request: Request) -> None:
        journal, row = self._core.journal, self.rows[index]
        try:
            completion = await self._complete(request)
        except LemonError as error:
            self._finish(index, error=str(error))
            return
        with journal.writing():
            settings = journal.settings_id(Settings(row.model, row.preset))
            record = _record(row, completion, self._after) | {"key": self._key(row), "settings": settings}
            journal.add(record)
        self.rows[index] = _filled(row, record)
        self._finish(index)

    async def _complete(self, request: Request) -> Completion:
        backend = await self._core.runtime.server.connect()
        for attempt in itertools.count(1):
            try:
                await backend.chat(request, completion := Completion())
                break
            except ServerError as error:
                if error.status not in _BUSY or attempt == _TRIES:
                    raise
                await asyncio.sleep(min(error.retry_after or 2**attempt / 4, _LONGEST_WAIT))
        if not completion.finish_reason:
            raise ServerError("The stream ended before the reply did.")
        return completion

    def _finish(self, index: int, error: str | None = None) -> None:
        self.rows[index] = replace(self.rows[index], error=error)
        self._done += 1

    async def _put_back(self, before: list[Loaded]) -> None:
        with self._core.events.working("Restoring the model"):
            if problem := await self._core.runtime.server.restore(before):
                self._core.events.notice(problem)


def _record(row: Row, completion: Completion, after: Node) -> Record:
    text, reasoning = completion.parts()
    speed, first = completion.speed(), completion.first_token
    return {
        "type": "run",
        "id": new_id(),
        "after": after.id,
        "prompt": row.prompt,
        "text": text,
        "reasoning": reasoning,
        "finish_reason": completion.finish_reason,
        "prompt_tokens": completion.usage.prompt_tokens,
        "completion_tokens": completion.usage.completion_tokens,
        "seconds": round(time.perf_counter() - completion.started, 3),
        "first_token_seconds": first and round(first - completion.started, 4),
        "tokens_per_second": speed and round(speed, 1),
        "load_seconds": row.load_seconds,
    }


def _filled(row: Row, run: Record) -> Row:
    measures = (
        "text",
        "reasoning",
        "finish_reason",
        "first_token_seconds",
        "tokens_per_second",
        "load_seconds",
    )
    usage = Usage(run["prompt_tokens"], run["completion_tokens"])
    return replace(row, usage=usage, **{key: run[key] for key in measures})
