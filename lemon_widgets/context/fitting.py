"""Fitting a conversation into the window: eviction first, then compaction, then recall."""

from lemon_widgets.context.budget import NOMINAL_WINDOW, Budget, Compaction
from lemon_widgets.context.past import Past
from lemon_widgets.context.prompt import Frame, Parts, Prompt, schema_cost, schema_text
from lemon_widgets.context.summariser import Ask, Summariser
from lemon_widgets.context.tokens import Counter, clip, pieces
from lemon_widgets.context.view import Block, View, cost
from lemon_widgets.errors import LemonError, PromptTooLarge
from lemon_widgets.events import Events
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.records import Record, new_id
from lemon_widgets.history.tree import Node


class Context:
    def __init__(self, journal: Journal, events: Events, settings: Compaction) -> None:
        self.settings = settings
        self.counter = Counter()
        self._journal, self._events = journal, events
        self._blocks: dict[Node, Block] = {}
        self._past = Past()

    def close(self) -> None:
        self._past.close()

    def view(self, window: int | None) -> View:
        return View.current(self._journal, window or 0, self._blocks)

    def budget(self, frame: Frame) -> Budget:
        window = frame.squeeze or frame.window or NOMINAL_WINDOW
        return Budget(window, self.settings, Parts(frame, self.counter).fixed, frame.max_tokens)

    async def prepare(self, frame: Frame, ask: Ask) -> Prompt:
        """The prompt for a model call, after whatever it takes to make it fit."""
        view, parts = self.view(frame.window), Parts(frame, self.counter)
        blocks = view.blocks()
        limited = bool(frame.window or frame.squeeze)
        size, trigger = parts.without_turn(view.summary, blocks) + parts.turn(), self.budget(frame).trigger
        # Far from the trigger on either side, exact counts of the older turns would decide nothing.
        await self._learn(frame, view, blocks, everything=limited and trigger / 2 < size < trigger * 3)
        self._refuse_oversize(frame, parts)
        budget = self.budget(frame)
        if limited and parts.without_turn(view.summary, blocks) + parts.turn() > budget.trigger:
            view = await self._shrink(frame, view, ask)
            blocks = view.blocks()
        if frame.recalled is None:
            frame.recalled = self._recall(frame, view, blocks)
            await self.counter.learn_lines(frame.recalled)
        return parts.assemble(view.summary, blocks, budget.turn_ceiling if limited else None)

    def preview(self, frame: Frame) -> tuple[Prompt, bool]:
        """The prompt as it stands, with no call to the server, and whether it must shrink first."""
        view, parts, budget = self.view(frame.window), Parts(frame, self.counter), self.budget(frame)
        blocks, used = [], 0
        for block in view.newest_first():
            blocks.append(block)
            if (used := used + cost([block], self.counter)) > (frame.window or 8 * NOMINAL_WINDOW):
                break
        blocks.reverse()
        frame.recalled = self._recall(frame, view, blocks)
        prompt = parts.assemble(view.summary, blocks, None)
        return prompt, bool(frame.window) and prompt.tokens - prompt.parts["recalled"] > budget.trigger

    async def compact(self, frame: Frame, ask: Ask) -> int:
        """Summarise all but the recent turns now. Returns how many more turns the summary covers."""
        view = self.view(frame.window)
        blocks = view.blocks()
        await self._learn(frame, view, blocks, everything=False)
        keep = self.settings.keep_turns if len(blocks) > self.settings.keep_turns else len(blocks) // 2
        if not blocks:
            return 0
        room = self.budget(frame).target_history_tokens if frame.window else 10**9
        return (await self._summarise(frame, view, keep, room, ask, manual=True)).summarised - view.summarised

    def correct(self, window: int | None, text: str) -> None:
        view = self.view(window)
        if not (view.compaction and view.summaries):
            raise LemonError("There is no summary to correct yet.")
        span = {"first": view.summaries[0]["first"], "last": view.summaries[-1]["last"]}
        summary = {"type": "summary", "id": new_id(), **span, "by": "user", "text": text}
        self._journal.write(summary, view.compaction | {"id": new_id(), "summaries": [summary["id"]]})

    def undo(self, window: int | None) -> None:
        if not (compaction := self.view(window).compaction):
            raise LemonError("There is no compaction to undo.")
        self._journal.write({"type": "undo", "id": new_id(), "compaction": compaction["id"]})

    async def _learn(self, frame: Frame, view: View, blocks: list[Block], *, everything: bool) -> None:
        blocks = blocks if everything else blocks[-self.settings.keep_turns - 1 :]
        texts = [frame.system, frame.hint, *map(schema_text, frame.schemas), *pieces(frame.current)[0]]
        texts += [summary["text"] for summary in view.summaries]
        await self.counter.learn([*texts, *(text for block in blocks for text in block.texts)])

    def _refuse_oversize(self, frame: Frame, parts: Parts) -> None:
        largest = Budget(frame.window or 0, self.settings, 0, frame.max_tokens).largest_prompt
        if not frame.window or parts.fixed + parts.question <= largest:
            return
        if len(frame.current) > 1:  # the model has reloaded itself with a smaller window
            frame.current = [
                {"role": "user", "content": clip(frame.question, frame.window // 3, self.counter.at_most)},
                *frame.current[1:],
            ]
            self._events.notice("The message no longer fits the window, so the model now sees it clipped.")
        elif parts.system + parts.question <= largest:
            frame.tools, frame.hint = None, ""
            self._events.notice("This message leaves no room for tools, so it is sent without them.")
        else:
            frame.tools = None
            raise too_large(frame, parts)

    async def _shrink(self, frame: Frame, view: View, ask: Ask) -> View:
        parts, budget = Parts(frame, self.counter), self.budget(frame)
        if budget.crowded and not frame.squeeze:
            self._events.notice(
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
            view = await self._compact(frame, view, blocks, excess, ask)
        if self._evict(frame, fresh[:-1], total(view) - budget.turn_ceiling) > 0 and (
            blocks := view.blocks()
        ):
            view = await self._compact(frame, view, blocks, total(view) - budget.target, ask)
        if parts.without_turn("", view.blocks()) + parts.question > budget.turn_ceiling - 64:
            self._evict(frame, fresh, budget.window)
        sent = self._schema_sizes(frame, stale + fresh)
        if gone := [name for name in stale + fresh if name not in sent]:
            self._events.notice(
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

    async def _compact(self, frame: Frame, view: View, blocks: list[Block], excess: int, ask: Ask) -> View:
        keep = self.settings.keep_turns
        record = self._record(frame, view.through, view.summaries, manual=False)
        record["stubs_through"] = blocks[-keep - 1].node.id if len(blocks) > keep else None
        trimmed = View(self._journal, record, self._blocks)
        size = cost(blocks, self.counter)
        if size - cost(trimmed.blocks(), self.counter) >= excess:
            self._journal.write(record)
            return trimmed
        room = size + Parts(frame, self.counter).summary(view.summary) - excess
        return await self._summarise(frame, trimmed, keep, room, ask, manual=False)

    async def _summarise(
        self, frame: Frame, view: View, keep: int, room: int, ask: Ask, *, manual: bool
    ) -> View:
        """Summarise all but `keep` turns, and as many of those as `room` cannot hold."""
        blocks, share = view.blocks(), self.budget(frame).summary
        recent = blocks[max(len(blocks) - keep, 0) :]
        while recent and cost(recent, self.counter) > room - share:
            recent.pop(0)
        nodes = [block.node for block in blocks[: len(blocks) - len(recent)]]
        tree = self._journal.tree
        summariser = Summariser(
            self._journal, self.counter, self._events, ask, frame.window or NOMINAL_WINDOW
        )
        summaries = await summariser.summarise(view.summaries, nodes, share)
        self._blocks.clear()  # a backlog's turns will not be sent again
        if self._journal.tree is tree:
            self._journal.write(
                self._record(frame, nodes[-1] if nodes else view.through, summaries, manual=manual)
            )
        return self.view(frame.window)

    def _record(self, frame: Frame, through: Node, summaries: list[Record], *, manual: bool) -> Record:
        return {
            "type": "compaction",
            "id": new_id(),
            "at": self._journal.head.id,
            "through": through.id,
            "stubs_through": None,
            "window": frame.window or NOMINAL_WINDOW,
            "summaries": [summary["id"] for summary in summaries],
            "manual": manual,
        }

    def _recall(self, frame: Frame, view: View, blocks: list[Block]) -> list[str]:
        if not (view.summarised and frame.question):
            return []
        parts, budget = Parts(frame, self.counter), self.budget(frame)
        room = budget.ceiling - parts.without_turn(view.summary, blocks) - parts.turn() - parts.recalled([""])
        index = self._past.up_to(view.through, self._journal.branch)
        return index.find(frame.question, min(room, budget.recall), self.counter.passing)


def too_large(frame: Frame, parts: Parts) -> PromptTooLarge:
    return PromptTooLarge(
        f"This cannot fit the window of {frame.window:,} tokens and leave room for a reply: "
        f"the message takes about {parts.question:,} tokens, and the system prompt {parts.fixed:,}.",
        text=frame.question,
        needed=parts.fixed + parts.question,
    )
