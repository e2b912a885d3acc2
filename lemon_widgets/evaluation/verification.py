"""`verify`: recorded requests as new ones, and what has changed since they were first asked."""

import random
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

from lemon_widgets.context import table_tool
from lemon_widgets.context.examples import Example, examples_of
from lemon_widgets.context.fitting import Context
from lemon_widgets.context.history import History
from lemon_widgets.errors import LemonError, PromptTooLarge
from lemon_widgets.evaluation.checks import Check
from lemon_widgets.generation.generate import PromptLimits
from lemon_widgets.media.results import Picture
from lemon_widgets.media.runner import MediaRequest, MediaResult, MediaRunner
from lemon_widgets.messages import Message, Prompt, Text
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.runner.item import Item
from lemon_widgets.runner.task import in_plain_words
from lemon_widgets.schemas.structure import Structure, structure_of
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import UNFINISHED, BatchRecord, Facts, MediaRecord, SchemaRecord
from lemon_widgets.storage.tree import Tree
from lemon_widgets.tools.toolbox import Toolbox

T = TypeVar("T")


class Recorded(NamedTuple):
    """A request that was answered once. `reply` is as `_spoken` gives it."""

    source: str
    item: Item
    reply: str
    model_identity: ModelIdentity | None
    notes: list[str]

    def check(self) -> Check:
        item, answer = self.item, self.item.answer
        failed = not answer or answer.has_failed
        text = _spoken(answer.record.text, item.calls) if answer else ""
        sampling = item.preset.sampling
        return Check(
            source=self.source,
            prompt=item.prompt,
            model=item.named,
            preset_name=item.preset.name,
            recorded=self.reply,
            text=text,
            same=None if failed else text == self.reply,
            random=item.asked_for != "label"
            and sampling.temperature != 0
            and sampling.top_k != 1
            and sampling.seed in (None, -1),
            differences=tuple(
                self._differences(answer.batch.provenance) if answer and answer.batch.provenance else ()
            ),
            notes=tuple(self.notes),
            error=str(item.error) if failed else None,
        )

    def _differences(self, now: ModelIdentity) -> Iterator[str]:
        if not same_model(self.item.named, self.item.model):
            yield f"model {self.item.named} → {self.item.model}"
        if self.model_identity:
            if self.model_identity.server and now.server and self.model_identity.server != now.server:
                yield f"server {self.model_identity.server} → {now.server}"
            yield from self.model_identity.other_weights(now)


class RecordedRequests:
    """The requests that a session file holds."""

    def __init__(
        self, tree: Tree, context: Context, toolbox: Toolbox, whole: Callable[[Settings], Settings]
    ) -> None:
        self._tree, self._context, self._toolbox = tree, context, toolbox
        self._settings = {key: whole(settings) for key, settings in tree.settings.items()}
        self._shown: dict[str, list[Example]] = {}
        self._structures: dict[str, Structure | None] = {}

    def requests(self, head: Node, is_used: Callable[[Answer], bool]) -> list[Recorded]:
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

    def _of_answer(self, answer: Answer) -> Recorded:
        recorded, after = (
            self._recorded("batch", answer.batch, answer.prompt, answer.record.text),
            answer.batch.after,
        )
        item, examples = recorded.item, answer.record.examples
        item.asked_for = answer.batch.asked_for
        if item.structure and item.asked_for == "label":
            item.structure = in_plain_words(item.structure, item.preset.prompt)
        item.examples = self._examples(answer.batch, item)
        if examples is not None:
            item.examples = [item.examples[index] for index in examples if 0 <= index < len(item.examples)]
        if after in self._tree.nodes and (after or answer.attachments):
            message = Message("user", (Text(answer.prompt), *answer.attachments))
            current = [message, *table_tool.as_messages(answer.record.queries)]
            self._place(recorded.item, self._tree.nodes[after], (), current, None, None)
        return recorded

    def _examples(self, batch: BatchRecord, item: Item) -> list[Example]:
        if batch.id not in self._shown:
            self._shown[batch.id] = examples_of(item.preset, item.structure)
        return self._shown[batch.id]

    def _of_turn(self, node: Node) -> Iterator[Recorded]:
        """A request for each time that the model spoke. It is sent the recorded results, so no tool runs."""
        facts, messages = node.reply, node.messages
        for index, message in enumerate(messages if facts else ()):
            if facts and message.role == "assistant":
                reply = _spoken(
                    message.text, tuple(f"{call.name}({call.arguments})" for call in message.calls)
                )
                recorded = self._recorded("conversation", facts, messages[0].text, reply)
                names = facts.enabled if index == 1 else facts.tools
                if gone := [name for name in names if name not in self._toolbox.listed]:
                    recorded.notes.append(f"asked without {', '.join(gone)}, which this session lacks")
                tools = self._offering(names, facts.blocked)
                self._place(recorded.item, node.parent, facts.edits, list(messages[:index]), node.id, tools)
                yield recorded

    def _recorded(self, source: str, facts: Facts | BatchRecord, prompt: str, reply: str) -> Recorded:
        settings, structure = self._settings[facts.settings], self._structure(facts.schema)
        notes = (
            ["asked without its schema, which the file does not hold"]
            if facts.schema and not structure
            else []
        )
        notes += [f"asked without {', '.join(settings.withheld)}"] if settings.withheld else []
        item = Item(prompt, settings.preset, structure, named=settings.model or "", may_be_blank=True)
        return Recorded(source, item, reply, facts.provenance, notes)

    def _structure(self, digest: str | None) -> Structure | None:
        if digest and digest not in self._structures:
            record = self._tree.by_id.get(digest)
            self._structures[digest] = (
                structure_of(record.schema) if isinstance(record, SchemaRecord) else None
            )
        return self._structures[digest] if digest else None

    def _place(
        self,
        item: Item,
        after: Node,
        edits: tuple[str, ...],
        current: list[Message],
        turn: str | None,
        tools: Toolbox | None,
    ) -> None:
        """Have the item sent after a turn, under the summaries that are recorded. A preview makes no new one."""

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
                structure=item.structure,
                examples=None if turn else item.examples,
            )
            return self._context.preview(frame).prompt

        item.fit = fit

    def _offering(self, names: tuple[str, ...], blocked: tuple[str, ...]) -> Toolbox | None:
        box = self._toolbox.offering(names, blocked)
        return box if box.catalogue else None


def sampled(found: list[T], count: int | None) -> list[T]:
    """The same ones each time."""
    if count is None or count >= len(found):
        return found
    return [found[index] for index in sorted(random.Random(0).sample(range(len(found)), count))]


async def check_picture(record: MediaRecord, preset: Preset, blobs: Blobs, media: MediaRunner) -> Check:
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
