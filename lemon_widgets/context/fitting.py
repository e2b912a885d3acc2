"""Fitting a conversation into the window: attachments, then compaction, then recall."""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lemon_widgets.backends.protocol import Backend
from lemon_widgets.context.compaction.shrinking import Shrinker, made_for
from lemon_widgets.context.compaction.summariser import Summariser, Writer
from lemon_widgets.context.examples import Example, examples_of
from lemon_widgets.context.history import Block, History, SentHistory, cost
from lemon_widgets.context.prompt import Frame, Parts, Tools, refuse_examples, schema_text, system_prompt
from lemon_widgets.context.tokens.budget import NOMINAL_WINDOW, Budget, Compaction, listing_budget
from lemon_widgets.context.tokens.counter import Counter, clip, pieces
from lemon_widgets.errors import PromptTooLarge
from lemon_widgets.generation.generate import Generate, PromptLimits
from lemon_widgets.messages import Attachment, Message, Prompt
from lemon_widgets.models.loading import Target
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.schemas.structure import Structure
from lemon_widgets.status import Status
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.nodes import Node

if TYPE_CHECKING:
    from lemon_widgets.context.attached import Attached
    from lemon_widgets.context.nearest import Nearest
    from lemon_widgets.context.recall.meaning import Embed
    from lemon_widgets.context.recall.past import Past

# How far back a document is still searched for each new question.
_SEARCHED_TURNS = 50


class Settled(NamedTuple):
    """A history with the room made in it that any next message needs. `basis` is all that this depends on."""

    basis: object
    view: SentHistory
    evicted: tuple[str, ...]
    notices: tuple[str, ...]


class Preview(NamedTuple):
    prompt: Prompt
    view: SentHistory
    must_shrink: bool


