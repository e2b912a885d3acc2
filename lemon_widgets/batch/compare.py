"""Running a comparison with as few reloads as possible, and putting the session back afterwards."""

import asyncio
import itertools
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from lemon_widgets.batch.row import Row
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.prompt import frame_for
from lemon_widgets.context.view import History
from lemon_widgets.errors import LemonError, ReplayMiss, ServerError, Unreachable
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.nodes import Branch
from lemon_widgets.history.records import RunRecord, new_id
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message, Prompt, Usage
from lemon_widgets.models.completion import Completion
from lemon_widgets.models.generate import Generate, Request, Room
from lemon_widgets.models.patience import patiently
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, effect_of, same_model
from lemon_widgets.replay.keys import key_of
from lemon_widgets.replay.seat import ReplayMode
from lemon_widgets.status import Progress, Report, Status


class Experiment(NamedTuple):
    prompts: Sequence[str]
    presets: Sequence[Preset]
    models: Sequence[str]
    repeats: int
    history: bool
    concurrency: int
    fresh: bool

    @property
    def key(self) -> str:
        verb = "compare with history" if self.history else "compare"
        return key_of(verb, self.prompts, list(map(effect_of, self.presets)), self.models, self.repeats)


def listed(what: str, value: Any, *kinds: type) -> list[Any]:
    values = [value] if isinstance(value, str | Preset) or not isinstance(value, Iterable) else list(value)
    if not values or not all(isinstance(item, (str, *kinds)) and item for item in values):
        raise LemonError(f"compare() needs one or more {what}, not {value!r:.80}.")
    return values


def counted(name: str, number: Any) -> int:
    if not isinstance(number, int) or number < 1:
        raise LemonError(f"{name} is a whole number of 1 or more, not {number!r}.")
    return number


