"""What a user waits for in a long conversation, and what the model is told: `python -m benchmarks.context`."""

import argparse
import contextlib
import functools
import itertools
import logging
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lemon_widgets as lw
from benchmarks.conversations import Conversation, Message, airline, locomo, talks, turns_of
from benchmarks.loopback import MODEL, serving
from benchmarks.playback import EMBEDDER, TOKENIZER, Model, ModelHandler, OverflowedError, encode, prompt_ids
from benchmarks.report import progress, require, table
from benchmarks.strategies import (
    FullText,
    FullTextSearch,
    RealSession,
    RollingSummary,
    Strategy,
    Truncation,
    schemas_of,
)
from lemon_widgets.context.recall.index import RecallIndex

_SESSIONS: dict[str, dict[str, Any]] = {
    "lemon_widgets": {},
    "lemon_widgets with MiniLM": {"embedding_model": EMBEDDER},
    "lemon_widgets with no pause": {"work_ahead": False},
}
_BASELINES = {"truncation": Truncation, "rolling summary": RollingSummary, "summary and FTS5": FullText}
_WINDOW = 4096
_OTHER_WINDOWS = (1024, 2048, 8192)
_HEADER = [
    "Strategy",
    "Window",
    "Failed turns",
    "Read a turn",
    "To the message",
    "Worst turn",
    "Read between turns",
    "Evidence",
]


@dataclass
class Counts:
    # For each turn from the one that outgrows the window: the tokens read before its first token, and after its last.
    waits: list[int] = field(default_factory=list)
    between: list[int] = field(default_factory=list)
    messages: list[int] = field(default_factory=list)
    found: list[bool] = field(default_factory=list)
    failed: int = 0


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--talks", choices=["unseen", "tuning"], default="unseen")
    parser.add_argument("--airline", type=Path, metavar="PATH", help="tau-bench's airline conversations")
    parser.add_argument(
        "--locomo", type=Path, nargs="+", metavar="FILE", help="run only these of LoCoMo's talks"
    )
    parser.add_argument(
        "--plot", type=Path, metavar="PATH", help="where to draw the first conversation's waits"
    )
    options = parser.parse_args()
    if options.airline and not options.airline.is_file():
        parser.error(f"there is no file {options.airline}")
    print(require("tokenizers", "huggingface-hub", "matplotlib"), f"Counted with {TOKENIZER}.")
    if options.locomo:
        _compare_by_passages(list(map(locomo, options.locomo)))
        return
    written, ours = talks(options.talks), next(iter(_SESSIONS))
    cases = [(name, _WINDOW) for name in (*_SESSIONS, *_BASELINES)] + [
        (ours, size) for size in _OTHER_WINDOWS
    ]
    all_counts = _compare(f"Conversations in talks/{options.talks}", written, cases)
    _compare_searches(written)
    if options.plot:
        from benchmarks.waits import plot

        plot(
            {name: all_counts[name, _WINDOW][0].waits for name in (ours, "rolling summary", "truncation")},
            options.plot,
        )
    if options.airline:
        cases = [(name, _WINDOW) for name in (ours, *_BASELINES)] + [(ours, 2048)]
        _compare("Airline", list(airline(options.airline)), cases)


def _compare(
    title: str, conversations: list[Conversation], cases: list[tuple[str, int]]
) -> dict[tuple[str, int], list[Counts]]:
    progress(title)
    with ProcessPoolExecutor(2) as pool:
        jobs = {case: [pool.submit(run, *case, each) for each in conversations] for case in cases}
        all_counts = {case: [job.result() for job in each] for case, each in jobs.items()}
    turns = sum(len(turns_of(messages)) for messages, _ in conversations)
    questions = sum(len(questions) for _, questions in conversations)
    print(f"\n### {title}\n\nConversations: {len(conversations)}. Turns: {turns}. Questions: {questions}.\n")
    print(table(_HEADER, (row(*case, each) for case, each in all_counts.items())), flush=True)
    return all_counts


