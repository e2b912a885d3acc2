"""Counting tokens: by the server's tokenizer where it has one, or else by an estimate that reported usage corrects."""

import math
from collections.abc import Awaitable, Callable, Iterable
from itertools import accumulate, pairwise

from lemon_widgets.context.tokens.estimate import estimate_tokens
from lemon_widgets.messages import Attachment, Media, Message, Reasoning, ToolCall

Tokenize = Callable[[list[str]], Awaitable[list[int] | None]]
Count = Callable[[str], int]

# What a chat template adds to a message and to a tool call, and the cost of an image.
PER_MESSAGE = 5
_PER_CALL = 16
_PER_IMAGE = 768
# Below this, the template's own text outweighs any error in the counts.
_SMALL_PROMPT = 200
_ELLIPSIS = " […] "


def pieces(messages: Iterable[Message]) -> tuple[list[str], int]:
    """The texts in some messages, and the tokens that their template and media take."""
    texts, overhead = [], 0
    for message in messages:
        texts.append(message.text)
        overhead += PER_MESSAGE
        for part in message.parts:
            if isinstance(part, ToolCall):
                texts += [part.name, part.arguments]
                overhead += _PER_CALL
            elif isinstance(part, Attachment):
                texts.append(part.sent or part.mark)
                overhead += 0 if part.is_text or message.role == "assistant" else part.tokens or _PER_IMAGE
            elif isinstance(part, Media):
                overhead += _PER_IMAGE
            elif isinstance(part, Reasoning):
                texts.append(part.text)
    return texts, overhead


class _Counts(dict[str, int]):
    def __missing__(self, text: str) -> int:
        count = self[text] = estimate_tokens(text)
        return count


class Counter:
    """Token counts for one model. A text is estimated until `learn` has sent it to the tokenizer.

    Counts are cached, and multiplied by `scale`, which `observe` fits to the usage that the server reports.
    """

    def __init__(self, tokenize: Tokenize | None = None) -> None:
        self.tokenize = tokenize
        self.scale = 1.0
        self.overhead = 16  # a template's opening, such as a default system prompt
        self._least_scale = 0.5
        self._counts = _Counts({"": 0})
        self._exact = {""}

    def __call__(self, text: str) -> int:
        return self.total([text])

    def total(self, texts: Iterable[str], overhead: int = 0) -> int:
        return math.ceil((sum(map(self._counts.__getitem__, texts)) + overhead) * self.scale)

    def messages(self, messages: Iterable[Message]) -> int:
        return self.total(*pieces(messages))

    def uncached(self, text: str) -> int:
        """A count that is not added to the cache, for a text that may never be sent."""
        return math.ceil((self._counts.get(text) or estimate_tokens(text)) * self.scale)

    def at_most(self, text: str) -> int:
        """The exact count if it is known, or else an estimate with a safety margin."""
        if text in self._exact:
            return self._counts[text]
        return math.ceil(estimate_tokens(text) * max(1, self.scale) * 1.25)

    async def learn(self, texts: Iterable[str]) -> None:
        """Get exact counts of these texts from the tokenizer, if there is one."""
        if self.tokenize and (unknown := list(dict.fromkeys(t for t in texts if t not in self._exact))):
            if (counts := await self.tokenize(unknown)) is not None:
                self._counts.update(zip(unknown, counts, strict=True))
                self._exact.update(unknown)
            elif self._exact == {""}:  # give up only on a tokenizer that has never answered
                self.tokenize = None

    async def learn_lines(self, lines: list[str]) -> None:
        """Count many lines with one call to the tokenizer. Their sum is exact, and each one's part estimated."""
        await self.learn([text := "\n".join(lines)])
        if lines and text in self._exact:
            estimates = list(accumulate((estimate_tokens(line) or 1 for line in lines), initial=0))
            total = self._counts[text] - (len(lines) - 1)
            ends = [total * end // estimates[-1] for end in estimates]
            for line, (start, end) in zip(lines, pairwise(ends), strict=True):
                if line not in self._exact:
                    self._counts[line] = end - start

    def observe(self, predicted: int, reported: int) -> None:
        """Correct `scale` or `overhead` by the size that the server reported for a prompt."""
        content = predicted - self.overhead
        if content <= 0 or reported < content / 4:  # no usage, or only the tokens that were not cached
            return
        if content < _SMALL_PROMPT:
            self.overhead = min(max(reported - content, 4), _SMALL_PROMPT)
            return
        seen = self.scale * (reported - self.overhead) / content
        # An undercount costs a failed request, so it is corrected at once.
        self.scale = max(seen, (self.scale + seen) / 2, 1 if self.tokenize else self._least_scale)

    def overflowed(self, predicted: int, reported: int | None) -> None:
        """Like `observe`, for a prompt that was too long. Estimates are no longer scaled down."""
        self.observe(predicted, reported or 0)
        self._least_scale = 1


def clip(text: str, tokens: int, count: Count, marker: str = _ELLIPSIS) -> str:
    """`text`, or as much of its start and end as fits, with `marker` in place of the rest."""
    size = count(text)
    if size <= tokens:
        return text
    length = len(text)
    while length:
        length = min(length - 1, int(length * max(tokens, 0) / size * 0.95))
        clipped = text[: length - length // 4] + marker + text[len(text) - length // 4 :]
        if (size := count(clipped)) <= tokens:
            return clipped
    return marker.strip()


def fair_share(sizes: list[int], budget: int) -> int:
    """The largest cap on each size that brings their sum within `budget`."""
    for index, size in enumerate(sorted(sizes)):
        if size * (len(sizes) - index) > budget:
            return max(budget, 0) // (len(sizes) - index)
        budget -= size
    return max(sizes, default=0)
