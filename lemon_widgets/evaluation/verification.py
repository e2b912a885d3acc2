"""`verify`: recorded requests as new ones, and what has changed since they were first asked."""

import contextlib
import random
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from lemon_widgets.calls.call import begin_call
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.context import table_tool
from lemon_widgets.context.examples import Example, examples_of
from lemon_widgets.context.history import History
from lemon_widgets.errors import LemonError, PromptTooLarge, ReplayMiss
from lemon_widgets.evaluation.checks import Check, Verification
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.media.making import MediaModels, MediaRequest, MediaResult
from lemon_widgets.media.results import Picture
from lemon_widgets.messages import Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.replay.site import Site
from lemon_widgets.runner.batch import Batch, Item, Outcome
from lemon_widgets.runner.cache import thought_by_default
from lemon_widgets.runner.runner import Runner
from lemon_widgets.runner.task import BatchRequest, in_plain_words
from lemon_widgets.schemas.structure import Structure, structure_of
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import UNFINISHED, BatchRecord, Facts, MediaRecord, SchemaRecord
from lemon_widgets.tools.toolbox import Toolbox

T = TypeVar("T")


async def verify(state: State, site: Site | None, sample: int | None) -> Verification:
    """Ask again what the conversation and the notebook's cells use. No tool runs, and nothing is saved."""
    async with begin_call(state, site) as call:
        if call.may_only_replay:
            raise ReplayMiss('verify() asks a model, which replay="only" forbids.')
        await state.toolbox.open(state.runtime.preset.mcp_server_ids)
        is_used, settings = state.player.used_from(site), call.tree.settings
        media = {(record.key, record.model): record for record in call.tree.media if is_used(record)}.values()
        pictures = [record for record in media if record.prompt and record.settings in settings]
        chosen = _sampled([*_RecordedRequests(state).requests(call.head, is_used), *pictures], sample)
        requests = [each for each in chosen if isinstance(each, _Original)]
        state.runtime.server.forget_details()
        answering = await _answering_models(state, requests)
        items = [Item(each.request._replace(model=answering[each.request.model])) for each in requests]
        batch = Batch(items, Meter("Verifying", "requests"), 1, speed="shown", loading="experiment")
        await Runner(call, batch, None).ask()
        checks = [
            each.check(item.outcome) for each, item in zip(requests, items, strict=True) if item.outcome
        ]
        for record in (each for each in chosen if isinstance(each, MediaRecord)):
            preset = state.selection.whole(settings[record.settings or ""]).preset
            checks.append(await _check_picture(record, preset, state.journal.blobs, MediaModels(state)))
        return Verification(checks, len(media) - len(pictures))


async def _answering_models(state: State, originals: list["_Original"]) -> dict[str, str]:
    """For each recorded model, the one to ask. One that the server lacks is never downloaded, and another answers."""
    presets, found = {each.request.model: each.request.preset for each in originals}, {}
    for name, preset in presets.items():
        await with_retries(state.runtime.observe, state.status)
        found[name] = name
        with contextlib.suppress(LemonError):  # asking it fails in the same way, as that request's error
            found[name] = (await state.runtime.resolve(name or None, preset, may_substitute=True)).name
    return found


class _Original(NamedTuple):
    """A request as it was once answered. `reply` is as `_spoken` gives it, and `notes` say what cannot be sent again."""

    source: str
    request: BatchRequest
    reply: str
    model_identity: ModelIdentity | None
    notes: list[str]

    def check(self, outcome: Outcome) -> Check:
        request, answer, sampling = self.request, outcome.answer, self.request.preset.sampling
        failed = not answer or answer.has_failed
        text = _spoken(answer.record.text, outcome.calls) if answer else ""
        is_greedy = request.asked_for == "label" or sampling.temperature == 0 or sampling.top_k == 1
        now = answer and answer.batch.provenance
        return Check(
            source=self.source,
            prompt=request.prompt,
            model=request.model,
            preset_name=request.preset.name,
            recorded=self.reply,
            text=text,
            same=None if failed else text == self.reply,
            random=not is_greedy and sampling.seed in (None, -1),
            differences=tuple(self._differences(outcome.model, now) if now else ()),
            notes=tuple(self.notes),
            error=str(outcome.error) if failed else None,
        )

    def _differences(self, model: str, now: ModelIdentity) -> Iterator[str]:
        if not same_model(self.request.model, model):
            yield f"model {self.request.model} → {model}"
        if self.model_identity:
            if self.model_identity.server and now.server and self.model_identity.server != now.server:
                yield f"server {self.model_identity.server} → {now.server}"
            yield from self.model_identity.other_weights(now)