def _compare_by_passages(conversations: list[Conversation]) -> None:
    questions = [question for _, each in conversations for question in each]
    for name in list(_SESSIONS)[:2]:
        all_counts = _compare(name, conversations, [(name, _WINDOW)])[name, _WINDOW]
        found = list(zip(questions, (each for counts in all_counts for each in counts.found), strict=True))
        for kind, needs_more in [("one passage", False), ("several", True)]:
            own = [is_found for question, is_found in found if bool(question.more) == needs_more]
            print(f"Evidence for the {len(own):,} questions that need {kind}: {sum(own) / len(own):.1%}")


def run(name: str, window: int, conversation: Conversation) -> Counts:
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    (messages, questions), model, counts, size = conversation, Model(window), Counts(), 0
    with _strategy(name, model, messages) as strategy:
        for turn in turns_of(messages):
            model.begin([message for message in turn if message["role"] == "assistant"])
            with _counting_failure(counts):
                strategy.play(turn)
            if (size := size + len(prompt_ids(turn, []))) > window:
                counts.waits.append(model.waited)
                counts.between.append(model.read_after)
                counts.messages.append(len(encode(turn[0]["content"])))
        for question in questions:
            model.begin([])
            with _counting_failure(counts):
                strategy.ask(question.text)
            counts.found.append(
                all(each in model.last_prompt for each in (question.evidence, *question.more))
            )
    return counts


@contextlib.contextmanager
def _strategy(name: str, model: Model, messages: list[Message]) -> Iterator[Strategy]:
    if name in _BASELINES:
        yield _BASELINES[name](model, schemas_of(messages))
        return
    with (
        tempfile.TemporaryDirectory() as folder,
        lw.Session("engine", directory=folder, base_url="embedded") as engine,  # it starts only for MiniLM
        serving(functools.partial(ModelHandler, model, functools.partial(_embed, engine))) as url,
        contextlib.closing(
            RealSession(url, MODEL, Path(folder), schemas_of(messages), **_SESSIONS[name])
        ) as ours,
    ):
        yield ours


def _embed(engine: lw.Session, texts: list[str]) -> list[list[float]]:
    return engine.embed(texts, EMBEDDER)


@contextlib.contextmanager
def _counting_failure(counts: Counts) -> Iterator[None]:
    try:
        yield
    except OverflowedError:
        counts.failed += 1
    except lw.LemonError as error:
        counts.failed += 1
        progress(f"A turn failed: {error}")


def row(name: str, window: int, all_counts: list[Counts]) -> list[object]:
    waits, between, messages, found = (
        list(itertools.chain.from_iterable(getattr(counts, column) for counts in all_counts))
        for column in ("waits", "between", "messages", "found")
    )
    read = [f"{sum(waits) / len(waits):,.0f}", f"{sum(waits) / sum(messages):.1f}×", f"{max(waits):,}"]
    rest = [f"{sum(between) / len(between):,.0f}", f"{sum(found) / len(found):.0%}"]
    return [name, f"{window:,}", sum(counts.failed for counts in all_counts), *read, *rest]


def _compare_searches(conversations: list[Conversation]) -> None:
    """The searches alone, each over a whole conversation."""

    def evidence(search: Callable[[], RecallIndex | FullTextSearch], budget: int) -> str:
        found = []
        for messages, questions in conversations:
            index = search()
            index.add((message["role"], message["content"]) for message in messages)
            for question in questions:
                lines = index.find(question.text, budget, lambda line: len(encode(line)))
                found.append(question.evidence in "\n".join(lines))
        return f"{sum(found) / len(found):.0%}"

    searches = {"lemon_widgets": RecallIndex, "one FTS5 query": FullTextSearch}
    rows = ([name, evidence(search, 500), evidence(search, 1000)] for name, search in searches.items())
    print("\n" + table(["Search", "Evidence in 500 tokens", "In 1,000"], rows), flush=True)


if __name__ == "__main__":
    main()
