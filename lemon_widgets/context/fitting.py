"""Fitting a conversation into the window: eviction first, then compaction, then recall."""

import functools
from typing import TYPE_CHECKING

from lemon_widgets.backends.protocol import Backend
from lemon_widgets.context.budget import NOMINAL_WINDOW, Budget, Compaction
from lemon_widgets.context.past import Past
from lemon_widgets.context.prompt import Frame, Parts, schema_cost, schema_text
from lemon_widgets.context.summariser import Summariser
from lemon_widgets.context.tokens import Counter, clip, pieces
from lemon_widgets.context.view import Block, History, View, cost
from lemon_widgets.errors import PromptTooLarge
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.lines import named
from lemon_widgets.history.nodes import Node
from lemon_widgets.history.records import CompactionRecord, Summary
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.completion import Completion
from lemon_widgets.models.generate import Generate, Request, Room
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.status import Status

if TYPE_CHECKING:
    from lemon_widgets.context.attached import Attached

# How far back a document is still searched for each new question.
_SEARCHED_TURNS = 50


class Context:
    """Makes the prompts of one session."""

    def __init__(
        self, journal: Journal, runtime: Runtime, generate: Generate, status: Status, settings: Compaction
    ) -> None:
        self.settings = settings
        self._journal, self._runtime, self._generate, self._status = journal, runtime, generate, status
        self._counters: dict[tuple[Backend | None, str | None], Counter] = {}
        self._blocks: dict[Node, Block] = {}
        self._past = Past()

    @property
    def counter(self) -> Counter:
        """The token counter of the running model."""
        backend, model = key = self._runtime.server.backend, self._runtime.model
        if key not in self._counters:
            tokenize = (
                functools.partial(backend.count, model)
                if backend and model and backend.has_tokenizer
                else None
            )
            self._counters[key] = Counter(tokenize)
        return self._counters[key]

    def close(self) -> None:
        self._past.close()
        if "_attached" in vars(self):
            self._attached.close()

    @functools.cached_property
    def _attached(self) -> "Attached":
        from lemon_widgets.context.attached import Attached  # a session that attaches nothing never loads it

        return Attached(self._journal.blobs, self._status)

    def view(self, history: History, window: int | None, turn: str | None = None) -> View:
        return View(history, history.compaction(window or 0, turn), self._blocks)

    def budget(self, frame: Frame) -> Budget:
        window = frame.squeeze or frame.window or NOMINAL_WINDOW
        return Budget(window, self.settings, Parts(frame, self.counter).fixed, frame.max_tokens)

    async def fit(self, frame: Frame, room: Room) -> Prompt:
        """The prompt for a model call, after whatever it takes to make it fit."""
        if room.refused:
            self._learn_from_refusal(frame, room.refused, room.refused_tokens)
        if any(message.media for message in frame.current):
            await self._take_in(frame)
        view, parts = self.view(frame.history, frame.window, frame.turn), Parts(frame, self.counter)
        blocks = view.blocks()
        limited = bool(frame.window or frame.squeeze)
        size, trigger = parts.without_turn(view.summary, blocks) + parts.turn(), self.budget(frame).trigger
        # Far from the trigger on either side, exact counts of the older turns would decide nothing.
        await self._learn(frame, view, blocks, everything=limited and trigger / 2 < size < trigger * 3)
        self._refuse_oversize(frame, parts)
        budget = self.budget(frame)
        if limited and parts.without_turn(view.summary, blocks) + parts.turn() > budget.trigger:
            view = await self._shrink(frame, view)
            blocks = view.blocks()
        if frame.recalled is None:
            frame.recalled = self._recall(frame, view, blocks)
            await self.counter.learn_lines(frame.recalled)
        return parts.assemble(view.summary, blocks, budget.turn_ceiling if limited else None)

    async def _take_in(self, frame: Frame) -> None:
        """Check and fit what is new: the question's attachments, or else those that tools have just returned."""
        from lemon_widgets.models.senses import refuse_unsensed

        runtime, parts, budget = self._runtime, Parts(frame, self.counter), self.budget(frame)
        if len(frame.current) == 1:
            await refuse_unsensed(frame.current[0], runtime.server, runtime.model or "", self._journal.blobs)
        # Where the window is not known, much is tried, and the server's refusal then tells its size.
        ceiling = budget.turn_ceiling if frame.window or frame.squeeze else 8 * NOMINAL_WINDOW
        summary = budget.summary if frame.history.branch.head.number else 0
        room = ceiling - parts.without_turn("", []) - self.counter(frame.hint) - summary
        frame.fitted = await self._attached.fitted(frame.current, room, self.counter)
        frame.current = list(frame.fitted)

    def preview(self, frame: Frame) -> tuple[Prompt, bool]:
        """The prompt as it stands, with no call to the server, and whether it must shrink first."""
        view, parts, budget = (
            self.view(frame.history, frame.window, frame.turn),
            Parts(frame, self.counter),
            self.budget(frame),
        )
        blocks, used = [], 0
        for block in view.newest_first():
            blocks.append(block)
            if (used := used + cost([block], self.counter)) > (frame.window or 8 * NOMINAL_WINDOW):
                break
        blocks.reverse()
        frame.recalled = self._recall(frame, view, blocks)
        prompt = parts.assemble(view.summary, blocks, None)
        return prompt, bool(frame.window) and prompt.tokens - prompt.parts["recalled"] > budget.trigger

    async def compact(self, frame: Frame) -> View:
        """Summarise all but the recent turns now. The view's compaction is an edit of the history."""
        view = self.view(frame.history, frame.window)
        if not (blocks := view.blocks()):
            return view
        await self._learn(frame, view, blocks, everything=False)
        keep = self.settings.keep_turns if len(blocks) > self.settings.keep_turns else len(blocks) // 2
        room = self.budget(frame).target_history_tokens if frame.window else 10**9
        return await self._summarise(frame, view, keep, room)

    def _learn_from_refusal(self, frame: Frame, refused: Prompt, counted: int | None) -> None:
        self.counter.overflowed(refused.tokens, counted)
        bare = len(refused.messages) <= 2 and not (refused.parts["summary"] or refused.tools)
        bare = bare and not any(part.is_text for part in frame.current[0].attachments)  # those can shrink
        if bare and frame.window and refused.tokens > frame.window / 3:
            raise too_large(frame, Parts(frame, self.counter))

    async def _learn(self, frame: Frame, view: View, blocks: list[Block], *, everything: bool) -> None:
        blocks = blocks if everything else blocks[-self.settings.keep_turns - 1 :]
        texts = [frame.system, frame.hint, *map(schema_text, frame.schemas), *pieces(frame.current)[0]]
        texts += [summary.text for summary in view.summaries]
        await self.counter.learn([*texts, *(text for block in blocks for text in block.texts)])

    def _refuse_oversize(self, frame: Frame, parts: Parts) -> None:
        largest = Budget(frame.window or 0, self.settings, 0, frame.max_tokens).largest_prompt
        if not frame.window or parts.fixed + parts.question <= largest:
            return
        if len(frame.current) > 1:  # the model has reloaded itself with a smaller window
            shorter = clip(frame.question, frame.window // 3, self.counter.at_most)
            frame.current = [frame.current[0].with_text(shorter), *frame.current[1:]]
            self._status.notice("The message no longer fits the window, so the model now sees it clipped.")
        elif parts.system + parts.question <= largest:
            frame.tools, frame.hint = None, ""
            self._status.notice("This message leaves no room for tools, so it is sent without them.")
        else:
            frame.tools = None
            raise too_large(frame, parts)

    async def _shrink(self, frame: Frame, view: View) -> View:
        parts, budget = Parts(frame, self.counter), self.budget(frame)
        if budget.crowded and not frame.squeeze:
            self._status.notice(
                f"The system prompt and the tool list are a fixed overhead of about {round(budget.fixed, -1):,} of "
                f"the window's {budget.window:,} tokens, which leaves little for the conversation.",
                once=True,
            )

        def total(view: View) -> int:
            return parts.without_turn(view.summary, view.blocks()) + parts.turn()

        stale, fresh = frame.tools.eviction_order() if frame.tools else ([], [])
        excess = self._evict(frame, stale, total(view) - budget.target)
        # This turn's tools may stand above the target: the model has only just asked for them.
        if excess > sum(self._schema_sizes(frame, fresh).values()) and (blocks := view.blocks()):
            view = await self._compact(frame, view, blocks, excess)
        if self._evict(frame, fresh[:-1], total(view) - budget.turn_ceiling) > 0 and (
            blocks := view.blocks()
        ):
            view = await self._compact(frame, view, blocks, total(view) - budget.target)
        if parts.without_turn("", view.blocks()) + parts.question > budget.turn_ceiling - 64:
            self._evict(frame, fresh, budget.window)
        sent = self._schema_sizes(frame, stale + fresh)
        if gone := [name for name in stale + fresh if name not in sent]:
            self._status.notice(
                f"Evicted to fit the window, until the model asks for them: {', '.join(gone)}."
            )
        if unsent := ", ".join(name for name in fresh if name not in sent):
            frame.hint += (
                f"\nThere is no room for the schemas of {unsent}. They are enabled: do not enable them again."
            )
        return view

    def _schema_sizes(self, frame: Frame, names: list[str]) -> dict[str, int]:
        schemas = frame.tools.enabled_schemas() if frame.tools else {}
        return {name: schema_cost(schemas[name], self.counter) for name in names if name in schemas}

    def _evict(self, frame: Frame, names: list[str], excess: int) -> int:
        """Evict tools in order until `excess` tokens are freed. Returns what is left of it."""
        for name, size in self._schema_sizes(frame, names).items():
            if excess > 0 and frame.tools:
                frame.tools.evict(name)
                excess -= size
        return excess

    async def _compact(self, frame: Frame, view: View, blocks: list[Block], excess: int) -> View:
        keep = self.settings.keep_turns
        stubs = blocks[-keep - 1].node if len(blocks) > keep else None
        record = _record(frame, view.through, view.summaries, stubs)
        trimmed = View(frame.history, record, self._blocks)
        size = cost(blocks, self.counter)
        if size - cost(trimmed.blocks(), self.counter) >= excess:
            self._journal.write_to(frame.history.tree, record)
            return trimmed
        room = size + Parts(frame, self.counter).summary(view.summary) - excess
        return await self._summarise(frame, trimmed, keep, room)

    async def _summarise(self, frame: Frame, view: View, keep: int, room: int) -> View:
        """Summarise all but `keep` turns, and as many of those as `room` cannot hold."""
        blocks, share = view.blocks(), self.budget(frame).summary
        recent = blocks[max(len(blocks) - keep, 0) :]
        while recent and cost(recent, self.counter) > room - share:
            recent.pop(0)
        nodes = [block.node for block in blocks[: len(blocks) - len(recent)]]
        target = self._runtime.target()._replace(window=frame.window)
        summariser = Summariser(self._journal, frame.history, self.counter, self._status, self._ask, target)
        summaries = await summariser.summarise(view.summaries, nodes, share)
        self._blocks.clear()  # a backlog's turns will not be sent again
        record = _record(frame, nodes[-1] if nodes else view.through, summaries, None)
        self._journal.write_to(frame.history.tree, record)
        return View(frame.history, record, self._blocks)

    async def _ask(self, text: str, max_tokens: int) -> Completion:
        """A summary from the running model."""

        async def fit(room: Room) -> Prompt:
            count = self.counter.at_most
            sent = (
                clip(text, min(room.squeeze, room.window or room.squeeze) - max_tokens, count)
                if room.squeeze
                else text
            )
            return Prompt([Message.of("user", sent)], (), {"recent turns": count(sent)})

        target = self._runtime.target()._replace(sampling={"temperature": 0.2, "max_tokens": max_tokens})
        return await Completion().read(self._generate(Request(target, fit, may_think=False)))

    def _recall(self, frame: Frame, view: View, blocks: list[Block]) -> list[str]:
        branch = frame.history.branch
        recent = branch.path[len(branch.path) - min(branch.head.number, _SEARCHED_TURNS) :]
        sent = [part for node in recent for part in node.messages[0].attachments]
        documents = [part for part in sent if part.part and part not in frame.current[0].attachments]
        if not ((view.summarised or documents) and frame.question):
            return []
        parts, budget = Parts(frame, self.counter), self.budget(frame)
        room = budget.ceiling - parts.without_turn(view.summary, blocks) - parts.turn() - parts.recalled([""])
        room, count = min(room, budget.recall), self.counter.passing
        share = room // 2 if view.summarised else room
        lines = self._attached.passages(documents, frame.question, share, count) if documents else []
        if not view.summarised:
            return lines
        index = self._past.up_to(view.through, frame.history.branch)
        return index.find(frame.question, room - sum(count(line) + 1 for line in lines), count) + lines


def _record(frame: Frame, through: Node, summaries: list[Summary], stubs: Node | None) -> CompactionRecord:
    record = CompactionRecord(
        id=" ".join(frame.history.edits),  # so that it is another record after an undo
        at=frame.history.branch.head.id,
        through=through.id,
        stubs_through=stubs.id if stubs else None,
        window=frame.window or NOMINAL_WINDOW,
        summaries=tuple(summary.id for summary in summaries),
        manual=frame.turn is None,
        scoped=True,
        turn=frame.turn,
    )
    return named(record)


def too_large(frame: Frame, parts: Parts) -> PromptTooLarge:
    return PromptTooLarge(
        f"This cannot fit the window of {frame.window:,} tokens and leave room for a reply: "
        f"the message takes about {parts.question:,} tokens, and the system prompt {parts.fixed:,}.",
        text=frame.question,
        needed=parts.fixed + parts.question,
    )
