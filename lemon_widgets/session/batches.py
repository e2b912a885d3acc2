"""A session's work outside the conversation, each piece at its place in the run. All of it runs on the loop."""

import asyncio
import contextlib
import functools
from collections import Counter
from collections.abc import AsyncIterator, Iterable, Sequence

from lemon_widgets.context.history import History
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.errors import ReplayMiss
from lemon_widgets.evaluation.checks import Check
from lemon_widgets.evaluation.experiment import Experiment, sent_after
from lemon_widgets.evaluation.verification import Recorded, RecordedRequests, check_picture, sampled
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.media.runner import MediaRequest, MediaResult, MediaRunner
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, preset_digest, same_model
from lemon_widgets.presets.template import Template
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.selection import ReplayMode, Selection
from lemon_widgets.replay.site import Site
from lemon_widgets.runner.cache import Cache, Scope
from lemon_widgets.runner.item import Asked, Item
from lemon_widgets.runner.runner import Plan, Runner
from lemon_widgets.runner.task import Task
from lemon_widgets.session.call import Call, Calls
from lemon_widgets.session.options import Options
from lemon_widgets.session.turn import Services
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.nodes import Branch
from lemon_widgets.storage.records import MediaRecord, SpeedRecord

# The key says nothing of what is asked, so other rows, or another order, leave the run's steps as they are.
_KEY = key_of("batch")


