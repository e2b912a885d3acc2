"""Which examples are most like a question, by an embedding model's vectors or by their words."""

import asyncio
import functools
import math
import os
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from lemon_widgets.context.recall.meaning import LONGEST_TEXT, Embed
from lemon_widgets.context.recall.terms import words_of

Matrix = NDArray[np.float64]

_STEM = 5
_QUESTIONS_AT_ONCE = 256


class Nearest:
    """Finds a question's examples. `texts` are the examples' questions.

    The words that all of them begin and end with are the prompt's, and do not count.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._texts = texts
        start, end = (os.path.commonprefix([text[::step] for text in texts]) for step in (1, -1))  # noqa: RUF071
        self._start = start[: max(start.rfind(" "), start.rfind("\n")) + 1] if len(texts) > 1 else ""
        self._end = end[: max(end.rfind(" "), end.rfind("\n")) + 1][::-1] if len(texts) > 1 else ""

    async def find(
        self,
        questions: Sequence[str],
        count: int,
        embed: Embed | None,
        hidden: Sequence[Collection[int]] = (),
    ) -> list[tuple[int, ...]]:
        """For each question, the places of its examples, none of which is among its `hidden` ones."""
        likeness = await self._by_meaning(questions, embed) if embed else self.by_words
        found: list[tuple[int, ...]] = []
        for start in range(0, len(questions), _QUESTIONS_AT_ONCE):
            for row in likeness(questions[start : start + _QUESTIONS_AT_ONCE]):
                found.append(best(row, count, hidden[len(found)] if hidden else ()))
            await asyncio.sleep(0)  # a long table must not hold up an interrupt
        return found

    def find_by_words(self, question: str, count: int) -> tuple[int, ...]:
        return best(self.by_words([question])[0], count, ())

    def by_words(self, questions: Sequence[str]) -> Matrix:
        """The cosine of each question's TF-IDF vector with each example's, but for a factor of the question's own."""
        places, weights = self._index
        rows = [[places[term] for term in terms_of(self._own(text)) if term in places] for text in questions]
        # The sums follow the order of a question's terms. Session files hold the examples that this order gives.
        product = _matrix(rows, [1.0 for row in rows for _ in row], len(places)) @ weights
        return np.asarray(product.toarray())

    def _own(self, text: str) -> str:
        return text.removeprefix(self._start).removesuffix(self._end).strip() or text

    async def _by_meaning(self, questions: Sequence[str], embed: Embed) -> Callable[[Sequence[str]], Matrix]:
        places = {text: place for place, text in enumerate(dict.fromkeys([*self._texts, *questions]))}
        vectors = unit_rows(await embed([self._own(text)[:LONGEST_TEXT] for text in places]))
        own = vectors[[places[text] for text in self._texts]]
        return lambda some: cosines(vectors[[places[text] for text in some]], own)

    @functools.cached_property
    def _index(self) -> tuple[dict[str, int], Any]:
        """The place of each term, and a sparse matrix of its weight in each example."""
        terms = [terms_of(self._own(text)) for text in self._texts]
        counts = Counter(term for each in terms for term in each)
        rarity = {term: math.log((1 + len(terms)) / count) for term, count in counts.items()}
        lengths = [math.hypot(*map(rarity.__getitem__, each)) for each in terms]
        weights = [
            rarity[term] ** 2 / length for each, length in zip(terms, lengths, strict=True) for term in each
        ]
        places = {term: place for place, term in enumerate(counts)}
        return places, _matrix(
            [[places[term] for term in each] for each in terms], weights, len(places)
        ).T.tocsr()


def best(likeness: Matrix, count: int, hidden: Collection[int]) -> tuple[int, ...]:
    """The places of the highest values, and of equal ones the first. The highest comes last, next to the question."""
    wanted = min(count + len(hidden), len(likeness))
    high = np.flatnonzero(likeness >= np.partition(likeness, -wanted)[-wanted])
    ranked = high[np.argsort(-likeness[high], kind="stable")[:wanted]].tolist()
    return tuple(reversed([place for place in ranked if place not in hidden][:count]))


def unit_rows(vectors: Any) -> Matrix:
    """Vectors of length 1, to the 32 bits in which they are recorded."""
    rows = np.asarray(vectors, dtype=np.float32).astype(np.float64)
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return np.asarray(rows / np.where(lengths, lengths, 1), dtype=np.float32).astype(np.float64)


def cosines(some: Matrix, others: Matrix) -> Matrix:
    """Rounded, so that equal vectors tie on every machine."""
    return (some @ others.T).round(12)


def terms_of(text: str) -> list[str]:
    """A text's words, their beginnings and their pairs. Small words stay in, since "who" and "not" often decide a label."""
    words = words_of(text)
    stems = (f"{word[:_STEM]}*" for word in words)
    return list(dict.fromkeys([*words, *stems, *map(" ".join, pairwise(["", *words]))]))


def _matrix(rows: list[list[int]], values: list[float], width: int) -> Any:
    places, ends = [place for row in rows for place in row], list(accumulate(map(len, rows), initial=0))
    return sparse.csr_array((values, places, ends), shape=(len(rows), width))
