"""Map-reduce summaries in which no call takes more than half the window."""

import re
from collections.abc import Awaitable, Callable
from typing import Literal, NamedTuple

from lemon_widgets.context.render import said
from lemon_widgets.context.tokens import Counter, clip, fair_share
from lemon_widgets.context.view import History
from lemon_widgets.errors import ServerError
from lemon_widgets.history.journal import Journal
from lemon_widgets.history.nodes import Node
from lemon_widgets.history.records import Summary, new_id
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.completion import Completion
from lemon_widgets.status import Progress, Status

# The model's answer to a text, in at most so many tokens.
Ask = Callable[[str, int], Awaitable[Completion]]

MAX_CHUNKS = 24
_MAX_FAILURES = 3
_PER_LINE = 3
_TEMPLATE_TOKENS = 48
_MAP = "Summarise this part of a conversation in at most {words} words. Keep names, numbers and decisions."
_REDUCE = (
    "Summarise these notes on a conversation in at most {words} words. Keep names, numbers and decisions."
)
_APOLOGY = re.compile(
    r"\W*(error\b|traceback|exception\b|internal server error|(i'm )?sorry|i (cannot|can't))", re.I
)

Line = tuple[str, str]
Author = Literal["model", "extract"]


class _Span(NamedTuple):
    """The turns that a summary covers. `part` marks one piece of a turn that had to be split."""

    first: str
    last: str
    part: str | None = None


class _Chunk(NamedTuple):
    nodes: list[Node]
    saved: Summary | None = None


