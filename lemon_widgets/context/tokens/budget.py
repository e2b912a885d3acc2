"""How a context window is divided between the history, its summary, recalled text and the reply."""

from dataclasses import dataclass
from numbers import Integral

from lemon_widgets.errors import LemonError

# The window that is assumed while the real one is unknown.
NOMINAL_WINDOW = 4096
# The tokens that a few dozen short facts take.
_USEFUL_SUMMARY = 256


@dataclass(frozen=True, kw_only=True)
class Compaction:
    """When a conversation is compacted, as fractions of the window.

        Session(compaction=Compaction(trigger=0.8, target=0.5, keep_turns=6))

    Raises `LemonError` unless `0 < target < trigger <= 1`.
    """

    trigger: float = 0.7
    target: float = 0.5
    keep_turns: int = 4

    def __post_init__(self) -> None:
        if not 0 < self.target < self.trigger <= 1:
            raise LemonError(
                f"Compaction needs 0 < target < trigger <= 1, not {self.target} and {self.trigger}."
            )
        if not isinstance(self.keep_turns, Integral) or self.keep_turns < 0:
            raise LemonError(f"keep_turns is a whole number of 0 or more, not {self.keep_turns!r}.")


@dataclass(frozen=True)
class Budget:
    """Token limits for one request. `fixed` is what no compaction can shrink."""

    window: int
    settings: Compaction
    fixed: int = 0
    max_tokens: int | None = None

    @property
    def reserve(self) -> int:
        """The tokens that are kept for the reply."""
        return min(self.max_tokens or int(self.window * 0.15), self.window // 2)

    @property
    def ceiling(self) -> int:
        """The largest prompt that leaves room for the reply."""
        return self.window - self.reserve

    @property
    def turn_ceiling(self) -> int:
        """The largest prompt with the tools and results of the turn in progress, which may use a large reserve."""
        return max(self.ceiling, int(self.window * 0.85))

    @property
    def largest_prompt(self) -> int:
        """The largest prompt for a message that cannot be shortened, at the cost of a shorter reply."""
        return self.window - min(self.reserve, max(self.window // 16, 32))

    @property
    def crowded(self) -> bool:
        """Whether the fixed part is so large that the trigger and the target must be raised."""
        return self.fixed > 0.8 * self._usual_target

    @property
    def _usual_trigger(self) -> int:
        # A long reply must not take the room that recall needs.
        spare = self.window // 10 if self.reserve > self.window // 5 else 0
        return min(int(self.window * self.settings.trigger), self.ceiling - spare)

    @property
    def _usual_target(self) -> int:
        return int(self._usual_trigger * self.settings.target / self.settings.trigger)

    @property
    def trigger(self) -> int:
        """The size of prompt above which the history is compacted."""
        return max(self.ceiling, self.fixed) if self.crowded else self._usual_trigger

    @property
    def target(self) -> int:
        """The size of prompt that a compaction aims for."""
        return (self.fixed + self.trigger) // 2 if self.crowded else self._usual_target

    def with_message(self, hint: int) -> int:
        """The trigger with a margin for the new message and `hint` tokens, so a short one needs no compaction."""
        return max(self.trigger, min(self.trigger + self.window // 16 + hint, self.ceiling))

    @property
    def target_history_tokens(self) -> int:
        return self.target - self.fixed

    @property
    def summary(self) -> int:
        share = max(int(self.window * 0.15), min(self.window // 4, _USEFUL_SUMMARY))
        return max(min(share, self.target_history_tokens // 2, 4000), 24)

    @property
    def recall(self) -> int:
        return min(self.window // 4, 4000)


def listing_budget(window: int | None) -> int:
    """The tokens for the list of available tools."""
    return min((window or NOMINAL_WINDOW) // 8, 3000)
