"""A server that streams fixed words. The address says how many, how fast, and on what window."""

import contextlib
import itertools
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import ClassVar

from benchmarks.loopback import Handler, Json, serving

ROOT = Path(__file__).parent.parent
UNLIMITED = 100_000_000
_WORDS = "It pays to start small and keep a note of what you try, so that the next go is less of a guess."


def address(server: str, *, window: int = UNLIMITED, tokens: int = 20, rate: int = 0) -> str:
    """`rate` is in tokens a second; at 0 they are sent as fast as possible."""
    return f"{server}/{window}/{tokens}/{rate}/v1"


def reply(tokens: int) -> list[str]:
    return [f"{word} " for word in itertools.islice(itertools.cycle(_WORDS.split()), tokens)]


class _Streamer(Handler):
    # What the latest request held, for a client to check that it sent what it meant to.
    last: ClassVar[Json] = {}

    def window(self) -> int:
        return int(self.path.split("/")[1])

    def count(self, text: str) -> int:
        return (len(text) + 3) // 4

    def do_GET(self) -> None:
        if self.path.endswith("/last"):
            self.answer(self.last)
        else:
            super().do_GET()

    def chat(self, request: Json) -> None:
        tokens, rate = map(int, self.path.split("/")[2:4])
        texts = [str(message["content"]) for message in request["messages"]]
        self.last.update(messages=len(texts), text=texts[-1])
        size = sum(self.count(text) + 5 for text in texts)
        if size >= self.window():
            self.refuse(size)
        else:
            self.stream(_paced(reply(tokens), rate), size, tokens)


def _paced(words: list[str], rate: int) -> Iterator[Json]:
    start = time.monotonic()
    for index, word in enumerate(words):
        if rate:
            time.sleep(max(start + index / rate - time.monotonic(), 0))
        yield {"content": word}


@contextlib.contextmanager
def running(module: str = "benchmarks.speed_server") -> Iterator[str]:
    """A module's server in a process of its own, which ends when its standard input closes."""
    command = [sys.executable, "-m", module]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout
        yield process.stdout.readline().decode().strip()


if __name__ == "__main__":
    with serving(_Streamer) as url:
        print(url, flush=True)
        sys.stdin.read()
