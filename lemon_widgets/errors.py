"""The errors that the library raises on purpose.

LemonError
├── PresetError            a preset or a preset file is not valid (also a ValueError)
│   └── IncompatiblePreset
├── NotFound               an unknown model, preset or tool
├── ServerError
│   ├── Unreachable
│   ├── Overflow           the prompt is larger than the window
│   ├── CacheFull          other requests leave no room for a prompt that fits
│   ├── KeyRefused
│   └── ToolsRefused
├── SessionFileError
├── Stopped                Stop ended the work before it had a result
├── PromptTooLarge
├── InvalidReply           a reply does not match its schema
└── ReplayMiss
"""

import difflib
import traceback
from collections.abc import Iterable
from typing import ClassVar

from lemon_widgets.redaction import redacted


class LemonError(Exception):
    """The root of every error that the library raises on purpose."""

    code: ClassVar[str] = "error"

    def __init__(self, message: str = "") -> None:
        super().__init__(redacted(message))

    def _render_traceback_(self) -> list[str]:
        return brief_report(self)


class LemonWarning(UserWarning):
    """Part of a preset file could not be carried over."""


class PresetError(LemonError, ValueError):
    code = "invalid_preset"


class IncompatiblePreset(PresetError):
    code = "incompatible_preset"


class NotFound(LemonError):
    code = "not_found"


class ServerError(LemonError):
    code = "server_error"

    def __init__(self, message: str, *, status: int | None = None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.retry_after = retry_after

    @property
    def is_busy(self) -> bool:
        return self.status in (429, 503)


class Unreachable(ServerError):
    pass


class Overflow(ServerError):
    def __init__(
        self,
        message: str,
        *,
        window: int | None = None,
        prompt_tokens: int | None = None,
        is_shared: bool = False,
    ) -> None:
        super().__init__(message)
        self.window = window
        self.prompt_tokens = prompt_tokens
        # What is full is a cache that other requests use too.
        self.is_shared = is_shared


class CacheFull(ServerError):
    @property
    def is_busy(self) -> bool:
        return True


class KeyRefused(ServerError):
    """The server wants another API key. Its answer, `said`, may repeat the key, and so is never shown."""

    def __init__(self, message: str, *, status: int | None = None, said: str = "") -> None:
        super().__init__(message, status=status)
        self.said = said


class ToolsRefused(ServerError):
    pass


class Stopped(LemonError):
    pass


class SessionFileError(LemonError):
    pass


class PromptTooLarge(LemonError):
    """A message or system prompt cannot fit the window by itself. `text` is the message."""

    def __init__(self, message: str, *, text: str = "", needed: int = 0) -> None:
        super().__init__(message)
        self.text = text
        self.needed = needed


class InvalidReply(LemonError):
    """A reply does not match its schema. `text` is the whole reply, and `fault` says what is wrong with it."""

    def __init__(self, message: str, *, text: str = "", fault: str = "") -> None:
        super().__init__(message)
        self.text = text
        self.fault = fault


class ReplayMiss(LemonError):
    """`replay="only"` is set and the session file has no reply for this call."""


def brief_report(error: BaseException) -> list[str]:
    """What IPython shows in place of a traceback: the user's own lines, the message and its notes."""
    frames = traceback.walk_tb(error.__traceback__)
    own = ((frame, line) for frame, line in frames if frame.f_globals.get("__name__") == "__main__")
    # A cell magic runs as a line that the user never wrote.
    places = [
        f"{'Line' if place.name == '<module>' else f'In {place.name}, line'} {place.lineno}: {place.line}"
        for place in traceback.StackSummary.extract(own)
        if place.line and not place.line.startswith("get_ipython()")
    ]
    return [
        *places,
        *"".join(traceback.format_exception_only(error)).removeprefix(f"{__name__}.").splitlines(),
    ]


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or else the first few."""
    folded = {candidate.casefold(): candidate for candidate in known}
    wanted = name.casefold()
    near = difflib.get_close_matches(wanted, folded, n=3) or [key for key in folded if wanted in key][:3]
    if near:
        return f"Did you mean {' or '.join(repr(folded[key]) for key in near)}?"
    if not folded:
        return "There are none."
    more = ", …" if len(folded) > 8 else "."
    return f"Choose from {', '.join(map(repr, list(folded.values())[:8]))}{more}"


def missing_extra(extra: str, purpose: str) -> LemonError:
    return LemonError(
        f'{purpose} needs the "{extra}" extra. In a clone of lemon-widgets, run: pip install ".[{extra}]"'
    )
