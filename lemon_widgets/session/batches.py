"""A session's work outside the conversation, each piece at its place in the run. All of it runs on the loop."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import NamedTuple

from lemon_widgets.context.history import History
from lemon_widgets.errors import ReplayMiss
from lemon_widgets.evaluation.checks import Verification
from lemon_widgets.evaluation.experiment import Experiment, sent_after
from lemon_widgets.evaluation.verification import RecordedRequests
from lemon_widgets.generation.schema import Structure
from lemon_widgets.media.runner import MediaRequest, MediaResult, MediaRunner
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings
from lemon_widgets.replay.keys import key_of
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.selection import Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.runner.cache import Cache
from lemon_widgets.runner.item import Asked, Item, items_for
from lemon_widgets.runner.runner import Plan, Runner
from lemon_widgets.session.call import Call, Calls
from lemon_widgets.session.options import Overrides, running_preset
from lemon_widgets.session.turn import Services
from lemon_widgets.storage.nodes import Branch

# The key says nothing of what is asked, so other rows, or another order, leave the run's steps as they are.
_KEY = key_of("batch")


class Order(NamedTuple):
    """Prompts to answer by their content. `items` is filled for the caller, who may read it after an interrupt."""

    prompts: Sequence[Asked]
    items: list[Item]
    plan: Plan
    structure: Structure | None = None
    preset: Preset | None = None
    overrides: Overrides | None = None
    model: str = ""
    saved_only: bool = False


class Batches:
    def __init__(self, calls: Calls, player: Player, selection: Selection, services: Services) -> None:
        self._calls, self._player, self._selection, self._parts = calls, player, selection, services
        self._marked: set[str | None] = set()

    async def ask(self, site: Site | None, order: Order) -> None:
        runtime, mode = self._parts.runtime, self._selection.mode
        async with self._standing(site) as call:
            may_ask = mode != "only" and not (order.saved_only or order.model)
            running = await running_preset(runtime, self._parts.status, may_ask=may_ask)
            preset = (
                order.overrides.over(order.preset or running) if order.overrides else order.preset or running
            )
            order.items.extend(items_for(order.prompts, preset, order.structure, order.model))
            cache = Cache(self._player.journal, self._parts.weights, runtime.model)
            if order.saved_only:
                cache.replay(order.items)
                return

            def settle(model: str) -> None:
                if not order.model:
                    call.settle_defaults(Settings(model, running))

            await self._answer(order.items, order.plan._replace(cache=cache, on_ready=settle))

    @contextlib.asynccontextmanager
    async def _standing(self, site: Site | None) -> AsyncIterator[Call]:
        """A cell or a script's line leaves one step, however many calls it makes.

        A later run that begins there finds by it which preset was running at that point.
        """
        async with self._calls.making(site, _KEY) as call:
            yield call
            place = site and (site.execution or site.line)
            if site and place not in self._marked and self._player.journal.path.exists():
                self._marked.add(place)
                known = call.recorded(lambda step: step.cell == site.cell)
                call.lead_to(call.before, None, is_new=not known)

    async def compare(
        self,
        site: Site | None,
        experiment: Experiment,
        items: list[Item],
        plan: Plan,
        server: Callable[[], str],
    ) -> None:
        parts = self._parts
        async with self._calls.making(site, experiment.key) as call:
            run = self._player.run
            items.extend(experiment.items(History(run.tree, run.branch, run.edits), parts.context))
            after = call.head.id if experiment.history else None
            cache = Cache(run.journal, parts.weights, parts.runtime.model, after=after, server=server())
            await self._answer(items, plan._replace(cache=cache))
            is_new = any(item.run and not item.replayed and not item.error for item in items)
            if is_new and any(preset.mcp_server_ids for preset in experiment.presets):
                parts.status.notice(
                    "A comparison runs without tools, whatever mcp_server_ids says.", once=True
                )
            if is_new:  # a replay reads no server, so only the file can tell it which model was found
                call.settle_defaults(Settings(parts.runtime.name, parts.runtime.preset))
            call.lead_to(call.before, None, is_new=is_new)

    async def verify(self, site: Site | None, sample: int | None) -> Verification:
        parts = self._parts
        async with self._calls.making(site, _KEY) as call:
            if call.may_only_replay:
                raise ReplayMiss('verify() asks a model, which replay="only" forbids.')
            await parts.toolbox.open(parts.runtime.preset.mcp_server_ids)
            requests = RecordedRequests(
                call.tree, parts.context, parts.toolbox, self._selection.whole
            ).requests(call.head, sample)
            parts.runtime.server.forget_details()
            plan = Plan("Verifying", "requests", is_experiment=True, models_are_recorded=True)
            await self._answer([request.item for request in requests], plan)
            return Verification([request.check() for request in requests])

    async def embed(
        self, site: Site | None, texts: list[str], model: str | None, *, fresh: bool
    ) -> list[list[float]]:
        from lemon_widgets.media.embedding import Embedder

        parts = self._parts
        async with self._calls.making(site, _KEY):
            embedder = Embedder(self._player.journal, parts.runtime, parts.weights, parts.status)
            return await embedder.embed(texts, model, self._selection.mode, fresh=fresh)

    async def make(self, site: Site | None, job: MediaRequest) -> MediaResult:
        parts = self._parts
        async with self._standing(site):
            media = MediaRunner(self._player.journal, parts.runtime, parts.weights, parts.status)
            return await media.make(job, self._selection.mode)

    async def _answer(self, items: list[Item], plan: Plan) -> None:
        parts, tree, turns = self._parts, self._player.run.tree, asyncio.Lock()
        for item in items:
            if item.attachments and not item.fit:  # they are fitted as in the first turn of a conversation
                item.fit = sent_after(History(tree, Branch(tree.nodes[None]), ()), item, parts.context, turns)
        await Runner(parts.runtime, parts.generate, parts.status, plan).answer(items, self._selection.mode)
