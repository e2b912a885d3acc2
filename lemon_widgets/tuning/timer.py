"""Timing one prompt under one set of load options after another, against a deadline. It runs on the loop."""

import asyncio
import contextlib
import functools
import time
import uuid

from lemon_widgets.context.examples import sent_examples
from lemon_widgets.context.prompt import lone_prompt
from lemon_widgets.errors import LemonError, Unreachable
from lemon_widgets.generation.completion import Completion
from lemon_widgets.generation.generate import Generate, PromptLimits, Request
from lemon_widgets.messages import Message, Prompt
from lemon_widgets.models.loading import Target
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.presets.preset import Preset
from lemon_widgets.redaction import redacted
from lemon_widgets.storage.records import Timing
from lemon_widgets.tuning.load_options import Changes, changed

_TIMED_TOKENS = 24
# A trial is given up when it takes this many times as long as the start, and these seconds more.
_PATIENCE, _SLACK = 2, 3


class Timer:
    """Loads options and times the prompt under them. `timings` has all that it has measured."""

    def __init__(
        self, runtime: Runtime, generate: Generate, model: str, preset: Preset, prompt: str, seconds: float
    ) -> None:
        self._runtime, self._generate = runtime, generate
        self._model, self._preset, self._prompt = model, preset, prompt
        self._began, self.seconds = time.monotonic(), seconds
        self._load_seconds = self._run_seconds = 0.0
        self.reply_tokens = _TIMED_TOKENS
        self._half = ""  # of a long reply
        self.timings: list[Timing] = []

    @property
    def spent(self) -> float:
        return time.monotonic() - self._began

    @property
    def _left(self) -> float:
        """Putting the server back may take two loads."""
        return self.seconds - self.spent - 2 * self._load_seconds - 1

    def has_time_for(self, trials: int) -> bool:
        return self._left > 1.2 * trials * (self._load_seconds + self._run_seconds)

    async def begin(self) -> Target:
        """Answer the prompt as it is, which shows how long its reply is, and time the start."""
        try:
            async with asyncio.timeout(self._left / 2):
                target, reply = await self._load({}), Completion()
                self._load_seconds = self.spent
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(self._left / 6):
                        await self._generate(Request(target, self._prompt_for(target)), into=reply)
                if reply.first_token_seconds is None:
                    raise TimeoutError
                written = (reply.speed() or 0) * (reply.seconds - reply.first_token_seconds) + 1
                self.reply_tokens = reply.usage.completion_tokens or round(written)
                if self.reply_tokens > 3 * _TIMED_TOKENS:
                    said = reply.message().reasoning + reply.message().text
                    self._half = said[: len(said) // 2]
                began = self.spent
                self.timings.append(await self._time(target, {}, confirms=False))
                self._run_seconds = self.spent - began
                return target
        except TimeoutError:
            raise LemonError(
                f"{self.seconds:g} seconds are too few to time {self._model} on this prompt. Allow more, or shorten it."
            ) from None

    async def measure(self, changes: Changes, *, confirms: bool = False) -> None:
        """What goes wrong under some options is their result."""
        failed, limit = functools.partial(Timing, changes=changes, confirms=confirms), 0.0
        try:
            async with asyncio.timeout(limit := min(self._left, 3 * self._load_seconds + 10)):
                target = await self._load(changes)
            async with asyncio.timeout(limit := min(self._left, _PATIENCE * self._run_seconds + _SLACK)):
                self.timings.append(await self._time(target, changes, confirms=confirms))
        except TimeoutError:
            if self._left > 0:  # else the search's time is up, which says nothing of these options
                self.timings.append(failed(error=f"Given up after {limit:,.0f} s."))
        except Unreachable:
            raise
        except LemonError as error:
            self.timings.append(failed(error=redacted(str(error))))

    async def _load(self, changes: Changes) -> Target:
        return await self._runtime.target_for(self._model, changed(self._preset, changes), "exact")

    async def _time(self, target: Target, changes: Changes, *, confirms: bool) -> Timing:
        """Writing slows down as a reply grows, so a long one is timed from its middle."""
        # The first request after a load also waits for the weights to be read from the disk.
        await self._ask(target, Prompt([Message.of("user", "Hi")], (), {}), 1)
        # No other request begins with this mark, so the server's cache holds nothing of the prompt.
        prompt = self._prompt_for(target, f"({uuid.uuid4().int % 1000:03}{len(self.timings)}) ")
        read = written = await self._ask(
            target, prompt, 1 if self._half else min(self.reply_tokens, _TIMED_TOKENS)
        )
        if self._half:
            later = [
                *prompt.messages,
                Message.of("assistant", self._half),
                Message.of("user", "Go on, at length."),
            ]
            written = await self._ask(target, prompt._replace(messages=later), _TIMED_TOKENS)
        if written.is_empty:
            raise LemonError("The reply was empty.")
        return Timing(
            changes=changes,
            confirms=confirms,
            text=written.message().text or written.message().reasoning,
            prompt_tokens=(read.usage.prompt_tokens or prompt.tokens) - (read.cached_tokens or 0),
            completion_tokens=written.usage.completion_tokens,
            first_token_seconds=round(read.first_token_seconds or 0, 4),
            tokens_per_second=round(written.speed() or 0, 2),
            memory=self._runtime.loader.memory_now(target.model),
        )

    def _prompt_for(self, target: Target, mark: str = "") -> Prompt:
        system, examples = (
            target.preset.system_prompt,
            sent_examples(target.preset, None)[: target.preset.nearest],
        )
        system, text = (mark + system, self._prompt) if system or examples else ("", mark + self._prompt)
        return lone_prompt(system, examples, text, PromptLimits.of(target))

    async def _ask(self, target: Target, prompt: Prompt, most: int) -> Completion:
        request = Request(target._replace(sampling=target.sampling | {"max_tokens": most}), prompt)
        reply = await self._generate(request)
        # A reply of one token may be a mark that the server keeps to itself.
        reply.first_token_seconds = reply.first_token_seconds or reply.seconds
        return reply
