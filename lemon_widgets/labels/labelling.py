"""Asking for a label, and reading from the logprobs which is likeliest and how sure that is."""

import contextlib
import functools
import heapq
import math
import re
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from lemon_widgets.errors import InvalidReply, Overflow, ServerError
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.likelihood import Likelihoods, Spelling, likelihoods, value_start
from lemon_widgets.presets.preset import Preset
from lemon_widgets.schemas.labels import Labels
from lemon_widgets.schemas.structure import SomeLabels, Structure

# Sends the row's prompt with these sampling fields laid over the preset's, under this schema.
Send = Callable[[dict[str, Any], Structure | None], Awaitable[Completion]]

# A short reply, a long one where the model turns out to think first, and a constrained one.
MOST_REQUESTS = 3
# Ollama and vLLM list no more.
_LOGPROBS = {"logprobs": True, "top_logprobs": 20}
_REFUSALS = (400, 422, 501)
_ABOUT_THINKING = re.compile("reasoning|think", re.IGNORECASE)
_SHARES_KEPT = 12
# Where the labels together are less likely than this, the model means to say something else, and their odds are noise.
_LEAST_PROBABILITY = 1 / 3


class Labelled(NamedTuple):
    """`text` is the JSON of the label. It is None where the last reply stands as it is."""

    text: str | None = None
    confidence: dict[str, float] | None = None
    shares: dict[str, float] | None = None


class Labeller:
    """It learns from the first rows whether the server gives logprobs, and whether the model thinks."""

    def __init__(self, structure: Structure, preset: Preset, *, may_think: bool) -> None:
        """A model that `may_think` is told not to, unless the preset says otherwise."""
        self._structure, self._preset = structure, preset
        self._spellings = [Spelling(labels) for labels in structure.labels]
        self._has_logprobs: bool | None = None
        self._thinks = bool(preset.sampling.thinking)
        self.switches_thinking_off = may_think and preset.sampling.thinking is None

    async def fields(self, send: Send) -> Labelled:
        """A reply in JSON, with the confidence of each of its labels."""
        reply = await self._weighed(send, {}, self._structure) or await send({}, self._structure)
        text, confidence = reply.message().text, {}
        for labels, spelling in zip(self._structure.labels, self._spellings, strict=True):
            if (start := value_start(text, labels.field)) is None:
                continue
            given, found = spelling.whole(text[start:].encode()), _read(reply, spelling, start)
            if given and found and (share := found.confidence(given[0], [1.0] * len(spelling.all))):
                confidence[labels.field or ""] = round(share, 4)
        return Labelled(None, confidence or None)

    async def label(self, send: Send) -> Labelled:
        send = functools.partial(self._without_thinking, send)
        [labels], [spelling] = self._structure.labels, self._spellings
        bias = [math.exp(self._preset.label_bias.get(name, 0)) for name in labels.names]
        reply = await self._plain(send, spelling)
        if reply and reply.finish_reason == "length" and not reply.message().text.strip():
            return Labelled()
        found = reply and _read(reply, spelling, 0)
        found = found if found and found.total >= _LEAST_PROBABILITY else None
        if not found and reply and reply.finish_reason == "stop":
            with contextlib.suppress(InvalidReply):  # a grammar would have left this reply as it is
                return Labelled(labels.reply(SomeLabels(labels, spelling.all).parse(reply.message().text)))
        found = found or Likelihoods(groups={spelling.all: 1.0})
        if len(group := found.best(bias)) > 1:
            some = SomeLabels(labels, group)
            reply = await self._weighed(send, {}, some) or await send({}, some)
            if reply.parsed is None:
                return Labelled()
            within = _read(reply, spelling, value_start(reply.message().text, labels.field))
            if not (within and reply.parsed in within.known.keys() & group):
                return Labelled(labels.reply(reply.parsed))
            found = found.split(group, within, spelling.all)
        return _likeliest(labels, found, bias)

    async def _without_thinking(
        self, send: Send, sampling: dict[str, Any], structure: Structure | None
    ) -> Completion:
        if self.switches_thinking_off:
            try:
                return await send(sampling | {"thinking": False}, structure)
            except ServerError as error:
                if not (error.status in _REFUSALS and _ABOUT_THINKING.search(str(error))):
                    raise
                self.switches_thinking_off = False
        return await send(sampling, structure)

    async def _plain(self, send: Send, spelling: Spelling) -> Completion | None:
        """Only the first few tokens are needed, unless reasoning comes before them."""
        if not self._thinks:
            most = min(spelling.tokens_needed, self._preset.sampling.max_tokens or spelling.tokens_needed)
            reply = await self._weighed(send, {"max_tokens": most}, None)
            if not reply or reply.finish_reason != "length" or reply.message().text.strip():
                return reply
        reply = await self._weighed(send, {}, None)
        self._thinks |= bool(reply and reply.message().reasoning)
        return reply

    async def _weighed(
        self, send: Send, sampling: dict[str, Any], structure: Structure | None
    ) -> Completion | None:
        """A reply for which logprobs were asked. None if the server is known to give none, or refuses."""
        if self._has_logprobs is False:
            return None
        try:
            reply = await send(sampling | _LOGPROBS, structure)
        except ServerError as error:
            is_named = "logprob" in str(error).casefold()
            may_be_them = error.status in _REFUSALS and not (
                self._has_logprobs or isinstance(error, Overflow)
            )
            if not (is_named or may_be_them):
                raise
            self._has_logprobs = False if is_named else self._has_logprobs
            return None
        if reply.message().text:
            self._has_logprobs = self._has_logprobs or reply.has_logprobs
        return reply


def _read(reply: Completion, spelling: Spelling, start: int | None) -> Likelihoods | None:
    return None if start is None else likelihoods(spelling, reply.message().text, reply.logprobs, start=start)


def _likeliest(labels: Labels, found: Likelihoods, bias: list[float]) -> Labelled:
    index, names = max(found.known, key=lambda label: found.known[label] * bias[label]), labels.names
    shares = heapq.nlargest(_SHARES_KEPT, found.shares().items(), key=lambda pair: pair[1])
    return Labelled(
        labels.reply(index),
        {labels.field or "": round(found.confidence(index, bias) or 0, 4)},
        {names[label]: float(f"{share:.3g}") for label, share in shares},
    )
