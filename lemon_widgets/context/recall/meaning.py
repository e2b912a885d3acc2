"""Semantic search: the passages whose embeddings are nearest to a message's."""

import heapq
import math
from array import array
from collections.abc import Awaitable, Callable
from operator import mul

from lemon_widgets.context.recall.passages import Passage

Embed = Callable[[list[str]], Awaitable[list[list[float]]]]

# Each search compares the message with every vector, so older passages are found by their words alone.
MOST_PASSAGES = 4000
_NEAREST = 100
_IDENTICAL = 0.9999
# The characters that a small embedding model can read.
LONGEST_TEXT = 480


class PassageVectors:
    """The embeddings of the latest passages before the index `end`, and of the new message."""

    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self._vectors: dict[str, array[float]] = {}
        self._message: tuple[str, array[float]] | None = None

    async def embed_passages(self, passages: list[Passage], end: int) -> None:
        texts = dict.fromkeys(passages[row].text for row in _rows(end))
        if missing := [text for text in texts if text not in self._vectors]:
            found = self._vectors | dict(zip(missing, map(unit, await self._embed(missing)), strict=True))
            self._vectors = {text: found[text] for text in texts}

    async def embed_message(self, message: str, topic: str) -> None:
        """Embed `topic`, the part of `message` that is searched for."""
        self._message = None
        [vector] = await self._embed([topic.strip()[-LONGEST_TEXT:]])
        self._message = message, unit(vector)

    def similarities(self, message: str, passages: list[Passage], end: int) -> dict[int, float] | None:
        """The similarities of the nearest passages by index, scaled so that the farthest of them would be 0.

        None if `message` is not the one last embedded, or if the vectors do not differ.
        """
        if not (self._message and self._message[0] == message):
            return None
        wanted, vectors = (
            self._message[1],
            ((row, self._vectors.get(passages[row].text)) for row in _rows(end)),
        )
        cosines = ((sum(map(mul, wanted, vector)), row) for row, vector in vectors if vector)
        nearest = heapq.nlargest(_NEAREST + 1, cosines)
        if not nearest or (low := nearest[-1][0]) > _IDENTICAL:
            return None
        return {row: (cosine - low) / (1 - low) for cosine, row in nearest if cosine > low}


def _rows(end: int) -> range:
    return range(max(end - MOST_PASSAGES, 0), end)


def unit(vector: list[float]) -> "array[float]":
    length = math.hypot(*vector) or 1
    return array("f", (number / length for number in vector))