class Runner:
    """One comparison. `server` marks the server that it runs on."""

    def __init__(
        self,
        journal: Journal,
        runtime: Runtime,
        context: Context,
        generate: Generate,
        status: Status,
        experiment: Experiment,
        history: History,
        server: str,
    ) -> None:
        self._journal, self._runtime, self._context, self._generate = journal, runtime, context, generate
        self._status, self._experiment, self._server = status, experiment, server
        self._history = (
            history if experiment.history else History(history.tree, Branch(history.tree.root), ())
        )
        grid = itertools.product(
            experiment.prompts, experiment.models, experiment.presets, range(experiment.repeats)
        )
        self.rows = [Row(prompt=p, model=m, preset=preset, repeat=r) for p, m, preset, r in grid]
        self._keys = list(self._keys_of(self.rows))
        self._wanted = [row.model or runtime.model for row in self.rows]
        self._done = 0

    def _keys_of(self, rows: list[Row]) -> Iterable[tuple[str, str]]:
        """Each row's key, and that of the first row like it. Equal rows are asked one by one."""
        seen: Counter[tuple[str, str]] = Counter()
        for row in rows:
            parts = [
                row.prompt,
                effect_of(row.preset),
                row.repeat,
                self._experiment.history,
                *self._history.edits,
            ]
            first = fingerprint(parts)
            yield fingerprint([*parts, copy]) if (copy := seen[first, row.model]) else first, first
            seen[first, row.model] += 1

    async def compare(self, mode: ReplayMode) -> list[Row]:
        may_replay = bool(mode) and not self._experiment.fresh
        if may_replay:
            self._replay(exactly=True)
        try:
            if self._missing and mode == "only":
                raise ReplayMiss(
                    f'replay="only" is set, and {len(self._missing)} of these runs are not recorded.'
                )
            if self._missing:
                await patiently(self._runtime.server.refresh, self._status)
        except (ReplayMiss, Unreachable):
            if not may_replay or not self._replay(exactly=False):
                raise
            self._status.notice(
                "Some of these replies are stale: they were made after other turns, and no model could be asked."
            )
        if self._missing:
            await self._run()
            self._journal.check()
        return self.rows

    @property
    def _missing(self) -> list[int]:
        return [index for index, row in enumerate(self.rows) if not row.replayed]

    def _replay(self, *, exactly: bool) -> bool:
        """Fill in the recorded rows. Returns whether none is missing."""
        tree = self._history.tree
        for index in self._missing:
            wanted, (own, first) = self._wanted[index], self._keys[index]
            runs = tree.runs.get(own) or ([] if exactly else tree.runs.get(first, []))
            runs = [
                run
                for run in runs
                if run.server == self._server or (run.server is None and not (exactly and self._server))
            ]
            runs = [run for run in runs if not exactly or run.after == self._history.branch.head.id]
            for run in reversed(runs):
                model = tree.settings[run.settings].model
                if not wanted or same_model(wanted, model) or same_model(wanted, run.instead_of):
                    self.rows[index] = replace(
                        _filled(self.rows[index], run), model=model or "", replayed=True
                    )
                    break
        return not self._missing

    async def _run(self) -> None:
        runtime, missing = self._runtime, self._missing
        if any(preset.mcp_server_ids for preset in self._experiment.presets):
            self._status.notice("A comparison runs without tools, whatever mcp_server_ids says.", once=True)
        groups, self._done = await self._groups(missing), len(self.rows) - len(missing)
        loads = sum(needs_load for needs_load, _ in groups)
        plan = f"Runs to make: {len(missing):,}. They need {loads} reload{'s' * (loads != 1)}"
        self._status.notice(
            f"{plan}{', and one to restore what is loaded' * bool(loads and runtime.server.loaded)}."
        )
        async with runtime.borrowing():
            with self._status.working("Comparing") as report:
                for _, group in groups:
                    await self._run_group(group, report)

    async def _groups(self, missing: list[int]) -> list[tuple[bool, list[int]]]:
        """The runs by model and load options, each group with whether it needs a load. Those that need none go first."""
        runtime = self._runtime
        groups: dict[str, tuple[bool, list[int]]] = {}
        for index in missing:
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
        slots, runtime = asyncio.Semaphore(self._experiment.concurrency), self._runtime
        with runtime.trying(keep=False):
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
                    tasks.create_task(self._run_one(index, request)).add_done_callback(
                        lambda _: slots.release()
                    )

    async def _prepare(self, index: int) -> Request:
        runtime, row = self._runtime, self.rows[index]
        if row.model:
            await runtime.select(row.model)
        self.rows[index] = replace(row, model=runtime.name or row.model)
        started, loads = time.perf_counter(), runtime.needs_load(row.preset)
        runtime.assume(runtime.model, row.preset)
        target = await runtime.ready(exactly=True)
        seconds = round(time.perf_counter() - started, 3) if loads else 0.0
        self.rows[index] = replace(row, model=target.model, load_seconds=seconds)
        turn = new_id()  # no turn has it, so what is compacted for this run holds for no other

        async def fit(room: Room) -> Prompt:
            return await self._context.fit(
                frame_for(self._history, row.preset, [Message.of("user", row.prompt)], room, turn, None), room
            )

        return Request(target, fit)

    async def _run_one(self, index: int, request: Request) -> None:
        journal, row = self._journal, self.rows[index]
        try:
            completion = await Completion().read(self._generate(request))
            if not completion.finish_reason:
                raise ServerError("The stream ended before the reply did.")
        except LemonError as error:
            self._finish(index, error=str(error))
            return
        message, speed, first, wanted = (
            completion.message(),
            completion.speed(),
            completion.first_token_seconds,
            self._wanted[index],
        )
        with journal.writing():
            record = RunRecord(
                id=new_id(),
                key=self._keys[index][0],
                after=self._history.branch.head.id,
                settings=journal.settings_id(Settings(row.model, row.preset)),
                instead_of=None if same_model(wanted, row.model) else wanted,
                server=self._server,
                prompt=row.prompt,
                text=message.text,
                reasoning=message.reasoning,
                finish_reason=completion.finish_reason,
                prompt_tokens=completion.usage.prompt_tokens,
                completion_tokens=completion.usage.completion_tokens,
                seconds=round(completion.seconds, 3),
                first_token_seconds=first and round(first, 4),
                tokens_per_second=speed and round(speed, 1),
                load_seconds=row.load_seconds,
            )
            journal.add(record)
        self.rows[index] = _filled(row, record)
        self._finish(index)

    def _finish(self, index: int, error: str | None = None) -> None:
        self.rows[index] = replace(self.rows[index], error=error)
        self._done += 1


def _filled(row: Row, run: RunRecord) -> Row:
    return replace(
        row,
        text=run.text,
        reasoning=run.reasoning,
        finish_reason=run.finish_reason,
        usage=Usage(run.prompt_tokens, run.completion_tokens),
        first_token_seconds=run.first_token_seconds,
        tokens_per_second=run.tokens_per_second,
        load_seconds=run.load_seconds,
    )