class Context:
    """Makes the prompts of one session."""

    def __init__(
        self,
        journal: Journal,
        runtime: Runtime,
        generate: Generate,
        status: Status,
        settings: Compaction,
        embed: "Embed | None",
        may_query: Callable[[], bool] = lambda: True,
    ) -> None:
        self.settings, self._embed, self._may_query = settings, embed, may_query
        self._journal, self._runtime, self._generate, self._status = journal, runtime, generate, status
        self._counters: dict[tuple[Backend | None, str | None], Counter] = {}
        self._blocks: dict[Node, Block] = {}
        self._settled: Settled | None = None

    def frame(
        self,
        history: History,
        target: Target,
        current: list[Message],
        *,
        room: PromptLimits | None = None,
        turn: str | None = None,
        tools: Tools | None = None,
        structure: Structure | None = None,
        examples: Sequence[Example] | None = None,
    ) -> Frame:
        """One model call's inputs. `current` is the turn so far, and `turn` its id. `examples` replace the preset's."""
        room, system = room or PromptLimits.of(target), system_prompt(target.preset, structure)
        frame = Frame(history, target, self.counter(target.model), system, current, turn, room.window)
        frame.squeeze, frame.may_query = room.squeeze, room.tools and self._may_query()
        frame.earlier_tables = [part for part in _cut_lately(history) if part.table]
        frame.examples = examples_of(target.preset, structure) if examples is None else examples
        frame.shown = None if target.preset.nearest and frame.examples else frame.examples
        if tools and room.tools:
            scope = room.window, history.branch.head.start
            frame.tools, frame.matches = (
                tools,
                tools.introduce(frame.question, scope, listing_budget(room.window)),
            )
        return frame

    async def query(self, frame: Frame, sql: str) -> str:
        return await self._attached.query(frame.tables, sql)

    def counter(self, model: str | None) -> Counter:
        backend, _ = key = self._runtime.server.backend, model
        if key not in self._counters:
            tokenize = (
                functools.partial(backend.count, model)
                if backend and model and backend.has_tokenizer
                else None
            )
            self._counters[key] = Counter(tokenize)
        return self._counters[key]

    def close(self) -> None:
        if "past" in vars(self):
            self.past.close()
        if "_attached" in vars(self):
            self._attached.close()

    @functools.cached_property
    def past(self) -> "Past":
        from lemon_widgets.context.recall.past import Past  # most conversations never outgrow their window

        return Past(self._embed, self._status)

    @functools.cached_property
    def _attached(self) -> "Attached":
        from lemon_widgets.context.attached import Attached  # a session that attaches nothing never loads it

        return Attached(self._journal.blobs, self._status)

    def view(self, history: History, window: int | None, turn: str | None = None) -> SentHistory:
        return SentHistory(history, history.compaction(window or 0, turn), self._blocks)

    def budget(self, frame: Frame) -> Budget:
        window = frame.limit or NOMINAL_WINDOW
        return Budget(window, self.settings, Parts(frame).fixed, frame.max_tokens)

    async def fit(self, frame: Frame, room: PromptLimits) -> Prompt:
        """The prompt for a model call, after whatever it takes to make it fit."""
        if room.refused:
            self._learn_from_refusal(frame, room.refused, room.refused_tokens)
        if any(message.media for message in frame.current):
            await self._take_in(frame)
        view, parts = self.view(frame.history, frame.window, frame.turn), Parts(frame)
        blocks = await self._counted(frame, view)
        await frame.counter.learn([frame.hint, *pieces(frame.current)[0]])
        self._refuse_oversize(frame, parts)
        if frame.shown is None:
            await self._find_nearest(frame)
        held = cost(blocks, frame.counter)
        if frame.limit and parts.without_turn(view.summary, []) + held + parts.turn() > self._trigger(frame):
            view = await self._make_room(frame, view)
            blocks = view.blocks(frame.limit)
            held = cost(blocks, frame.counter)
        frame.leave_out_hints_of(blocks)
        if frame.recalled is None:
            if view.summarised:
                await self._understand(frame, view)
            frame.recalled = self._recall(frame, view, blocks, held)
            await frame.counter.learn_lines(frame.recalled)
        ceiling = self.budget(frame).turn_ceiling if frame.limit else None
        return parts.assemble(view.summary, blocks, held, ceiling)

    def basis(self, frame: Frame) -> object:
        """All that decides how a frame's history is settled."""
        history, counter, order = frame.history, frame.counter, frame.eviction_order()
        place = history.tree, history.branch.head, history.edits
        sizes = frame.window, frame.max_tokens, counter, counter.scale, counter.overhead
        return (
            place,
            sizes,
            frame.system,
            frame.examples,
            frame.target.preset.nearest,
            frame.schemas,
            order[0] + order[1],
        )

    async def settle(self, frame: Frame, writer: Writer | None = None) -> Settled:
        """Compact a history that has passed the trigger by itself. The frame's message plays no part.

        Nothing is recorded but the summaries, and the result is kept for the message that comes. So that
        message is sent the same, whether this was done ahead of it, in part, or not at all.
        """
        basis = self.basis(frame)
        if self._settled and self._settled.basis == basis:
            return self._settled
        bare, view = frame.without_message(), self.view(frame.history, frame.window)
        parts, summariser = Parts(bare), self._summariser(bare, writer)
        blocks, budget = await self._counted(bare, view), self.budget(bare)
        if parts.without_turn(view.summary, blocks) + parts.turn() > budget.trigger:
            stale, fresh = bare.eviction_order()
            view = await Shrinker(bare, frame.counter, budget, summariser).shrink(view, stale + fresh, [])
        self._settled = Settled(basis, view, bare.evicted, summariser.notices())
        return self._settled

    def preview(self, frame: Frame) -> Preview:
        """The prompt as it stands, with no call to the server."""
        view = self.view(frame.history, frame.window, frame.turn)
        if not frame.turn and self._settled and self._settled.basis == self.basis(frame):
            view, frame.evicted = self._settled.view, self._settled.evicted
        if frame.shown is None:
            found = _nearest(frame).find_by_words(frame.question, frame.target.preset.nearest or 0)
            frame.shown = [frame.examples[index] for index in found]
        blocks, held = [], 0
        for block in view.newest_first():
            blocks.append(block)
            if (held := held + cost([block], frame.counter)) > (frame.window or 8 * NOMINAL_WINDOW):
                break
        blocks.reverse()
        held, parts = cost(blocks, frame.counter), Parts(frame)
        frame.leave_out_hints_of(blocks)
        frame.recalled = self._recall(frame, view, blocks, held)
        prompt = parts.assemble(view.summary, blocks, held, None)
        size, own = prompt.tokens - prompt.parts["recalled"], parts.turn()
        is_over = size - own + Parts(frame.without_message()).turn() > self._trigger(frame)
        return Preview(prompt, view, bool(frame.window) and (is_over or size > self._most(frame)))

    async def compact(self, frame: Frame) -> SentHistory:
        """Summarise all but the recent turns now. The view's compaction is an edit of the history."""
        view, keep = self.view(frame.history, frame.window), self.settings.keep_turns
        if not view.length:
            return view
        await self._learn(frame, view, view.latest(keep + 1))
        budget, summariser = self.budget(frame), self._summariser(frame, None)
        shrunk = await Shrinker(frame, frame.counter, budget, summariser).summarise(
            view,
            keep if view.length > keep else view.length // 2,
            budget.target_history_tokens if frame.window else 10**9,
        )
        return self._take_up(frame, view, shrunk, summariser.notices())

    async def _understand(self, frame: Frame, view: SentHistory) -> None:
        await self.past.prepare_for(view, frame.question)
        await self._keep_loaded(frame)

    async def _find_nearest(self, frame: Frame) -> None:
        [found] = await _nearest(frame).find([frame.question], frame.target.preset.nearest or 0, self._embed)
        frame.shown = [frame.examples[index] for index in found]
        await self._keep_loaded(frame)

    async def _keep_loaded(self, frame: Frame) -> None:
        """A server may unload the model for the embedding model, and would then load it without the preset's options."""
        if frame.target.loaded and not self._runtime.server.in_memory(frame.target.model):
            await self._runtime.target_for(frame.target.model, frame.target.preset, "loaded")

    def _trigger(self, frame: Frame) -> int:
        return self.budget(frame).trigger

    def _most(self, frame: Frame) -> int:
        """The largest prompt that is sent without making room for its own message."""
        budget = self.budget(frame)
        return budget.trigger if frame.squeeze else budget.with_message(frame.counter(frame.hint))

    async def _make_room(self, frame: Frame, recorded: SentHistory) -> SentHistory:
        view, parts, budget = recorded, Parts(frame), self.budget(frame)
        summariser = self._summariser(frame, None)
        notices: tuple[str, ...] = ()
        if budget.crowded and not frame.squeeze:
            self._status.notice(
                f"The system prompt{', the examples' if frame.examples else ''} and the tool list are a fixed overhead of about {round(budget.fixed, -1):,} of "
                f"the window's {budget.window:,} tokens, which leaves little for the conversation.",
                once=True,
            )
        if frame.is_first_call:
            _, view, frame.evicted, notices = await self.settle(frame)
        if parts.without_turn(view.summary, view.blocks(budget.window)) + parts.turn() > self._most(frame):
            view = await Shrinker(frame, frame.counter, budget, summariser).shrink(
                view, *frame.eviction_order()
            )
        return self._take_up(frame, recorded, view, (*notices, *summariser.notices()))

    def _take_up(
        self, frame: Frame, recorded: SentHistory, view: SentHistory, notices: tuple[str, ...]
    ) -> SentHistory:
        """Record a draft, evict its tools from the session, and say what the user should know of it."""
        if view.compaction and view.compaction is not recorded.compaction:
            view = view.under(record := made_for(view.compaction, frame.turn))
            self._journal.write_to(frame.history.tree, record)
            self._blocks.clear()  # a backlog's turns will not be sent again
        if frame.tools and frame.evicted:
            if unsent := ", ".join(name for name in frame.eviction_order()[1] if name in frame.evicted):
                frame.remark = f"There is no room for the schemas of {unsent}. They are enabled: do not enable them again."
            frame.tools.evict(frame.evicted)
            gone = f"Evicted to fit the window, until the model asks for them: {', '.join(frame.evicted)}."
            notices += (gone,)
        for notice in notices:
            self._status.notice(notice)
        return view

    def _summariser(self, frame: Frame, writer: Writer | None) -> Summariser:
        writer = writer or Writer(self._generate, frame.target)
        return Summariser(self._journal, frame.history, frame.counter, self._status, writer, frame.window)

    async def _counted(self, frame: Frame, view: SentHistory) -> list[Block]:
        """The view's turns, with the counts learnt on which it may depend whether they fit."""
        blocks, parts, trigger = view.blocks(frame.limit), Parts(frame), self._trigger(frame)
        size = parts.without_turn(view.summary, blocks) + parts.turn()
        # Far from the trigger on either side, exact counts of the older turns would decide nothing.
        is_near = frame.limit and trigger / 2 < size < trigger * 3
        await self._learn(frame, view, blocks if is_near else blocks[-self.settings.keep_turns - 1 :])
        return blocks

    async def _learn(self, frame: Frame, view: SentHistory, blocks: list[Block]) -> None:
        texts = [
            frame.system,
            *(text for example in frame.examples for text in example),
            *map(schema_text, frame.schemas),
            *(summary.text for summary in view.summaries),
        ]
        await frame.counter.learn([*texts, *(text for block in blocks for text in block.texts)])

    async def _take_in(self, frame: Frame) -> None:
        """Check and fit what is new: the question's attachments, or else those that tools have just returned."""
        from lemon_widgets.context.attached import Reader
        from lemon_widgets.generation.modalities import refuse_unsupported

        runtime, parts, budget = self._runtime, Parts(frame), self.budget(frame)
        if len(frame.current) == 1:
            await refuse_unsupported(
                frame.current[0], runtime.server, frame.target.model, self._journal.blobs
            )
        # Where the window is not known, much is tried, and the server's refusal then tells its size.
        ceiling = budget.turn_ceiling if frame.limit else 8 * NOMINAL_WINDOW
        summary = budget.summary if frame.history.branch.head.number else 0
        room = ceiling - parts.without_turn("", []) - frame.counter(frame.hint) - summary
        model = runtime.server.known(frame.target.model)
        reader = Reader(model.sees if model else None, frame.may_query and frame.target.calls_tools)
        frame.fitted = await self._attached.fitted(frame.current, room, frame.counter, reader)
        frame.current = list(frame.fitted)

    def _learn_from_refusal(self, frame: Frame, refused: Prompt, counted: int | None) -> None:
        frame.counter.overflowed(refused.tokens, counted)
        bare = len(refused.messages) <= 2 + 2 * len(frame.shown or ()) and not (
            refused.parts["summary"] or refused.tools
        )
        bare = bare and not any(part.is_text for part in frame.current[0].attachments)  # those can shrink
        if bare and frame.window and refused.tokens > frame.window / 3:
            raise _too_large(frame, Parts(frame))

    def _refuse_oversize(self, frame: Frame, parts: Parts) -> None:
        largest = Budget(frame.window or 0, self.settings, 0, frame.max_tokens).largest_prompt
        if not frame.window or parts.fixed + parts.question <= largest:
            return
        if len(frame.current) > 1:  # the model has reloaded itself with a smaller window
            shorter = clip(frame.question, frame.window // 3, frame.counter.at_most)
            frame.current = [frame.current[0].with_text(shorter), *frame.current[1:]]
            self._status.notice("The message no longer fits the window, so the model now sees it clipped.")
        elif parts.system + parts.question <= largest:
            frame.tools, frame.matches, frame.may_query = None, [], False
            self._status.notice("This message leaves no room for tools, so it is sent without them.")
        else:
            frame.tools = None
            raise _too_large(frame, parts)

    def _recall(self, frame: Frame, view: SentHistory, blocks: list[Block], held: int) -> list[str]:
        documents = [part for part in _cut_lately(frame.history) if part not in frame.current[0].attachments]
        if not ((view.summarised or documents) and frame.question):
            return []
        parts, budget = Parts(frame), self.budget(frame)
        room = budget.ceiling - parts.without_turn(view.summary, []) - held - parts.turn()
        room, count = min(room - parts.recalled([""]), budget.recall), frame.counter.passing
        share = room // 2 if view.summarised else room
        lines = self._attached.passages(documents, frame.question, share, count) if documents else []
        if not view.summarised:
            return lines
        room -= sum(count(line) + 1 for line in lines)
        return self.past.find(view, blocks, frame.question, room, count) + lines


def _cut_lately(history: History) -> list[Attachment]:
    """The attachments of recent turns of which only a part was sent."""
    path = history.branch.path
    recent = path[len(path) - min(history.branch.head.number, _SEARCHED_TURNS) :]
    return [part for node in recent for part in node.messages[0].attachments if part.part]


def _nearest(frame: Frame) -> "Nearest":
    from lemon_widgets.context.nearest import Nearest

    return Nearest([example.question for example in frame.examples])


def _too_large(frame: Frame, parts: Parts) -> PromptTooLarge:
    if frame.examples and parts.fixed > parts.question:
        return refuse_examples(frame.target.preset, parts.fixed, frame.window or 0, frame.question)
    return PromptTooLarge(
        f"This cannot fit the window of {frame.window:,} tokens and leave room for a reply: "
        f"the message takes about {parts.question:,} tokens, and the system prompt {parts.fixed:,}.",
        text=frame.question,
        needed=parts.fixed + parts.question,
    )
