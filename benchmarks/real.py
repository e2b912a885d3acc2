"""A long conversation on a real model: `python -m benchmarks.real answers|waits URL MODEL`.

The server runs SmolLM2, whose tokenizer the baselines count with, on one slot of 4,096 tokens.
"""

import argparse
import contextlib
import logging
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import httpx

import lemon_widgets as lw
from benchmarks.conversations import Conversation, Message, Question, talks, turns_of
from benchmarks.loopback import Json
from benchmarks.report import progress, require, table
from benchmarks.strategies import SYSTEM, RealSession, RollingSummary, Strategy, Truncation, pause
from lemon_widgets.context.recall.terms import keywords

_WINDOW, _REPLY_TOKENS = 4096, 40
_PRESET = lw.Preset(
    name="Real", system_prompt=SYSTEM, sampling={"temperature": 0, "max_tokens": _REPLY_TOKENS}
)
_PAST = 160  # messages, which take half as much again as the window
_TIMED_TURNS = 30
_GREETING = "Hello again."


class RealModel:
    window = _WINDOW

    def __init__(self, url: str, model: str) -> None:
        self._url, self._model = url, model

    def complete(self, messages: list[Message], _tools: list[Json], limit: int | None = None) -> Message:
        body = {
            "model": self._model,
            "messages": messages,
            "temperature": 0,
            "max_tokens": limit or _REPLY_TOKENS,
        }
        response = httpx.post(f"{self._url}/v1/chat/completions", json=body, timeout=None)
        return response.raise_for_status().json()["choices"][0]["message"]


def is_right(question: Question, reply: str) -> bool:
    """Whether the reply has most of the answer's keywords that the question lacks, by their first five letters."""
    answer, asked, said = (
        {word[:5] for word in keywords(text)} for text in (question.answer, question.text, reply)
    )
    return 2 * len((answer - asked) & said) > len(answer - asked)


def answers(url: str, model: str, conversation: Conversation) -> None:
    messages = conversation[0][:_PAST]
    questions = [q for q in conversation[1] if any(q.evidence in message["content"] for message in messages)]

    def score(name: str, strategy: Strategy) -> list[object]:
        right = 0
        for question in questions:
            right += (verdict := is_right(question, reply := strategy.ask(question.text)))
            progress(f"{name}: {verdict} | {question.text} | {question.answer} | {reply!r}")
        return [name, f"{right} of {len(questions)}"]

    with _session(url, model, messages) as ours:
        ours.session.chat(_GREETING)  # so that no question makes the summary again
        rows = [score("lemon_widgets", ours)]
    for name, kind in {"truncation": Truncation, "rolling summary": RollingSummary}.items():
        baseline = kind(RealModel(url, model), [])
        for turn in turns_of(messages):
            baseline.skip(turn)
        rows.append(score(name, baseline))
    print(table(["Strategy", "Right answers"], rows))


def waits(url: str, model: str, conversation: Conversation) -> None:
    """The same messages, after no history and after a long one."""
    past = conversation[0][:_PAST]
    texts = [message["content"] for message in conversation[0][_PAST::2][:_TIMED_TURNS]]
    cases = {
        "A new conversation": ([], True),
        "A long one": (past, True),
        "A long one, with no pause": (past, False),
    }
    rows = []
    for name, (history, ahead) in cases.items():
        with _session(url, model, history, work_ahead=ahead) as ours:
            seconds = [_wait(ours.session, text) for text in [_GREETING, *texts]][1:]
        progress(f"{name}: {' '.join(f'{each:.1f}' for each in seconds)}")
        rows.append(
            [name, *(f"{figure(seconds):.2f} s" for figure in (statistics.median, statistics.mean, max))]
        )
    print(table(["Time to the first token", "Median", "Mean", "Worst"], rows))


def _wait(session: lw.Session, text: str) -> float:
    start = time.perf_counter()
    arrivals = [time.perf_counter() for _ in session.stream(text)]
    pause(session)
    return arrivals[0] - start


@contextlib.contextmanager
def _session(url: str, model: str, history: list[Message], **options: Any) -> Iterator[RealSession]:
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(RealSession(url, model, Path(folder), [], preset=_PRESET, **options)) as ours,
    ):
        ours.session.set_history(history)
        yield ours


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["answers", "waits"])
    parser.add_argument("url", help="a llama-server or an Ollama, such as http://127.0.0.1:8080")
    parser.add_argument("model")
    parser.add_argument("--talks", choices=["unseen", "tuning"], default="unseen")
    options = parser.parse_args()
    print(require("tokenizers", "huggingface-hub"))
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    measure = {"answers": answers, "waits": waits}[options.measure]
    measure(options.url, options.model, talks(options.talks)[0])


if __name__ == "__main__":
    main()
