"""Collecting what a tool prints. The streams belong to the whole process, and calls run side by side."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple, TextIO


class _Listener(NamedTuple):
    hear: Callable[[str], None]
    passes_on: bool


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)
_listening: set[_Listener] = set()


class _Tap:
    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        # A thread that outlives its call still has the listener in its context.
        if not (listener := _listener.get()) or listener not in _listening:
            return self.stream.write(text)
        listener.hear(text)
        return self.stream.write(text) if listener.passes_on else len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextlib.contextmanager
def overhearing(hear: Callable[[str], None], *, passes_on: bool) -> Iterator[None]:
    """Give `hear` what is printed in this context. With `passes_on`, it is printed as well."""
    listener = _Listener(hear, passes_on)
    token = _listener.set(listener)
    _listening.add(listener)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) and not isinstance(stream, _Tap):
            setattr(sys, name, _Tap(stream))
    try:
        yield
    finally:
        _listener.reset(token)
        _listening.remove(listener)
        for name in () if _listening else ("stdout", "stderr"):
            if isinstance(tap := getattr(sys, name), _Tap):
                setattr(sys, name, tap.stream)