class _RecordedRequests:
    """Makes the requests that a session file holds again."""

    def __init__(self, state: State) -> None:
        self._tree, self._context, self._toolbox = state.player.run.tree, state.context, state.toolbox
        self._settings = {
            key: state.selection.whole(settings) for key, settings in self._tree.settings.items()
        }
        self._examples: dict[str, list[Example]] = {}
        self._structures: dict[str, Structure | None] = {}

    def requests(self, head: Node, is_used: Callable[[Answer], bool]) -> list[_Original]:
        """Those of the conversation that ends at `head`, and the used ones of the batches."""
        found = [
            request for node in Branch(head).turns() if node.is_answered for request in self._of_turn(node)
        ]
        answers = (answer for each in self._tree.answers.values() for answer in each if is_used(answer))
        latest = {
            (answer.record.key, self._tree.model_of(answer), answer.batch.after, answer.batch.server): answer
            for answer in answers
            if answer.record.finish_reason not in UNFINISHED
        }
        return [*found, *map(self._of_answer, latest.values())]

    def _of_answer(self, answer: Answer) -> _Original:
        batch, shown = answer.batch, answer.record.examples
        original = self._original("batch", batch, answer.prompt, answer.record.text)
        preset, structure = original.request.preset, original.request.structure
        if structure and batch.asked_for == "label":
            structure = in_plain_words(structure, preset.prompt)
        if batch.id not in self._examples:
            self._examples[batch.id] = examples_of(preset, structure)
        examples = self._examples[batch.id]
        if shown is not None:
            examples = [examples[index] for index in shown if 0 <= index < len(examples)]
        request = original.request._replace(structure=structure, asked_for=batch.asked_for, examples=examples)
        if thought_by_default(request, answer):
            request = request._replace(preset=preset.replace(thinking=True))
        if batch.after in self._tree.nodes and (batch.after or answer.attachments):
            message = Message("user", (Text(answer.prompt), *answer.attachments))
            current = [message, *table_tool.as_messages(answer.record.queries)]
            request = self._placed(request, self._tree.nodes[batch.after], (), current, None, None)
        return original._replace(request=request)

    def _of_turn(self, node: Node) -> Iterator[_Original]:
        """A request for each time that the model spoke. It is sent the recorded results, so no tool runs."""
        facts, messages = node.reply, node.messages
        for index, message in enumerate(messages if facts else ()):
            if facts and message.role == "assistant":
                reply = _spoken(
                    message.text, tuple(f"{call.name}({call.arguments})" for call in message.calls)
                )
                original = self._original("conversation", facts, messages[0].text, reply)
                names = facts.enabled if index == 1 else facts.tools
                if gone := [name for name in names if name not in self._toolbox.listed]:
                    original.notes.append(f"asked without {', '.join(gone)}, which this session lacks")
                tools = self._offering(names, facts.blocked + facts.off)
                before = list(messages[:index])
                request = self._placed(original.request, node.parent, facts.edits, before, node.id, tools)
                yield original._replace(request=request)

    def _original(self, source: str, facts: Facts | BatchRecord, prompt: str, reply: str) -> _Original:
        settings, structure = self._settings[facts.settings], self._structure(facts.schema)
        notes = (
            ["asked without its schema, which the file does not hold"]
            if facts.schema and not structure
            else []
        )
        notes += [f"asked without {', '.join(settings.withheld)}"] if settings.withheld else []
        request = BatchRequest(prompt, settings.preset, structure, model=settings.model or "")
        return _Original(source, request, reply, facts.provenance, notes)

    def _structure(self, digest: str | None) -> Structure | None:
        if digest and digest not in self._structures:
            record = self._tree.by_id.get(digest)
            self._structures[digest] = (
                structure_of(record.schema) if isinstance(record, SchemaRecord) else None
            )
        return self._structures[digest] if digest else None

    def _placed(
        self,
        request: BatchRequest,
        after: Node,
        edits: tuple[str, ...],
        current: list[Message],
        turn: str | None,
        tools: Toolbox | None,
    ) -> BatchRequest:
        """The request as it follows a turn, under the summaries that are recorded. A preview makes no new one."""

        async def fit(target: Target, room: PromptLimits) -> Prompt:
            if room.refused:
                raise PromptTooLarge("The conversation before this does not fit the model's window now.")
            history = History(self._tree, Branch(after), edits)
            frame = self._context.frame(
                history,
                target,
                current,
                room=room,
                turn=turn,
                tools=tools,
                structure=request.structure,
                examples=None if turn else request.examples,
            )
            return self._context.preview(frame).prompt

        return request._replace(recorded_prompt=fit)

    def _offering(self, names: tuple[str, ...], blocked: tuple[str, ...]) -> Toolbox | None:
        box = self._toolbox.offering(names, blocked)
        return box if box.catalogue else None


def _sampled(found: list[T], count: int | None) -> list[T]:
    """The same ones each time."""
    if count is None or count >= len(found):
        return found
    return [found[index] for index in sorted(random.Random(0).sample(range(len(found)), count))]


async def _check_picture(record: MediaRecord, preset: Preset, blobs: Blobs, media: MediaModels) -> Check:
    prompt, options, data = record.prompt or "", record.options or {}, blobs.get(record.blob)
    before = None if data is None else Picture(**MediaResult(record, data, preset, True).fields(prompt))
    now, differences, error = None, list[str](), None if before else "The recorded picture is missing."
    try:
        made = await media.ask(MediaRequest("image", prompt, record.model, preset, options))
        now = Picture(**made.fields(prompt))
        if record.provenance and made.record.provenance:
            differences += record.provenance.other_weights(made.record.provenance)
    except LemonError as failure:
        error = str(failure)
    return Check(
        source="picture",
        prompt=prompt,
        model=record.model,
        preset_name=preset.name,
        recorded="",
        text="",
        same=before.data == now.data if before and now else None,
        random=options.get("seed", preset.sampling.seed) in (None, -1),
        differences=tuple(differences),
        notes=(),
        error=error,
        pictures=(before, now),
    )


def _spoken(text: str, calls: tuple[str, ...]) -> str:
    """A reply's text and tool calls, as one text to compare."""
    return "\n".join(filter(None, [text, *calls]))
