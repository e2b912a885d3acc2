"""Long conversations on small windows, beside truncation and a rolling summary: `python -m benchmarks.context`."""

import argparse
import contextlib
import functools
import logging
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple
from pathlib import Path

import lemon_widgets as lw
from benchmarks.conversations import Message, Question, airline, planted
from benchmarks.loopback import serving
from benchmarks.playback import PLAIN_REPLY, TOKENIZER, Model, ModelHandler, OverflowedError, Tally
from benchmarks.report import progress, require, table, verdict
from benchmarks.strategies import RealSession, RollingSummary, Strategy, Truncation, Turn, schemas_of

Conversation = tuple[list[Message], list[Question]]

_OURS = "lemon_widgets"
_BASELINES = {"truncation": Truncation, "rolling summary": RollingSummary}
_WINDOWS = (2048, 4096, 8192)
_SEEDS = range(1000, 1004)
_TURNS = 300
_TARGET_WINDOW, _TARGET = 4096, 0.7
_HEADER = [
    "Window",
    "Strategy",
    "Failed turns",
    "Refused calls",
    "Replies short of room",
    "Summary calls",
    "Largest summary call",
    "Prompt repeated",
    "Fact in the prompt",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--airline", type=Path, metavar="PATH", help="tau-bench's airline conversations, as JSON lines"
    )
    path = parser.parse_args().airline
    if path and not path.is_file():
        parser.error(f"there is no file {path}")
    print(require("tokenizers", "huggingface-hub"), f"Counted with {TOKENIZER}.")
    sets: dict[str, tuple[list[Conversation], tuple[int, ...]]] = {
        "Planted facts": ([planted(seed, _TURNS) for seed in _SEEDS], _WINDOWS),
        "1,000 turns": ([planted(_SEEDS.stop, 1000)], _WINDOWS[:1]),
    }
    if path:
        sets["Airline"] = list(airline(path)), _WINDOWS
    with ProcessPoolExecutor(2) as pool:
        jobs = {
            title: {
                (window, name): [pool.submit(_run, name, window, each) for each in conversations]
                for window in windows
                for name in (_OURS, *_BASELINES)
            }
            for title, (conversations, windows) in sets.items()
        }
        for title, cases in jobs.items():
            progress(title)
            tallies = {key: _total([job.result() for job in case]) for key, case in cases.items()}
            _print(title, len(sets[title][0]), tallies)


def _run(name: str, window: int, conversation: Conversation) -> Tally:
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    (messages, questions), model = conversation, Model(window)
    tally = model.tally
    with _strategy(name, model, messages) as strategy:
        for turn in _turns(messages):
            model.script = [message for message in turn if message["role"] == "assistant"]
            tally.turns += 1
            with _counting_failure(tally):
                strategy.play(turn)
        model.tally, model.script = Tally(), []  # the questions' calls are not the conversation's
        for question in questions:
            tally.questions += 1
            with _counting_failure(tally):
                strategy.ask(question.text)
                tally.found += question.evidence in model.last_prompt
    return tally


@contextlib.contextmanager
def _strategy(name: str, model: Model, messages: list[Message]) -> Iterator[Strategy]:
    if name in _BASELINES:
        yield _BASELINES[name](model, schemas_of(messages))
        return
    with (
        serving(functools.partial(ModelHandler, model)) as url,
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(RealSession(url, Path(folder), schemas_of(messages))) as strategy,
    ):
        yield strategy


@contextlib.contextmanager
def _counting_failure(tally: Tally) -> Iterator[None]:
    try:
        yield
    except OverflowedError:
        tally.failed += 1
    except lw.LemonError as error:
        tally.failed += 1
        progress(f"A turn failed: {error}")


def _turns(messages: list[Message]) -> list[Turn]:
    """Each user message with all that answers it."""
    turns: list[Turn] = []
    for message in messages:
        if message["role"] == "user":
            turns.append([])
        turns[-1].append(message)
    return [turn if turn[-1]["role"] == "assistant" else [*turn, PLAIN_REPLY] for turn in turns]


def _total(tallies: list[Tally]) -> Tally:
    total = Tally(*map(sum, zip(*map(astuple, tallies), strict=True)))
    total.largest_summary = max(tally.largest_summary for tally in tallies)
    return total


def _print(title: str, conversations: int, tallies: dict[tuple[int, str], Tally]) -> None:
    ours = {window: tally for (window, name), tally in tallies.items() if name == _OURS}
    first = next(iter(ours.values()))
    print(f"\n### {title}\n")
    print(f"Conversations: {conversations}. Turns: {first.turns:,}. Questions: {first.questions}.\n")
    print(table(_HEADER, (_row(*key, tally) for key, tally in tallies.items())))
    targets = {
        "No turn fails": not any(tally.failed for tally in ours.values()),
        "No summary call passes half the window": all(t.largest_summary <= w / 2 for w, t in ours.items()),
    }
    if tally := ours.get(_TARGET_WINDOW):
        target = f"The fact is in {_TARGET:.0%} of prompts at {_TARGET_WINDOW:,}"
        targets[target] = tally.found >= _TARGET * tally.questions
    print("\n" + " ".join(f"{target}: {verdict(met)}." for target, met in targets.items()), flush=True)


def _row(window: int, name: str, tally: Tally) -> list[object]:
    largest = f"{tally.largest_summary / window:.0%}" if tally.summaries else ""
    counts = tally.failed, tally.refused, tally.cramped, tally.summaries
    shares = f"{tally.repeated / tally.sent:.0%}", f"{tally.found / tally.questions:.0%}"
    return [f"{window:,}", name, *counts, largest, *shares]


if __name__ == "__main__":
    main()
