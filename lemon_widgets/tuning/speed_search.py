"""The order of `tune_speed`'s trials: each option alone, the best ones again, and the winner against the start."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean

from lemon_widgets.storage.records import Timing
from lemon_widgets.tuning.load_options import Changes, can_change_answers, words_for
from lemon_widgets.tuning.timer import Timer

FEWEST_PAIRS, _MOST_PAIRS = 3, 6
# A smaller gain is not worth a preset of its own.
WORTHWHILE = 1.05
_START_EVERY = 3
_FINALISTS = 3


def wait_of(timing: Timing, reply_tokens: int) -> float:
    """The seconds until the whole reply has arrived, at the speeds of this timing."""
    writing = (reply_tokens - 1) / timing.tokens_per_second if timing.tokens_per_second else 0
    return timing.first_token_seconds + writing


def mean_wait(timings: Sequence[Timing], changes: Changes, reply_tokens: int) -> float:
    """It is infinite for options that have failed, or that wrote too little to be timed."""
    own = [timing for timing in timings if timing.changes == changes]
    timed = [timing for timing in own if timing.tokens_per_second or reply_tokens < 2]
    if not timed or any(timing.error for timing in own):
        return math.inf
    return fmean(wait_of(timing, reply_tokens) for timing in timed)


class SpeedSearch:
    def __init__(self, timer: Timer, tell: Callable[[str], None]) -> None:
        self._timer, self._tell = timer, tell

    async def run(self, groups: list[list[Changes]]) -> None:
        tried = [changes for group in groups for changes in group]
        for number, changes in enumerate(tried, 1):
            await self._try(changes)
            if number % _START_EVERY == 0:  # the machine's speed drifts
                await self._try({})
        leaders = [best for group in groups for best in self._promising(group)[:1]]
        if len(leaders) > 1:
            tried.append({key: value for changes in leaders for key, value in changes.items()})
            await self._try(tried[-1])
        for _ in range(2):
            for changes in [*finalists, {}] if (finalists := self._promising(tried)[:_FINALISTS]) else ():
                await self._try(changes)
        winner = self._promising(tried)[:1]
        to_beat = self._wait(winner[0] if winner else {}) / WORTHWHILE
        lossy = [
            changes for changes in tried if can_change_answers(changes) and self._wait(changes) < to_beat
        ]
        await self._confirm([{}, *winner, *lossy[:1]])

    def _wait(self, changes: Changes) -> float:
        return mean_wait(self._timer.timings, changes, self._timer.reply_tokens)

    def _promising(self, options: list[Changes]) -> list[Changes]:
        """The fastest first."""
        safe = sorted((changes for changes in options if not can_change_answers(changes)), key=self._wait)
        return [changes for changes in safe if self._wait(changes) * WORTHWHILE < self._wait({})]

    async def _try(self, changes: Changes) -> None:
        """The time for the fewest fresh runs is never spent on the search."""
        if self._timer.has_time_for(2 * FEWEST_PAIRS + 2):
            self._tell(f"Timing {words_for(changes) or 'the start'}")
            await self._timer.measure(changes)

    async def _confirm(self, sides: list[Changes]) -> None:
        """The best of many noisy timings looks better than it is, so only fresh ones decide."""
        for pair in range(_MOST_PAIRS if len(sides) > 1 else 0):
            if not self._timer.has_time_for(len(sides)):
                return
            self._tell("Confirming against the start")
            for changes in sides[::-1] if pair % 2 else sides:
                await self._timer.measure(changes, confirms=True)
