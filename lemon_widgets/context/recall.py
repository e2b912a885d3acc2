"""Find the earlier messages that bear on a new one, to be quoted beside it."""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from lemon_widgets.context.passages import Passage, question_share, quote, spans
from lemon_widgets.context.postings import Postings
from lemon_widgets.context.terms import PARTIAL, Vocabulary

_LONGEST_SPEAKER = 160
_QUERY_EDGE = 1000
_TERMS_LOOKED_UP = 48
_TERMS_SCORED = 20
_SEEDS = 32
_REPEATS = 3
_MISFITS = 6
_WEAKEST = 0.15
_PARTIAL_WEIGHT = 0.4
_ABOUT_ASSISTANT = re.compile(r"\byour?\b(?! (?:remember|recall|remind|know|tell))", re.IGNORECASE)


class RecallIndex:
    """A full-text index of a conversation, for use from one thread at a time.

    >>> index = RecallIndex()
    >>> index.add([("assistant", "What is your dog called?"), ("user", "Biscuit.")])
    >>> index.find("Who are my dogs?", 100, len)
    ['assistant: What is your dog called?', 'user: Biscuit.']
    """

    def __init__(self) -> None:
        self._vocabulary = Vocabulary()
        self._postings = Postings()
        self._passages: list[Passage] = []
        self._first_row: dict[str, int] = {}
        self._repeats: dict[int, tuple[int, ...]] = {}
        self._total_length = 0

    def add(self, messages: Iterable[tuple[str, str]]) -> None:
        """Append (speaker, text) pairs, in conversation order."""
        passages = [passage for speaker, text in messages for passage in self._cut(speaker, text)]
        rows = []
        for row, passage in enumerate(passages, len(self._passages)):
            self._total_length += len(passage.terms)
            # Indexed once, a much repeated question neither makes its words common nor buries its answer.
            first = self._first_row.setdefault(passage.terms, row)
            if first == row:
                rows.append((row, passage.terms))
            else:
                self._repeats[first] = (*self._repeats.get(first, ()), row)[-_REPEATS:]
        self._passages += passages
        self._postings.add(rows)

    def find(self, query: str, budget: int, count: Callable[[str], int]) -> list[str]:
        """Lines "speaker: text" in conversation order, with `sum(count(line) + 1) <= budget`."""
        if len(query) > 2 * _QUERY_EDGE:
            # What is asked about a pasted document stands before or after it.
            query = f"{query[:_QUERY_EDGE]} {query[-_QUERY_EDGE:]}"
        terms = self._vocabulary.query_terms(query)
        if len(terms) > _TERMS_LOOKED_UP:
            terms = terms[: _TERMS_LOOKED_UP // 2] + terms[-_TERMS_LOOKED_UP // 2 :]
        found = self._postings.search(terms, _TERMS_SCORED)
        if not found:
            return []
        weights = {
            term: rarity * (_PARTIAL_WEIGHT if term.startswith(PARTIAL) else 1)
            for term, (rarity, _) in found.items()
        }
        assistant = 1.0 if _ABOUT_ASSISTANT.search(query) else 0.8
        seeds = self._seeds([(weights[term], rows) for term, (_, rows) in found.items()], assistant)
        return self._pack(self._score(seeds, weights, assistant), set(terms), budget, count)

    def close(self) -> None:
        """Free the index. It cannot be used afterwards."""
        self._vocabulary.close()
        self._postings.close()
        self._passages, self._first_row, self._repeats = [], {}, {}

    def _cut(self, speaker: str, message: str) -> list[Passage]:
        if len(speaker) > _LONGEST_SPEAKER:
            speaker = speaker[: _LONGEST_SPEAKER - 1] + "…"
        # A tool's name and arguments say what every part of its result is about.
        label = "" if speaker in ("user", "assistant") else speaker.removeprefix("tool ")
        return [
            Passage(speaker, message, start, end, self._terms(f"{label} {text}"), question_share(text))
            for start, end in spans(message)
            if (text := message[start:end].strip())
        ]

    def _terms(self, text: str) -> str:
        return " ".join(self._vocabulary.terms(text))

    def _seeds(self, postings: list[tuple[float, set[int]]], assistant: float) -> list[int]:
        """The rows around which it is worth scoring in full."""
        own: defaultdict[int, float] = defaultdict(float)
        for weight, rows in postings:
            for row in rows:
                own[row] += weight
        get = own.get
        rough = {row: score + 0.3 * (get(row - 1, 0) + get(row + 1, 0)) for row, score in own.items()}
        best = sorted(rough, key=rough.__getitem__, reverse=True)[: 4 * _SEEDS]
        best.sort(key=lambda row: -rough[row] * _prior(self._passages[row], assistant))
        seeds = best[:_SEEDS]
        return seeds + [row for seed in seeds[: _SEEDS // 4] for row in self._repeats.get(seed, ())]

    def _score(self, seeds: list[int], weights: dict[str, float], assistant: float) -> dict[int, float]:
        """Score the seeds and their neighbours, each lending its matches to the passages around it."""
        passages = self._passages
        near = {row for seed in seeds for row in range(max(seed - 1, 0), min(seed + 2, len(passages)))}
        usual = self._total_length / len(passages)
        matches = {row: weights.keys() & passages[row].terms.split() for row in near}
        scores: defaultdict[int, float] = defaultdict(float)
        for row in sorted(near):
            if not (held := matches[row]):
                continue
            passage = passages[row]
            dilution = 0.8 + 0.2 * len(passage.terms) / usual
            whole = sum(map(weights.__getitem__, held)) / dilution
            scores[row] += whole
            reply = 0.75 if passage.asks else 0.45
            for other, share in ((row - 2, 0.2), (row - 1, 0.35), (row + 1, reply), (row + 2, 0.25)):
                # A word that the neighbour has itself tells little more about it.
                both = sum(map(weights.__getitem__, held.intersection(matches.get(other, ()))))
                scores[other] += share * (whole - 0.7 * both / dilution)
        return {
            row: score * _prior(passages[row], assistant)
            for row, score in scores.items()
            if 0 <= row < len(passages)
        }

    def _pack(
        self, scores: dict[int, float], known: set[str], budget: int, count: Callable[[str], int]
    ) -> list[str]:
        """Quote the best passages that fit, putting off those that add no word to the `known` ones."""
        weakest = _WEAKEST * max(scores.values())
        queue = [(-score, -row, False) for row, score in scores.items() if score >= weakest]
        heapq.heapify(queue)
        quotes, misfits = _Quotes(self._passages, budget, count), 0
        while queue and misfits < _MISFITS:
            score, row, put_off = heapq.heappop(queue)
            terms = self._passages[-row].terms.split()
            if not put_off and terms and known.issuperset(terms):
                heapq.heappush(queue, (score * 0.4, row, True))
            elif quotes.take(-row):
                known.update(terms)
            else:
                misfits += 1
        return quotes.lines()


def _prior(passage: Passage, assistant: float) -> float:
    """Facts come from statements more than questions, and from users and tools more than long replies."""
    prior = 1 - 0.45 * passage.asks
    if passage.speaker != "assistant":
        return prior
    return prior * assistant * (assistant if passage.end - passage.start < len(passage.message) else 1)


class _Quotes:
    """Lines within a budget. Adjacent passages of a message join into one line."""

    def __init__(self, passages: list[Passage], budget: int, count: Callable[[str], int]) -> None:
        self._passages, self._left, self._count = passages, budget, count
        self._runs: dict[tuple[int, int], tuple[str, int]] = {}

    def take(self, row: int) -> bool:
        """Quote a passage unless it is there already; False if it does not fit."""
        passage, joined = self._passages[row], []
        first = last = row
        for run in self._runs:
            if run[1] == row - 1 and passage.start:
                first = run[0]
                joined.append(run)
            elif run[0] == row + 1 and self._passages[row + 1].start:
                last = run[1]
                joined.append(run)
        line = quote(self._passages[first], self._passages[last])
        if any(line == other for other, _ in self._runs.values()):
            return True
        cost = self._count(line) + 1
        left = self._left - cost + sum(self._runs[run][1] for run in joined)
        if left < 0:
            return False
        for run in joined:
            del self._runs[run]
        self._runs[first, last], self._left = (line, cost), left
        return True

    def lines(self) -> list[str]:
        return [self._runs[run][0] for run in sorted(self._runs)]
