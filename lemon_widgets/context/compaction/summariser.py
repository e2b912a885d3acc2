"""Summarising old turns: each chunk of them by itself (map), and then those summaries together (reduce).

No call takes more than half the window. Where the model fails, sentences are extracted without it.
"""

import re
from typing import Literal, NamedTuple

from lemon_widgets.context.compaction.extracts import Line, extract, names_in, transcript
from lemon_widgets.context.history import History
from lemon_widgets.context.render import said
from lemon_widgets.context.tokens.budget import NOMINAL_WINDOW
from lemon_widgets.context.tokens.counter import Counter, clip, fair_share
from lemon_widgets.errors import ServerError
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.generate import Generate, PromptLimits, Request
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.loading import Target
from lemon_widgets.status import Progress, Status
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import SummaryRecord, new_id

MAX_CHUNKS = 48
_MAX_FAILURES = 3
_PER_LINE = 3
_TEMPLATE_TOKENS = 48
_KEEP = "Write short notes, and no dialogue. Keep every name, number and decision. Where a fact was changed, give only the later one."
_MAP = f"Summarise this part of a conversation in at most {{words}} words. {_KEEP}"
_REDUCE = f"Summarise these notes on a conversation, which are in order of time, in at most {{words}} words. {_KEEP}"
# Without this request, a small model gives the topics and none of the facts.
_NAMED = "In at most {words} words, say what was said of each of these: {names}."
_NAMED_TOKENS = 72
_STATEMENTS = re.compile(r".*(?:[.!?;,]\s|[\n。；，])", re.DOTALL)
_APOLOGY = re.compile(
    r"\W*(error\b|traceback|exception\b|internal server error|(i'm )?sorry|i (cannot|can't))", re.I
)

Author = Literal["model", "extract"]


class SummaryModel(NamedTuple):
    """The model that writes the summaries."""

    generate: Generate
    target: Target

    async def answer(self, text: str, max_tokens: int, counter: Counter) -> Completion:
        async def fit(limits: PromptLimits) -> Prompt:
            most = limits.squeeze and min(limits.squeeze, limits.window or limits.squeeze) - max_tokens
            sent = text if most is None else clip(text, most, counter.at_most)
            return Prompt([Message.of("user", sent)], (), {"recent turns": counter.at_most(sent)})

        kept = {key: value for key, value in self.target.sampling.items() if key == "keep_alive"}
        target = self.target._replace(sampling=kept | {"temperature": 0.2, "max_tokens": max_tokens})
        return await self.generate(Request(target, await fit(PromptLimits.of(target)), may_think=False), fit)


class _Span(NamedTuple):
    """The turns that a summary covers."""

    first: str
    last: str


