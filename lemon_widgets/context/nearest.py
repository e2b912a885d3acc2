"""Which examples are most like a question, by an embedding model's vectors or by their words."""

import asyncio
import heapq
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from operator import mul

from lemon_widgets.context.recall.meaning import LONGEST_TEXT, Embed, unit
from lemon_widgets.context.recall.terms import words_of

_STEM = 5


class Nearest:
    """`texts` are the examples' questions. The words that all of them begin and end with are the prompt's, and do not count."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        start, end = (os.path.commonprefix([text[::step] for text in texts]) for step in (1, -1))  # noqa: RUF071
        self._start = start[: max(start.rfind(" "), start.rfind("\n")) + 1] if len(texts) > 1 else ""
        self._end = end[: max(end.rfind(" "), end.rfind("\n")) + 1][::-1] if len(texts) > 1 else ""

    async def find(
        self, questions: Sequence[str], count: int, embed: Embed | None, *, others: bool = False
    ) -> list[tuple[int, ...]]:
        """For each question, the indices of its examples. With `others`, none is the question itself."""
        likeness = await self._by_meaning(questions, embed) if embed else self._by_words()
        found = []
        for question in questions:
            found.append(self._best(likeness(question), count, question if others else None))
            await asyncio.sleep(0)  # a long table must not hold up an interrupt
        return found

    def find_by_words(self, question: str, count: int) -> tuple[int, ...]:
        return self._best(self._by_words()(question), count, None)

    def _best(self, likeness: list[float], count: int, but: str | None) -> tuple[int, ...]:
        """The nearest comes last, next to the question, where a model heeds it most."""
        rows = (row for row, text in enumerate(self._texts) if text != but)
        return tuple(reversed(heapq.nlargest(count, rows, key=likeness.__getitem__)))

    def _own(self, text: str) -> str:
        return text.removeprefix(self._start).removesuffix(self._end).strip() or text

    async def _by_meaning(self, questions: Sequence[str], embed: Embed) -> Callable[[str], list[float]]:
        texts = list(dict.fromkeys([*self._texts, *questions]))
        found = await embed([self._own(text)[:LONGEST_TEXT] for text in texts])
        vectors = dict(zip(texts, map(unit, found), strict=True))
        return lambda question: [sum(map(mul, vectors[question], vectors[text])) for text in self._texts]

    def _by_words(self) -> Callable[[str], list[float]]:
        """The cosine of TF-IDF vectors. Small words stay in, since "who" and "not" often decide a label."""
        terms = [_terms(self._own(text)) for text in self._texts]
        counts = Counter(term for each in terms for term in each)
        weights = {term: math.log((1 + len(terms)) / count) for term, count in counts.items()}
        holders: dict[str, list[tuple[int, float]]] = defaultdict(list)
        for row, each in enumerate(terms):
            length = math.hypot(*(weights[term] for term in each))
            for term in each:
                holders[term].append((row, weights[term] ** 2 / length))

        def likeness(question: str) -> list[float]:
            sums = [0.0] * len(terms)
            for term in _terms(self._own(question)):
                for row, weight in holders.get(term, ()):
                    sums[row] += weight
            return sums

        return likeness


def _terms(text: str) -> list[str]:
    """In a fixed order, so that the sums, and so the examples of a replay, are the same in every process."""
    words = words_of(text)
    return list(
        dict.fromkeys(
            [*words, *(f"{word[:_STEM]}*" for word in words), *map(" ".join, pairwise(["", *words]))]
        )
    )
