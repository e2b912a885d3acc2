"""Which passages are nearest to a message in meaning, by an embedding model's vectors."""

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
_SAME = 0.9999
# Small embedding models take no more.
LONGEST_TEXT = 480


class Meaning:
    def __init__(self, embed: Embed) -> None:
        self._embed = embed
        self._vectors: dict[str, array[float]] = {}
        self._message: tuple[str, array[float]] | None = None

    async def learn(self, passages: list[Passage], end: int) -> None:
        texts = dict.fromkeys(passages[row].text for row in _rows(end))
        if missing := [text for text in texts if text not in self._vectors]:
            found = self._vectors | dict(zip(missing, map(unit, await self._embed(missing)), strict=True))
            self._vectors = {text: found[text] for text in texts}

    async def hear(self, message: str, topic: str) -> None:
        self._message = None
        [vector] = await self._embed([topic.strip()[-LONGEST_TEXT:]])
        self._message = message, unit(vector)

    def likeness(self, message: str, passages: list[Passage], end: int) -> dict[int, float] | None:
        """The nearest passages to the message that was last heard, by how far each stands above the rest."""
        if not (self._message and self._message[0] == message):
            return None
        wanted, vectors = (
            self._message[1],
            ((row, self._vectors.get(passages[row].text)) for row in _rows(end)),
        )
        cosines = ((sum(map(mul, wanted, vector)), row) for row, vector in vectors if vector)
        nearest = heapq.nlargest(_NEAREST + 1, cosines)
        if not nearest or (low := nearest[-1][0]) > _SAME:
            return None
        return {row: (cosine - low) / (1 - low) for cosine, row in nearest if cosine > low}


def _rows(end: int) -> range:
    return range(max(end - MOST_PASSAGES, 0), end)


def unit(vector: list[float]) -> "array[float]":
    length = math.hypot(*vector) or 1
    return array("f", (number / length for number in vector))
