"""Fitting a conversation into the model's context window.

Attachments are cut to size first. Then old turns are compacted into a summary, and passages of those turns
that are relevant to the new message are recalled into the space that is left.
"""

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from lemon_widgets.backends.protocol import Backend
from lemon_widgets.context.compaction.shrinking import Shrinker, record_of
from lemon_widgets.context.compaction.summariser import Summariser, SummaryModel
from lemon_widgets.context.examples import Example, sent_examples
from lemon_widgets.context.history import History, SentHistory, SentTurn, cost
from lemon_widgets.context.prompt import (
    Frame,
    OfferedTools,
    PromptParts,
    refuse_examples,
    schema_text,
    system_prompt,
)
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

# A truncated attachment can be searched or queried for this many turns.
_SEARCHED_TURNS = 50


class Precompacted(NamedTuple):
    """A history that was compacted before the next message is known. It is valid while `key` is unchanged."""

    key: object
    view: SentHistory
    evicted: tuple[str, ...]
    notices: tuple[str, ...]


class Preview(NamedTuple):
    """A prompt as it would be sent now, and whether the history would be compacted first."""

    prompt: Prompt
    view: SentHistory
    must_shrink: bool


class Context:
    """Builds the prompts of one session. `frame` gathers a call's inputs, and `fit` makes its prompt."""

    def __init__(
        self,
        journal: Journal,
        runtime: Runtime,
        generate: Generate,
        status: Status,
        settings: Compaction,
        embed: "Callable[[str | None], Embed | None]",
        may_query: Callable[[], bool] = lambda: True,
    ) -> None:
        """`embed` gives the function for an embedding model, or with None for the session's, if there is one."""
        self.settings, self._embed, self._may_query = settings, embed, may_query
        self._journal, self._runtime, self._generate, self._status = journal, runtime, generate, status
        self._counters: dict[tuple[Backend | None, str | None], Counter] = {}
        self._sent_turns: dict[Node, SentTurn] = {}
        self._precompacted: Precompacted | None = None

    def frame(
        self,
        history: History,
        target: Target,
        current: list[Message],
        *,
        room: PromptLimits | None = None,
        turn: str | None = None,
        tools: OfferedTools | None = None,
        structure: Structure | None = None,
        examples: Sequence[Example] | None = None,
    ) -> Frame:
        """One model call's inputs. `current` is the turn so far, and `turn` its id. `examples` replace the preset's."""
        room, system = room or PromptLimits.of(target), system_prompt(target.preset, structure)
        frame = Frame(history, target, self.counter(target.model), system, current, turn, room.window)
        frame.squeeze, frame.may_query = room.squeeze, room.tools and self._may_query()
        frame.earlier_tables = [part for part in _recently_truncated(history) if part.table]
        frame.examples = sent_examples(target.preset, structure) if examples is None else examples
        frame.shown = None if target.preset.nearest and frame.examples else frame.examples
        if tools and room.tools:
            scope = room.window, history.branch.head.start
            frame.tools, frame.matches = (
                tools,
                tools.introduce(frame.question, scope, listing_budget(room.window)),
            )
        return frame

    async def query(self, frame: Frame, sql: str) -> str:
        return await self._attached.query([*_tables_in(frame.history), *frame.tables], sql)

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

        return Past(self._embed(None), self._status)

    @functools.cached_property
    def _attached(self) -> "Attached":
        from lemon_widgets.context.attached import Attached  # a session that attaches nothing never loads it

        return Attached(self._journal.blobs, self._status)

    def view(self, history: History, window: int | None, turn: str | None = None) -> SentHistory:
        return SentHistory(history, history.compaction(window or 0, turn), self._sent_turns)

    def budget(self, frame: Frame) -> Budget:
        window = frame.limit or NOMINAL_WINDOW
        return Budget(window, self.settings, PromptParts(frame).fixed, frame.max_tokens)

    async def fit(self, frame: Frame, room: PromptLimits) -> Prompt:
        """The prompt for a model call, with attachments cut and the history compacted as needed."""
        if room.refused:
            self._learn_from_refusal(frame, room.refused, room.refused_tokens)
        if any(message.media for message in frame.current):
            await self._fit_attachments(frame)
        view, parts = self.view(frame.history, frame.window, frame.turn), PromptParts(frame)
        turns = await self._turns_to_send(frame, view)
        await frame.counter.learn([frame.hint, *pieces(frame.current)[0]])
        self._refuse_oversize(frame, parts)
        if frame.shown is None:
            await self._find_nearest(frame)
        history_tokens = cost(turns, frame.counter)
        if frame.limit and parts.without_turn(
            view.summary, []
        ) + history_tokens + parts.turn() > self._trigger(frame):
            view = await self._compact_to_fit(frame, view)
            turns = view.turns(frame.limit)
            history_tokens = cost(turns, frame.counter)
        frame.leave_out_hints_of(turns)
        if frame.recalled is None:
            if view.summarised:
                await self._prepare_recall(frame, view)
            frame.recalled = self._recall(frame, view, turns, history_tokens)
            await frame.counter.learn_lines(frame.recalled)
        ceiling = self.budget(frame).turn_ceiling if frame.limit else None
        return parts.assemble(view.summary, turns, history_tokens, ceiling)

    def precompaction_key(self, frame: Frame) -> object:
        """A value that is equal for frames on which `precompact` gives the same result."""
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

    async def precompact(self, frame: Frame, model: SummaryModel | None = None) -> Precompacted:
        """Compact the history if it is too long even without the frame's message.

        It can run between turns. Only the summaries are saved, and the result is cached for `fit`, so the
        next prompt is the same whether this ran ahead of it, in part, or not at all.
        """
        key = self.precompaction_key(frame)
        if self._precompacted and self._precompacted.key == key:
            return self._precompacted
        empty, view = frame.without_message(), self.view(frame.history, frame.window)
        parts, summariser = PromptParts(empty), self._summariser(empty, model)
        turns, budget = await self._turns_to_send(empty, view), self.budget(empty)
        if parts.without_turn(view.summary, turns) + parts.turn() > budget.trigger:
            stale, fresh = empty.eviction_order()
            view = await Shrinker(empty, frame.counter, budget, summariser).shrink(view, stale + fresh, [])
        self._precompacted = Precompacted(key, view, empty.evicted, summariser.notices())
        return self._precompacted

    def preview(self, frame: Frame) -> Preview:
        """The prompt without any further compaction, and with no call to the server."""
        view = self.view(frame.history, frame.window, frame.turn)
        if not frame.turn and self._precompacted and self._precompacted.key == self.precompaction_key(frame):
            view, frame.evicted = self._precompacted.view, self._precompacted.evicted
        if frame.shown is None:
            found = _nearest(frame).find_by_words(frame.question, frame.target.preset.nearest or 0)
            frame.shown = [frame.examples[index] for index in found]
        turns, history_tokens = [], 0
        for sent in view.newest_first():
            turns.append(sent)
            if (history_tokens := history_tokens + cost([sent], frame.counter)) > (
                frame.window or 8 * NOMINAL_WINDOW
            ):
                break
        turns.reverse()
        history_tokens, parts = cost(turns, frame.counter), PromptParts(frame)
        frame.leave_out_hints_of(turns)
        frame.recalled = self._recall(frame, view, turns, history_tokens)
        prompt = parts.assemble(view.summary, turns, history_tokens, None)
        size, own = prompt.tokens - prompt.parts["recalled"], parts.turn()
        is_over = size - own + PromptParts(frame.without_message()).turn() > self._trigger(frame)
        return Preview(
            prompt, view, bool(frame.window) and (is_over or size > self._largest_uncompacted(frame))
        )

    async def compact(self, frame: Frame) -> SentHistory:
        """Summarise all but the recent turns, at the user's request. The caller adds the result to `edits`."""
        view, keep = self.view(frame.history, frame.window), self.settings.keep_turns
        if not view.length:
            return view
        await self._tokenize(frame, view, view.latest(keep + 1))
        budget, summariser = self.budget(frame), self._summariser(frame, None)
        shrunk = await Shrinker(frame, frame.counter, budget, summariser).summarise(
            view,
            keep if view.length > keep else view.length // 2,
            budget.target_history_tokens if frame.window else 10**9,
        )
        return self._commit(frame, view, shrunk, summariser.notices())

    async def _prepare_recall(self, frame: Frame, view: SentHistory) -> None:
        await self.past.prepare_for(view, frame.question)
        await self._keep_loaded(frame)

    async def _find_nearest(self, frame: Frame) -> None:
        preset = frame.target.preset
        [found] = await _nearest(frame).find(
            [frame.question], preset.nearest or 0, self._embed(preset.embedding_model)
        )
        frame.shown = [frame.examples[index] for index in found]
        await self._keep_loaded(frame)

    async def _keep_loaded(self, frame: Frame) -> None:
        """Load the model again, with the preset's options, if the server unloaded it for the embedding model."""
        if frame.target.loaded and not self._runtime.server.in_memory(frame.target.model):
            await self._runtime.target_for(frame.target.model, frame.target.preset, "loaded")

    def _trigger(self, frame: Frame) -> int:
        return self.budget(frame).trigger

    def _largest_uncompacted(self, frame: Frame) -> int:
        """The largest prompt, with its message, that is sent without a compaction."""
        budget = self.budget(frame)
        return budget.trigger if frame.squeeze else budget.with_message(frame.counter(frame.hint))

    async def _compact_to_fit(self, frame: Frame, recorded: SentHistory) -> SentHistory:
        view, parts, budget = recorded, PromptParts(frame), self.budget(frame)
        summariser = self._summariser(frame, None)
        notices: tuple[str, ...] = ()
        if budget.crowded and not frame.squeeze:
            self._status.notice(
                f"The system prompt{', the examples' if frame.examples else ''} and the tool list are a fixed overhead of about {round(budget.fixed, -1):,} of "
                f"the window's {budget.window:,} tokens, which leaves little for the conversation.",
                once=True,
            )
        if frame.is_first_call:
            _, view, frame.evicted, notices = await self.precompact(frame)
        if parts.without_turn(
            view.summary, view.turns(budget.window)
        ) + parts.turn() > self._largest_uncompacted(frame):
            view = await Shrinker(frame, frame.counter, budget, summariser).shrink(
                view, *frame.eviction_order()
            )
        return self._commit(frame, recorded, view, (*notices, *summariser.notices()))

    def _commit(
        self, frame: Frame, recorded: SentHistory, view: SentHistory, notices: tuple[str, ...]
    ) -> SentHistory:
        """Record the compaction of `view` if it is new, evict the frame's tools, and show the notices."""
        if view.compaction and view.compaction is not recorded.compaction:
            view = view.under(record := record_of(view.compaction, frame.turn))
            self._journal.write_to(frame.history.tree, record)
            self._sent_turns.clear()  # the summarised turns will not be sent again
        if frame.tools and frame.evicted:
            if unsent := ", ".join(name for name in frame.eviction_order()[1] if name in frame.evicted):
                frame.tool_note = f"There is no room for the schemas of {unsent}. They are enabled: do not enable them again."
            frame.tools.evict(frame.evicted)
            gone = f"Evicted to fit the window, until the model asks for them: {', '.join(frame.evicted)}."
            notices += (gone,)
        for notice in notices:
            self._status.notice(notice)
        return view

    def _summariser(self, frame: Frame, model: SummaryModel | None) -> Summariser:
        model = model or SummaryModel(self._generate, frame.target)
        return Summariser(self._journal, frame.history, frame.counter, self._status, model, frame.window)

    async def _turns_to_send(self, frame: Frame, view: SentHistory) -> list[SentTurn]:
        """The turns after the summary, counted exactly where that may decide whether they fit."""
        turns, parts, trigger = view.turns(frame.limit), PromptParts(frame), self._trigger(frame)
        size = parts.without_turn(view.summary, turns) + parts.turn()
        # Far from the trigger on either side, exact counts of the older turns would decide nothing.
        is_near = frame.limit and trigger / 2 < size < trigger * 3
        await self._tokenize(frame, view, turns if is_near else turns[-self.settings.keep_turns - 1 :])
        return turns

    async def _tokenize(self, frame: Frame, view: SentHistory, turns: list[SentTurn]) -> None:
        texts = [
            frame.system,
            *(text for example in frame.examples for text in example),
            *map(schema_text, frame.schemas),
            *(summary.text for summary in view.summaries),
        ]
        await frame.counter.learn([*texts, *(text for sent in turns for text in sent.texts)])

    async def _fit_attachments(self, frame: Frame) -> None:
        """Check the new attachments, the question's or a tool's, and cut them to the tokens that are free."""
        from lemon_widgets.context.attached import Abilities
        from lemon_widgets.generation.modalities import refuse_unsupported

        runtime, parts, budget = self._runtime, PromptParts(frame), self.budget(frame)
        if len(frame.current) == 1:
            await refuse_unsupported(
                frame.current[0], runtime.server, frame.target.model, self._journal.blobs
            )
        # Where the window is not known, much is tried, and the server's refusal then tells its size.
        ceiling = budget.turn_ceiling if frame.limit else 8 * NOMINAL_WINDOW
        summary = budget.summary if frame.history.branch.head.number else 0
        free = ceiling - parts.without_turn("", []) - frame.counter(frame.hint) - summary
        model = runtime.server.known(frame.target.model)
        abilities = Abilities(model.sees if model else None, frame.may_query and frame.target.calls_tools)
        frame.fitted = await self._attached.fitted(
            frame.current, free, frame.counter, abilities, _tables_in(frame.history)
        )
        frame.current = list(frame.fitted)

    def _learn_from_refusal(self, frame: Frame, refused: Prompt, reported: int | None) -> None:
        """Correct the counter after the server refused a prompt as too long. Raises if nothing can shrink."""
        frame.counter.overflowed(refused.tokens, reported)
        is_minimal = len(refused.messages) <= 2 + 2 * len(frame.shown or ()) and not (
            refused.parts["summary"] or refused.tools
        )
        is_minimal = is_minimal and not any(
            part.is_text for part in frame.current[0].attachments
        )  # those can shrink
        if is_minimal and frame.window and refused.tokens > frame.window / 3:
            raise _too_large(frame, PromptParts(frame))

    def _refuse_oversize(self, frame: Frame, parts: PromptParts) -> None:
        """Raise if the message cannot fit even without history, unless clipping it or dropping tools helps."""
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

    def _recall(
        self, frame: Frame, view: SentHistory, turns: list[SentTurn], history_tokens: int
    ) -> list[str]:
        """Lines to quote from the summarised turns and from truncated documents."""
        documents = [
            part for part in _recently_truncated(frame.history) if part not in frame.current[0].attachments
        ]
        if not ((view.summarised or documents) and frame.question):
            return []
        parts, budget = PromptParts(frame), self.budget(frame)
        free = budget.ceiling - parts.without_turn(view.summary, []) - history_tokens - parts.turn()
        free, count = min(free - parts.recalled([""]), budget.recall), frame.counter.uncached
        share = free // 2 if view.summarised else free
        lines = self._attached.passages(documents, frame.question, share, count) if documents else []
        if not view.summarised:
            return lines
        free -= sum(count(line) + 1 for line in lines)
        return self.past.find(view, turns, frame.question, free, count) + lines


def _recently_truncated(history: History) -> list[Attachment]:
    """The attachments of recent turns of which only a part was sent."""
    path = history.branch.path
    recent = path[len(path) - min(history.branch.head.number, _SEARCHED_TURNS) :]
    return [part for node in recent for part in node.messages[0].attachments if part.part]


def _tables_in(history: History) -> list[Attachment]:
    """The tables of the conversation that have a name in SQL."""
    return [part for node in history.branch.turns() for part in node.messages[0].attachments if part.table]


def _nearest(frame: Frame) -> "Nearest":
    from lemon_widgets.context.nearest import Nearest

    return Nearest([example.question for example in frame.examples])


def _too_large(frame: Frame, parts: PromptParts) -> PromptTooLarge:
    if frame.examples and parts.fixed > parts.question:
        return refuse_examples(frame.target.preset, parts.fixed, frame.window or 0, frame.question)
    return PromptTooLarge(
        f"This cannot fit the window of {frame.window:,} tokens and leave room for a reply: "
        f"the message takes about {parts.question:,} tokens, and the system prompt {parts.fixed:,}.",
        text=frame.question,
        needed=parts.fixed + parts.question,
    )