class Batches:
    """A list of `items` is filled for the caller, who may read it after an interrupt."""

    def __init__(
        self,
        calls: Calls,
        player: Player,
        selection: Selection,
        services: Services,
        embedding_model: str | None,
    ) -> None:
        self._calls, self._player, self._selection, self._services = calls, player, selection, services
        self._embedding_model = embedding_model
        self._marked: set[str | None] = set()
        self._samples = Counter[tuple[str | None, str]]()

    async def ask(self, site: Site | None, asked: Asked, options: Options) -> Item:
        """Where sampling is random, the nth equal question of a cell or a script is the nth sample."""
        async with self._standing(site) as call:
            task = Task(self._preset(site, options), options.structure, is_table=False)
            [item] = await task.items([asked], self._embedding(site))
            sample = site and site.execution, item.key
            item.stand_in_key, item.may_be_blank = item.key, item.asked_for == "reply"
            item.key = task.key(item, self._samples[sample]) if self._samples[sample] else item.key
            await self._answer(
                call, [item], Plan(retries=options.retries), self._scope(site), fresh=options.fresh
            )
            self._samples[sample] += item.preset.sampling.is_random and item.is_good
            return item

    async def rows(
        self,
        site: Site | None,
        prompts: Sequence[Asked],
        items: list[Item],
        options: Options,
        plan: Plan,
        *,
        template: Template | None = None,
        model: str = "",
        saved_only: bool = False,
    ) -> None:
        async with self._standing(site, must_save=not saved_only) as call:
            preset, scope = self._preset(site, options), self._scope(site, template)
            task = Task(preset, options.structure, template, confidence=options.confidence)
            embed = self._embedding(site, may_ask=not saved_only)
            items.extend(await task.items(prompts, embed, model=model, is_scored=plan.is_trial))
            if saved_only:
                Cache(self._player.journal, scope, items, options.fresh).take_saved()
                self._note_used(site, items)
            else:
                await self._answer(
                    call, items, plan._replace(retries=options.retries), scope, fresh=options.fresh
                )

    async def nearest(
        self, site: Site | None, texts: list[str], questions: list[str], count: int
    ) -> list[tuple[int, ...]]:
        from lemon_widgets.context.nearest import Nearest

        async with self._standing(site):
            return await Nearest(texts).find(questions, count, self._embedding(site))

    async def compare(
        self, site: Site | None, experiment: Experiment, items: list[Item], plan: Plan, *, fresh: bool
    ) -> None:
        services = self._services
        async with self._calls.making(site, experiment.key) as call:
            history = History(self._player.run.tree, self._player.run.branch, self._player.run.edits)
            items.extend(await experiment.items(history, services.context, self._embedding(site)))
            after = call.head.id if experiment.history else None
            scope = self._scope(site, experiment.arms[0].template)._replace(
                after=after, is_timed=True, window=None
            )
            await self._answer(call, items, plan, scope, fresh=fresh)
            is_new = any(item.is_good and not item.replayed for item in items)
            if is_new and any(preset.mcp_server_ids for preset in experiment.presets):
                services.status.notice(
                    "A comparison runs without tools, whatever mcp_server_ids says.", once=True
                )
            call.lead_to(call.before, None, is_new=is_new)

    async def verify(self, site: Site | None, sample: int | None) -> tuple[list[Check], int]:
        """The checks, and the number of sounds, transcripts and pictures that cannot be asked for again."""
        services, journal = self._services, self._player.journal
        async with self._calls.making(site, _KEY) as call:
            if call.may_only_replay:
                raise ReplayMiss('verify() asks a model, which replay="only" forbids.')
            await services.toolbox.open(services.runtime.preset.mcp_server_ids)
            recorded = RecordedRequests(call.tree, services.context, services.toolbox, self._selection.whole)
            is_used = self._player.used_from(site)
            media = list(
                {(record.key, record.model): record for record in call.tree.media if is_used(record)}.values()
            )
            pictures = [record for record in media if record.prompt and record.settings in call.tree.settings]
            found: list[Recorded | MediaRecord] = [*recorded.requests(call.head, is_used), *pictures]
            chosen = sampled(found, sample)
            requests = [each for each in chosen if isinstance(each, Recorded)]
            services.runtime.server.forget_details()
            plan = Plan("Verifying", "requests", is_experiment=True, models_are_recorded=True)
            runner = Runner(
                services.runtime, services.generate, services.context, services.status, plan, None
            )
            await runner.answer([request.item for request in requests], may_ask=True)
            checks = [request.check() for request in requests]
            for record in (each for each in chosen if not isinstance(each, Recorded)):
                preset = self._selection.whole(call.tree.settings[record.settings or ""]).preset
                checks.append(await check_picture(record, preset, journal.blobs, self._media))
            return checks, len(media) - len(pictures)

    async def time_options(
        self, site: Site | None, prompt: str | None, given: Preset | None, seconds: float, *, fresh: bool
    ) -> tuple[SpeedRecord, Preset, str, bool]:
        """The timings, the preset and the prompt that they are for, and whether they were replayed."""
        from lemon_widgets.tuning.speed import USUAL_PROMPT, measure_speeds

        services, runtime = self._services, self._services.runtime
        async with self._standing(site) as call:
            preset, last = given or runtime.preset, call.head.messages[0] if call.head.is_turn else None
            sent = last and "\n\n".join([*(part.sent or "" for part in last.attachments), last.text]).strip()
            text = prompt or sent or USUAL_PROMPT
            key = fingerprint([text, preset_digest(preset), float(seconds), runtime.server.address_digest])
            known = call.tree.speeds if call.may_replay and not fresh else []
            suits = (each for each in reversed(known) if same_model(each.model, runtime.model or each.model))
            if old := next((each for each in suits if each.key == key), None):
                record = old
            else:
                call.refuse_if_only_replaying("no timings for this call.")
                record = await measure_speeds(
                    runtime, services.generate, services.status, key, preset, text, seconds
                )
                self._player.journal.write(record)
            self._player.note_used(self._selection, site, [record], is_new=not old)
            return record, preset, text, bool(old)

    async def draws(self, site: Site | None, models: Sequence[str]) -> bool:
        """Whether all of these models make pictures. An empty name is the session's."""
        async with self._calls.making(site, _KEY) as call:
            return all([await self._media.draws(name, may_ask=not call.may_only_replay) for name in models])

    @property
    def _media(self) -> MediaRunner:
        services = self._services
        return MediaRunner(self._player.journal, services.runtime, services.weights, services.status)

    async def embed(
        self, site: Site | None, texts: list[str], model: str | None, *, fresh: bool
    ) -> list[list[float]]:
        async with self._calls.making(site, _KEY):
            return await self._vectors(site, model, self._selection.mode, texts, fresh=fresh)

    async def _vectors(
        self, site: Site | None, model: str | None, mode: ReplayMode, texts: list[str], *, fresh: bool = False
    ) -> list[list[float]]:
        from lemon_widgets.media.embedding import Embedder

        services = self._services
        embedder = Embedder(self._player.journal, services.runtime, services.weights, services.status)
        vectors = await embedder.embed(texts, model, mode, fresh=fresh)
        self._player.note_used(self._selection, site, embedder.used, is_new=embedder.has_asked)
        return vectors

    def _embedding(self, site: Site | None, *, may_ask: bool = True) -> Embed | None:
        """What finds the nearest examples, if the session has an embedding model."""
        mode = (self._selection.mode or True) if may_ask else "only"
        return (
            functools.partial(self._vectors, site, self._embedding_model, mode)
            if self._embedding_model
            else None
        )

    async def make(self, site: Site | None, request: MediaRequest) -> MediaResult:
        async with self._standing(site):
            result = await self._media.make(request, self._selection.mode)
            self._player.note_used(self._selection, site, [result.record], is_new=not result.replayed)
            return result

    def saved(self, items: Iterable[Item]) -> list[Item]:
        """The good items that have reached the file."""
        unsaved = set(map(id, self._player.journal.unsaved))
        return [
            item for item in items if item.is_good and item.answer and id(item.answer.record) not in unsaved
        ]

    @contextlib.asynccontextmanager
    async def _standing(self, site: Site | None, *, must_save: bool = True) -> AsyncIterator[Call]:
        """A cell or a script's line leaves one step, however many calls it makes.

        A later run that begins there finds by it which preset was running at that point.
        """
        async with self._calls.making(site, _KEY) as call:
            yield call
            place = site and (site.execution or site.line)
            if site and must_save and place not in self._marked and self._player.journal.path.exists():
                self._marked.add(place)
                known = call.recorded(lambda step: step.cell == site.cell)
                call.lead_to(call.before, None, is_new=not known)

    def _preset(self, site: Site | None, options: Options) -> Preset:
        running = self._services.runtime.preset
        is_first = site and (site.execution or site.line) not in self._marked
        if is_first and not options.preset and self._player.is_clicked(self._selection, running):
            self._services.status.notice(
                f"This runs under the preset {running.name}, which was chosen in the workbench."
            )
        return options.over(running)

    def _scope(self, site: Site | None, template: Template | None = None) -> Scope:
        runtime = self._services.runtime
        return Scope(
            runtime.model,
            runtime.server.address_digest,
            template=template.parts if template else ("", ""),
            window=runtime.loader.stated_window,
            used=frozenset(self._player.uses.recorded(site)),
        )

    async def _answer(self, call: Call, items: list[Item], plan: Plan, scope: Scope, *, fresh: bool) -> None:
        services, mode, turns = self._services, self._selection.mode, asyncio.Lock()
        empty = History(call.tree, Branch(call.tree.nodes[None]), ())
        for item in items:
            if not (
                isinstance(item.asked, str) or item.fit
            ):  # they are fitted as in the first turn of a conversation
                item.fit = sent_after(empty, item, services.context, turns)

        def settle(model: str | None) -> None:
            """A replay reads no server, so only the file can tell it which model was found."""
            call.settle_defaults(Settings(model, services.runtime.preset))

        cache = Cache(self._player.journal, scope, items, fresh, reads=bool(mode))
        runner = Runner(
            services.runtime,
            services.generate,
            services.context,
            services.status,
            plan._replace(on_ready=settle),
            cache,
        )
        try:
            await runner.answer(items, may_ask=mode != "only")
        finally:
            self._note_used(call.site, items)
        if blind := sum(bool(i.preset.label_bias and i.is_good and not i.confidence) for i in items):
            services.status.notice(
                f"label_bias had no effect on {blind:,} of {len(items):,} replies, for want of usable logprobs."
            )

    def _note_used(self, site: Site | None, items: list[Item]) -> None:
        answers = [item.answer for item in items if item.answer]
        replayed = {
            item.answer.batch.id: (item.model, item.answer.batch)
            for item in items
            if item.answer and item.replayed
        }
        for model, batch in replayed.values():
            self._services.weights.note_replay(model, batch.provenance)
        if cut := sum(bool(item.answer and item.replayed and item.answer.batch.cut_to) for item in items):
            self._services.status.notice(
                f"Replayed replies that were made on a part of their attachments: {cut:,}."
            )
        self._player.note_used(
            self._selection, site, answers, is_new=any(item.answer and not item.replayed for item in items)
        )