class Summariser:
    """One compaction's work. Each summary is saved as it is made, so a stopped one resumes."""

    def __init__(
        self, journal: Journal, history: History, counter: Counter, status: Status, ask: Ask, window: int
    ) -> None:
        self._tree, self._branch = history.tree, history.branch
        latest = history.compaction(0, None)
        self._corrections = latest.summaries if latest else ()
        self._journal, self._counter, self._status, self._ask = journal, counter, status, ask
        self._half = window // 2
        self._note_tokens = min(max(window // 20, 48), 400)
        self._failures: list[str] = []
        self._failures_in_a_row = 0
        self._left_out = False

    def _room(self, output: int) -> int:
        """The text that fits one call beside its instructions and its reserved output."""
        fixed = self._counter.at_most(_REDUCE) + _TEMPLATE_TOKENS + self._counter.overhead
        return max(self._half - output - fixed, 16)

    def _size(self, lines: list[Line]) -> int:
        count = self._counter.at_most
        return sum(count(speaker) + count(text) + _PER_LINE for speaker, text in lines)

    async def summarise(self, earlier: list[Summary], nodes: list[Node], share: int) -> list[Summary]:
        """Summaries of `earlier` summaries and of `nodes`, within `share` tokens in all."""
        chunks = self._chunks(nodes)
        wanted = [chunk for chunk in chunks[:-MAX_CHUNKS] if chunk.saved] + chunks[-MAX_CHUNKS:]
        self._left_out = len(wanted) < len(chunks)
        notes = list(earlier)
        with self._status.working("Summarising earlier turns") as report:
            for done, chunk in enumerate(wanted):
                report(Progress("Summarising earlier turns", done, len(wanted), "chunks"))
                notes += [chunk.saved] if chunk.saved else await self._map(chunk.nodes)
            report(Progress("Merging the summaries"))
            notes = await self._reduce(notes, share)
        if self._left_out:
            self._status.notice(
                f"Only the latest {MAX_CHUNKS} chunks of the backlog are summarised. Recall still searches it all."
            )
        if self._failures:
            self._status.notice(
                f"The summary holds extracts made without the model, whose own {self._failures[0]}."
            )
        return notes

    def _chunks(self, nodes: list[Node]) -> list[_Chunk]:
        """Runs of whole turns that fit one call, around the runs that have a summary already."""
        chunks: list[_Chunk] = []
        room, index, used = self._room(self._note_tokens), 0, 0
        while index < len(nodes):
            if saved := self._saved_from(nodes[index], nodes[-1]):
                end = index + self._tree.nodes[saved.last].depth - nodes[index].depth + 1
                chunks.append(_Chunk(nodes[index:end], saved))
                index = end
                continue
            size = self._size(list(said(nodes[index].messages)))
            if not chunks or chunks[-1].saved or used + size > room:
                chunks.append(_Chunk([]))
                used = 0
            chunks[-1].nodes.append(nodes[index])
            used += size
            index += 1
        return chunks

    def _saved_from(self, first: Node, limit: Node) -> Summary | None:
        """The summary that covers most turns from `first` on. A correction counts until it is undone."""
        usable = [
            (summary.by == "user", last.depth, index, summary)
            for index, summary in enumerate(self._tree.summaries_from.get(first.id, ()))
            if summary.part is None
            and (last := self._tree.nodes[summary.last]) in self._branch
            and last.depth <= limit.depth
            and (summary.by != "user" or summary.id in self._corrections)
        ]
        return max(usable)[-1] if usable else None

    async def _map(self, nodes: list[Node]) -> list[Summary]:
        lines = [line for node in nodes for line in said(node.messages)]
        await self._counter.learn([source := _written(lines)])
        span = _Span(nodes[0].id or "", nodes[-1].id or "")
        if self._counter.at_most(source) <= self._room(self._note_tokens):
            return [self._save(span, *await self._condense(_MAP, lines, self._note_tokens))]
        if len(nodes) > 1:  # the tokenizer found more than the estimate did
            return await self._map(nodes[: len(nodes) // 2]) + await self._map(nodes[len(nodes) // 2 :])
        parts = await self._map_parts(source, span)
        merged = await self._reduce(parts, self._note_tokens * 2)
        return [self._save(span, _by(merged), "\n".join(note.text for note in merged))]

    async def _map_parts(self, text: str, span: _Span) -> list[Summary]:
        """Summaries of one turn that is larger than a chunk, cut by characters."""
        room = self._room(self._note_tokens)
        saved = {note.part: note for note in self._tree.summaries_from.get(span.first, ())}
        notes: list[Summary] = []
        while text and len(notes) < MAX_CHUNKS:
            part = await self._start_of(text, room)
            text, key = text[len(part) :], fingerprint(part)
            if key not in saved:
                saved[key] = self._save(
                    span._replace(part=key), *await self._condense(_MAP, [("", part)], self._note_tokens)
                )
            notes.append(saved[key])
        self._left_out |= bool(text)
        return notes

    async def _start_of(self, text: str, room: int) -> str:
        part = text[: room * 5]
        for exact in (False, True):
            while len(part) > 1:
                await self._counter.learn([part] if exact else [])
                if (size := self._counter.at_most(part)) <= room:
                    break
                part = part[: max(int(len(part) * room / size * 0.97), 1)]
        return part

    async def _reduce(self, notes: list[Summary], share: int) -> list[Summary]:
        """Merge the oldest notes until all fit. Each pass leaves fewer notes, or one that fits."""
        output = max(min(share // 2, self._half // 4), 8)
        await self._counter.learn(note.text for note in notes)
        while sum(self._counter(note.text) + 1 for note in notes) > share:
            taken = 2
            while taken < len(notes) and self._size(_lines(notes[: taken + 1])) <= self._room(output):
                taken += 1
            group, rest = notes[:taken], notes[taken:]
            part = fingerprint(_lines(group)) if all(note.part for note in group) else None
            span = _Span(group[0].first, group[-1].last, part)
            lines = self._extract(_lines(group), self._room(output) - _PER_LINE * len(group))
            notes = [self._save(span, *await self._condense(_REDUCE, lines, output)), *rest]
            if not rest:
                break
        return notes

    async def _condense(self, instruction: str, lines: list[Line], tokens: int) -> tuple[Author, str]:
        """Who made the summary, and its text."""
        source = _written(lines)
        if self._failures_in_a_row < _MAX_FAILURES:
            prompt = f"{instruction.format(words=tokens // 2)}\n\n{source}\n\nSummary:"
            try:
                completion = await self._ask(prompt, tokens)
                text = completion.message().text.strip()
                await self._counter.learn([text])
                fault = self._fault(text, completion.finish_reason, source, tokens)
            except ServerError as error:
                fault = f"summary failed: {str(error).rstrip('.')}"
            if not fault:
                self._failures_in_a_row = 0
                return "model", text
            self._failures.append(fault)
            self._failures_in_a_row += 1
        # What the user said is what they expect to be remembered.
        asked = [line for line in lines if line[0] == "user"] or lines
        return "extract", clip(
            _written(self._extract(asked, tokens - self._size([(s, "") for s, _ in asked]))),
            tokens,
            self._counter.at_most,
        )

    def _fault(self, text: str, finish_reason: str | None, source: str, tokens: int) -> str | None:
        words = text.split()
        if not words:
            return "summary was empty"
        if _APOLOGY.match(text):
            return "summary was an error message"
        too_long = len(text) > len(source) or self._counter(text) > tokens * 1.5
        if finish_reason != "stop" or too_long or len(set(words)) < len(words) / 4:
            return "summary rambled"
        return None

    def _extract(self, lines: list[Line], tokens: int) -> list[Line]:
        count = self._counter.at_most
        cap = max(fair_share([count(text) for _, text in lines], tokens), 12)
        return [(speaker, clip(text, cap, count)) for speaker, text in lines]

    def _save(self, span: _Span, by: Author, text: str) -> Summary:
        record = Summary(id=new_id(), first=span.first, last=span.last, part=span.part, by=by, text=text)
        self._journal.write_to(self._tree, record)
        return record


def _lines(notes: list[Summary]) -> list[Line]:
    return [("", note.text) for note in notes]


def _written(lines: list[Line]) -> str:
    return "\n".join(f"{speaker}: {text}" if speaker else text for speaker, text in lines)


def _by(notes: list[Summary]) -> Author:
    return "model" if all(note.by == "model" for note in notes) else "extract"
