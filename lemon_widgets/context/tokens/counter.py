"""Counting tokens: by the server's tokenizer where it has one, else by an estimate that learns."""

import math
from collections.abc import Awaitable, Callable, Iterable
from itertools import accumulate, pairwise

from lemon_widgets.context.tokens.estimate import estimate_tokens
from lemon_widgets.messages import Attachment, Media, Message, Reasoning, ToolCall

Tokenize = Callable[[list[str]], Awaitable[list[int] | None]]
Count = Callable[[str], int]

# What a chat template wraps around each piece.
PER_MESSAGE = 5
_PER_CALL = 16
_PER_IMAGE = 768
# Below this, the template's own text outweighs any error in the counts.
_SMALL_PROMPT = 200
_ELLIPSIS = " […] "


def pieces(messages: Iterable[Message]) -> tuple[list[str], int]:
    """The texts in some messages, and the tokens that are spent around them."""
    texts, around = [], 0
    for message in messages:
        texts.append(message.text)
        around += PER_MESSAGE
        for part in message.parts:
            if isinstance(part, ToolCall):
                texts += [part.name, part.arguments]
                around += _PER_CALL
            elif isinstance(part, Attachment):
                texts.append(part.sent or part.mark)
                around += 0 if part.is_text or message.role == "assistant" else part.tokens or _PER_IMAGE
            elif isinstance(part, Media):
                around += _PER_IMAGE
            elif isinstance(part, Reasoning):
                texts.append(part.text)
    return texts, around


class _Counts(dict[str, int]):
    def __missing__(self, text: str) -> int:
        count = self[text] = estimate_tokens(text)
        return count


class Counter:
    """Token counts for one model. Each text goes to the tokenizer once."""

    def __init__(self, tokenize: Tokenize | None = None) -> None:
        self.tokenize = tokenize
        self.scale = 1.0
        self.overhead = 16  # a template's opening, such as a default system prompt
        self._floor = 0.5
        self._counts = _Counts({"": 0})
        self._exact = {""}

    def __call__(self, text: str) -> int:
        return self.total([text])

    def total(self, texts: Iterable[str], around: int = 0) -> int:
        return math.ceil((sum(map(self._counts.__getitem__, texts)) + around) * self.scale)

    def messages(self, messages: Iterable[Message]) -> int:
        return self.total(*pieces(messages))

    def passing(self, text: str) -> int:
        """A count of a text that may never be sent, and so is not remembered."""
        return math.ceil((self._counts.get(text) or estimate_tokens(text)) * self.scale)

    def at_most(self, text: str) -> int:
        """A count that errs on the high side, and that is not remembered unless it is exact."""
        if text in self._exact:
            return self._counts[text]
        return math.ceil(estimate_tokens(text) * max(1, self.scale) * 1.25)

    async def learn(self, texts: Iterable[str]) -> None:
        if self.tokenize and (unknown := list(dict.fromkeys(t for t in texts if t not in self._exact))):
            if (counts := await self.tokenize(unknown)) is not None:
                self._counts.update(zip(unknown, counts, strict=True))
                self._exact.update(unknown)
            elif self._exact == {""}:  # one that has answered before fails only while its model is away
                self.tokenize = None

    async def learn_lines(self, lines: list[str]) -> None:
        """Count lines that are sent together in one request. Their sum is exact, and each share estimated."""
        await self.learn([text := "\n".join(lines)])
        if lines and text in self._exact:
            estimates = list(accumulate((estimate_tokens(line) or 1 for line in lines), initial=0))
            total = self._counts[text] - (len(lines) - 1)
            ends = [total * end // estimates[-1] for end in estimates]
            for line, (start, end) in zip(lines, pairwise(ends), strict=True):
                if line not in self._exact:
                    self._counts[line] = end - start

    def observe(self, predicted: int, reported: int) -> None:
        """Learn from the size that the server reported for a prompt."""
        counted = predicted - self.overhead
        if counted <= 0 or reported < counted / 4:  # no usage, or only the tokens that were not cached
            return
        if counted < _SMALL_PROMPT:
            self.overhead = min(max(reported - counted, 4), _SMALL_PROMPT)
            return
        seen = self.scale * (reported - self.overhead) / counted
        # An undercount costs a failed request, so it is corrected at once.
        self.scale = max(seen, (self.scale + seen) / 2, 1 if self.tokenize else self._floor)

    def overflowed(self, predicted: int, reported: int | None) -> None:
        self.observe(predicted, reported or 0)
        self._floor = 1


def clip(text: str, tokens: int, count: Count, mark: str = _ELLIPSIS) -> str:
    """`text`, or as much of its start and end as fits, with `mark` in place of the rest."""
    size = count(text)
    if size <= tokens:
        return text
    length = len(text)
    while length:
        length = min(length - 1, int(length * max(tokens, 0) / size * 0.95))
        clipped = text[: length - length // 4] + mark + text[len(text) - length // 4 :]
        if (size := count(clipped)) <= tokens:
            return clipped
    return mark.strip()


def fair_share(sizes: list[int], room: int) -> int:
    """The largest cap on each size that brings their sum within `room`."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > room:
            return max(room, 0) // (len(sizes) - index)
        room -= size
    return max(sizes, default=0)