class Summariser:
    """Writes the summaries of one compaction. Each is saved at once, so an interrupted compaction resumes.

    A saved summary is reused only for an identical request, so that a prompt does not depend on the
    file's other branches.
    """

    def __init__(
        self,
        journal: Journal,
        history: History,
        counter: Counter,
        status: Status,
        model: SummaryModel,
        window: int | None,
    ) -> None:
        self._journal, self._history, self._counter, self._status = journal, history, counter, status
        self._model, window = model, window or NOMINAL_WINDOW
        self._half = window // 2
        self._chunk_summary_tokens = min(max(window // 20, min(window // 12, 80), 48), 400)
        self._named_tokens = _NAMED_TOKENS if window >= 2048 else 0  # a smaller one has none to spare
        self._most_chunks = MAX_CHUNKS // 2 if window >= 2048 else MAX_CHUNKS  # a smaller one's hold little
        self._failures: list[str] = []
        self._failures_in_a_row = 0
        self._left_out = False
        # The summaries of the turns before the chunk in hand.
        self._so_far = ""

    def _input_tokens(self, output: int) -> int:
        """The tokens of text that fit one call, beside its instructions and a summary of `output` tokens."""
        fixed = (
            self._counter.at_most(_REDUCE) + self._named_tokens + _TEMPLATE_TOKENS + self._counter.overhead
        )
        return max(self._half - _with_slack(output) - fixed, 16)

    def _size(self, lines: list[Line]) -> int:
        count = self._counter.at_most
        return sum(count(speaker) + count(text) + _PER_LINE for speaker, text in lines)

    async def summarise(
        self, earlier: list[SummaryRecord], nodes: list[Node], budget: int
    ) -> list[SummaryRecord]:
        """Summaries of `earlier` summaries and of `nodes`, within `budget` tokens in all."""
        notes, nodes = (list(earlier), nodes) if earlier else self._split_at_correction(nodes)
        wanted = self._chunks(nodes)
        self._left_out = sum(map(len, wanted)) < len(nodes)
        with self._status.working("Summarising earlier turns") as report:
            for done, chunk in enumerate(wanted):
                report(Progress("Summarising earlier turns", done, len(wanted), "chunks"))
                self._so_far = transcript(_lines(notes))
                notes += await self._map(chunk)
            self._so_far = ""
            report(Progress("Merging the summaries"))
            return await self._reduce(notes, budget)

    def notices(self) -> tuple[str, ...]:
        """Notices for the user about turns that were left out and summaries that failed."""
        notices = []
        if self._left_out:
            notices.append(
                f"Only the latest {self._most_chunks} chunks of the backlog are summarised. Recall still searches it all."
            )
        if self._failures:
            notices.append(
                f"The summary holds extracts made without the model, whose own {self._failures[0]}."
            )
        return tuple(notices)

    def _split_at_correction(self, nodes: list[Node]) -> tuple[list[SummaryRecord], list[Node]]:
        """The summary that the user wrote, if any, and the turns after it. It is kept for any window size."""
        tree, latest = self._history.tree, self._history.compaction(0, None)
        first = tree.summaries[latest.summaries[0]] if latest and latest.summaries else None
        if first and first.by == "user" and (last := tree.nodes[first.last]) in nodes:
            return [first], nodes[nodes.index(last) + 1 :]
        return [], nodes

    def _chunks(self, nodes: list[Node]) -> list[list[Node]]:
        """The latest runs of whole turns that fit one call each."""
        chunks: list[list[Node]] = []
        limit, used = self._input_tokens(self._chunk_summary_tokens), 0
        for node in reversed(nodes):
            size = self._size(list(said(node.messages)))
            if not chunks or used + size > limit:
                if len(chunks) == self._most_chunks:
                    break
                chunks.insert(0, [])
                used = 0
            chunks[0].insert(0, node)
            used += size
        return chunks

    async def _map(self, nodes: list[Node]) -> list[SummaryRecord]:
        lines = [line for node in nodes for line in said(node.messages)]
        await self._counter.learn([source := transcript(lines)])
        span = _Span(nodes[0].id or "", nodes[-1].id or "")
        if self._counter.at_most(source) <= self._input_tokens(self._chunk_summary_tokens):
            return [await self._summary_of(span, _MAP, lines, self._chunk_summary_tokens)]
        if len(nodes) > 1:  # the tokenizer found more than the estimate did
            return await self._map(nodes[: len(nodes) // 2]) + await self._map(nodes[len(nodes) // 2 :])
        parts = await self._map_parts(source, span)
        merged = await self._reduce(parts, self._chunk_summary_tokens * 2)
        key = fingerprint([note.id for note in merged])[:12]
        saved = self._saved(key)
        return [saved or self._save(span, _author(merged), "\n".join(note.text for note in merged), key)]

    async def _map_parts(self, text: str, span: _Span) -> list[SummaryRecord]:
        """Summaries of one turn that is larger than a chunk, cut by characters."""
        limit = self._input_tokens(self._chunk_summary_tokens)
        notes: list[SummaryRecord] = []
        while text and len(notes) < self._most_chunks:
            part = await self._start_of(text, limit)
            text = text[len(part) :]
            notes.append(await self._summary_of(span, _MAP, [("", part)], self._chunk_summary_tokens))
        self._left_out |= bool(text)
        return notes

    async def _start_of(self, text: str, limit: int) -> str:
        """The start of `text` within `limit` tokens, by the estimate and then by the tokenizer."""
        part = text[: limit * 5]
        for exact in (False, True):
            while len(part) > 1:
                await self._counter.learn([part] if exact else [])
                if (size := self._counter.at_most(part)) <= limit:
                    break
                part = part[: max(int(len(part) * limit / size * 0.97), 1)]
        return part

    async def _reduce(self, notes: list[SummaryRecord], budget: int) -> list[SummaryRecord]:
        """Merge the oldest summaries until all fit `budget`. Each pass leaves fewer, or one that fits."""
        output = max(min(budget // 2, self._half // 4), 8)
        await self._counter.learn(note.text for note in notes)
        while sum(self._counter(note.text) + 1 for note in notes) > budget:
            taken = 2
            while taken < len(notes) and self._size(_lines(notes[: taken + 1])) <= self._input_tokens(output):
                taken += 1
            group, rest = notes[:taken], notes[taken:]
            span = _Span(group[0].first, group[-1].last)
            lines = self._clipped(_lines(group), self._input_tokens(output) - _PER_LINE * len(group))
            notes = [await self._summary_of(span, _REDUCE, lines, output), *rest]
            if not rest:
                break
        return notes

    async def _summary_of(
        self, span: _Span, instruction: str, lines: list[Line], tokens: int
    ) -> SummaryRecord:
        key = fingerprint([span, self._model.target.model, instruction, lines, tokens])[:12]
        if saved := self._saved(key):
            self._failures += ["summary was of no use"] if saved.by == "extract" else []
        note = saved or self._save(span, *await self._condense(instruction, lines, tokens), key)
        self._failures_in_a_row = self._failures_in_a_row + 1 if note.by == "extract" else 0
        return note

    async def _condense(self, instruction: str, lines: list[Line], tokens: int) -> tuple[Author, str]:
        """The author and the text of a new summary: the model's, or an extract if that fails."""
        source = transcript(lines)
        if self._failures_in_a_row < _MAX_FAILURES:
            paragraphs = [
                instruction.format(words=tokens // 2),
                source,
                self._names_request(lines, tokens // 2),
            ]
            prompt = "\n\n".join([*filter(None, paragraphs), "Summary:"])
            try:
                completion = await self._model.answer(prompt, _with_slack(tokens), self._counter)
                text = completion.message().text.strip()
                text = text if completion.finish_reason == "stop" else _whole_statements(text)
                await self._counter.learn([text])
                fault = self._fault(text, source, tokens)
            except ServerError as error:
                fault = f"summary failed: {str(error).rstrip('.')}"
            if not fault:
                return "model", text
            self._failures.append(fault)
        return "extract", extract(lines, tokens, self._counter.at_most, self._so_far)

    def _names_request(self, lines: list[Line], words: int) -> str:
        """The request to cover the user's names and numbers, with as many of them as it has room for."""
        names = names_in(lines)[:12]
        requests = (
            _NAMED.format(words=words, names=", ".join(names[:count])) for count in range(len(names), 0, -1)
        )
        return next((text for text in requests if self._counter.at_most(text) <= self._named_tokens), "")

    def _fault(self, text: str, source: str, tokens: int) -> str | None:
        """Why the model's summary is unusable, or None."""
        words = text.split()
        if not words:
            return "summary was empty"
        if _APOLOGY.match(text):
            return "summary was an error message"
        size = self._counter(text)
        if (
            (len(text) > len(source) and size > tokens)
            or size > tokens * 2
            or len(set(words)) < len(words) / 4
        ):
            return "summary rambled"
        return None

    def _clipped(self, lines: list[Line], tokens: int) -> list[Line]:
        count = self._counter.at_most
        cap = max(fair_share([count(text) for _, text in lines], tokens), 12)
        return [(speaker, clip(text, cap, count)) for speaker, text in lines]

    def _saved(self, key: str) -> SummaryRecord | None:
        """The latest summary for this request that was made at the model's address, or by its weights."""
        target = self._model.target
        for saved in reversed(self._history.tree.summaries_for.get(key, ())):
            has_weights = saved.provenance and saved.provenance.has_weights_of(target.identity)
            if has_weights or saved.server in (target.address_digest, None):
                return saved
        return None

    def _save(self, span: _Span, by: Author, text: str, key: str) -> SummaryRecord:
        record = SummaryRecord(
            id=new_id(),
            first=span.first,
            last=span.last,
            by=by,
            text=text,
            key=key,
            server=self._model.target.address_digest,
            provenance=self._model.target.identity,
        )
        self._journal.write_to(self._history.tree, record)
        return record


def _with_slack(tokens: int) -> int:
    """The limit for a summary that should take `tokens`. A model cannot count its words."""
    return tokens * 3 // 2


def _whole_statements(text: str) -> str:
    """A text that was cut off, without its unfinished end."""
    return found[0].strip() if (found := _STATEMENTS.match(text)) else ""


def _lines(notes: list[SummaryRecord]) -> list[Line]:
    return [("", note.text) for note in notes]


def _author(notes: list[SummaryRecord]) -> Author:
    return "model" if all(note.by == "model" for note in notes) else "extract"
