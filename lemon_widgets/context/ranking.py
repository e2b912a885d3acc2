"""Score passages against a query, each together with its neighbours."""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import itemgetter

from lemon_widgets.context.passages import Passage

_SEEDS = 28
_SEEDS_ALIKE = 10
_WEAKEST = 0.15
_SIGNATURE = re.compile(r"(?:[\[(].{1,40}[\])] )?(\w{1,20}): ")


@dataclass(frozen=True)
class Ranking:
    """One query over the passages of a conversation."""

    passages: list[Passage]
    weights: dict[str, float]
    """What a match of each of the query's terms is worth."""
    assistant: float
    """What the assistant's words are worth beside the user's."""
    usual_length: float
    names: frozenset[str]
    """The query's capitalised words. In a transcript ("Ada: ..."), what Ada says is likely about her."""

    def seeds(self, postings: dict[str, set[int]]) -> list[int]:
        """The rows around which it is worth scoring in full."""
        own: defaultdict[int, float] = defaultdict(float)
        for term, rows in postings.items():
            weight = self.weights[term]
            for row in rows:
                own[row] += weight
        get = own.get
        rough = [(score + 0.3 * (get(row - 1, 0) + get(row + 1, 0)), row) for row, score in own.items()]
        # Equal scores mean the same matches, and many of those must leave room for others.
        alike: defaultdict[float, int] = defaultdict(int)
        ranked = []
        for score, row in sorted(rough, reverse=True)[: 5 * _SEEDS]:
            worth = 1 if self.passages[row].asked else self._prior(row)
            alike[own[row] * worth] += 1
            ranked.append((score * worth * (1 if alike[own[row] * worth] <= _SEEDS_ALIKE else 0.5), row))
        return [row for _, row in sorted(ranked, key=itemgetter(0), reverse=True)[:_SEEDS]]

    def best_first(self, seeds: list[int]) -> Iterator[int]:
        """The seeds and their neighbours, putting off those that repeat what came before them."""
        scores = self._scores(seeds)
        weakest = _WEAKEST * max(scores.values())
        queue = [(-score, -row) for row, score in scores.items() if score >= weakest]
        heapq.heapify(queue)
        known, weighed, given = set(self.weights), set(), set()
        alike: Counter[tuple[str, frozenset[str]]] = Counter()
        while queue:
            score, newest_first = heapq.heappop(queue)
            row = -newest_first
            passage = self.passages[row]
            terms = passage.terms.split()
            matched = frozenset(self.weights.keys() & terms)
            continues = bool(passage.start and row - 1 in given)
            if row not in weighed and not continues:
                weighed.add(row)
                repeats = alike[passage.speaker, matched] if matched else 0
                fresh = 0.5 if terms and known.issuperset(terms) else max(0.93**repeats, 0.5)
                if fresh < 1:
                    heapq.heappush(queue, (score * fresh, -row))
                    continue
            known.update(terms)
            alike[passage.speaker, matched] += 1
            given.add(row)
            yield row
            if self._is_bare_answer(row, matched):
                yield row - 1

    def _scores(self, seeds: list[int]) -> dict[int, float]:
        """Each passage lends its matches to those around it; a question lends most, to its answer."""
        passages, terms, weight = self.passages, self.weights.keys(), self.weights.__getitem__
        near = {row for seed in seeds for row in range(max(seed - 1, 0), min(seed + 2, len(passages)))}
        matches = {row: terms & passages[row].stated.split() for row in near}
        scores: defaultdict[int, float] = defaultdict(float)
        for row, held in matches.items():
            passage = passages[row]
            asked = sum(map(weight, terms & passage.asked.split())) if passage.asked else 0
            if not (held or asked):
                continue
            density = 1 / (0.8 + 0.2 * len(passage.stated) / self.usual_length)
            stated = sum(map(weight, held))
            scores[row] += stated * density + 0.6 * asked
            for step, of_stated, of_asked in ((-2, 0.2, 0.1), (-1, 0.35, 0.3), (1, 0.4, 0.9), (2, 0.25, 0.2)):
                # A word that the neighbour has itself tells little more about it.
                both = sum(map(weight, held & other)) if (other := matches.get(row + step)) else 0
                scores[row + step] += of_stated * (stated - 0.7 * both) * density + of_asked * asked
        return {row: score * self._prior(row) for row, score in scores.items() if 0 <= row < len(passages)}

    def _prior(self, row: int) -> float:
        """Facts come mostly from people talking about themselves, and least from long replies."""
        passage = self.passages[row]
        if passage.speaker == "assistant":
            prior = self.assistant ** (1 if passage.end - passage.start == len(passage.message) else 1.5)
        else:
            prior = 1
        if (signed := _SIGNATURE.match(passage.message)) and signed[1] in self.names:
            prior *= 1.35
        return prior if passage.personal else 0.85 * prior

    def _is_bare_answer(self, row: int, matched: frozenset[str]) -> bool:
        """Whether a passage, such as "On Tuesday.", means little without the question before it."""
        if matched or not row or self.passages[row].speaker != "user":
            return False
        return not self.weights.keys().isdisjoint(self.passages[row - 1].asked.split())
