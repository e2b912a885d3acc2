"""Client CPU, memory and traffic, beside bare httpx and four other clients.

python -m benchmarks.speed [--only PART]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.peers import CLIENTS, FLOOR, OURS, PEERS
from benchmarks.report import progress, require, table, verdict
from benchmarks.speed_server import ROOT, address, running
from benchmarks.workloads import PACED_RATE, STORED, Figures, stored

Row = list[str]
Runs = dict[str, list[str]]

# What "linearly" and "as fast" allow for noise.
_ALLOWANCE = 1.2
_FEW, _MANY = 100, 100_000
_SIZES = (_FEW, STORED, _MANY)


def main() -> None:
    beside = ["Work", *CLIENTS, "Target", "Result"]
    growing = ["Stored messages, 4k window", *(f"{n:,}" for n in _SIZES), "Target", "Result"]
    sent = ["Bytes to the browser", "2,500 tokens", "5,000 tokens", "Target", "Result"]
    tables: list[tuple[Row, dict[str, Callable[[_Bench], Iterator[Row]]]]] = [
        (beside, {"streaming": _streaming, "history": _history, "startup": _startup}),
        (growing, {"scale": _scale}),
        (sent, {"traffic": _traffic}),
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[name for _, parts in tables for name in parts])
    only = parser.parse_args().only
    print(require("httpx", "openai", "chatlas", "pydantic-ai-slim", "llm", "ipykernel"))
    with running() as server, tempfile.TemporaryDirectory() as folder:
        bench = _Bench(server, folder)
        for header, parts in tables:
            if rows := [row for name, part in parts.items() if only in (None, name) for row in part(bench)]:
                print(f"\n{table(header, rows)}", flush=True)


class _Bench:
    def __init__(self, server: str, folder: str) -> None:
        self.server, self.folder = server, folder
        self._env = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "LLM_USER_PATH": folder}
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)
        self._files: dict[int, str] = {}

    def asked_file(self, messages: int) -> str:
        from benchmarks.kernel import asked_session

        if messages not in self._files:
            self._files[messages] = str(asked_session(self.server, Path(self.folder), stored(messages)))
        return self._files[messages]

    def run(self, module: str, *arguments: str) -> Figures:
        command = [sys.executable, "-m", f"benchmarks.{module}", *arguments, self.folder]
        output = subprocess.run(command, cwd=ROOT, env=self._env, stdout=subprocess.PIPE, check=True).stdout
        figures: Figures = json.loads(output.splitlines()[-1])
        return figures

    def rounds(
        self, runs: Runs, repeats: int, pick: Callable[[list[float]], float] = min
    ) -> dict[str, Figures]:
        """Each figure by run. The runs take turns, so that a busy spell does not fall on one of them."""
        rounds = [{name: self.run(*words) for name, words in runs.items()} for _ in range(repeats)]
        keys = next(iter(rounds[0].values()))
        return {key: {name: pick([each[name][key] for each in rounds]) for name in runs} for key in keys}

    def each_client(self, workload: str) -> Runs:
        return {name: ["workloads", workload, name, self.server] for name in CLIENTS}


def _time(seconds: float) -> str:
    if seconds < 0.001:
        return f"{seconds * 1e6:.1f} µs"
    return f"{seconds * 1e3:.1f} ms" if seconds < 0.1 else f"{seconds * 1e3:,.0f} ms"


def _beside_floor(work: str, seconds: Figures, target: str, met: bool) -> Row:
    cells = [
        f"{_time(seconds[name])} ({seconds[name] / seconds[FLOOR]:.2f}×)" if name in seconds else ""
        for name in CLIENTS
    ]
    return [work, _time(seconds[FLOOR]), *cells[1:], target, verdict(met)]


def _fastest_peer(seconds: Figures) -> float:
    return min(seconds[name] for name in PEERS if name in seconds)


def _streaming(bench: _Bench) -> Iterator[Row]:
    progress("Streaming")
    found = bench.rounds(bench.each_client("streaming"), 5, statistics.median)
    target = "at most 1.5× the floor, and ahead of every peer"
    for key, pace in (("burst", "at full speed"), ("paced", f"at {PACED_RATE} a second")):
        seconds = found[key]
        met = seconds[OURS] <= 1.5 * seconds[FLOOR] and seconds[OURS] < _fastest_peer(seconds)
        yield _beside_floor(f"A streamed chunk, {pace}", seconds, target, met)


def _history(bench: _Bench) -> Iterator[Row]:
    progress("Long histories")
    found = bench.rounds(bench.each_client("history"), 3)
    turn, given = found["turn"], found["restore"]
    ahead = turn[OURS] < _fastest_peer(turn)
    yield _beside_floor(f"A turn that sends {STORED:,} messages", turn, "ahead of every peer", ahead)
    del given["openai"]  # it has no format of its own
    asked = bench.run("workloads", "asked", bench.asked_file(STORED), bench.server)
    ahead = given[OURS] < _fastest_peer(given)
    yield _beside_floor(f"Restoring {STORED:,} messages, text only", given, "ahead of every peer", ahead)
    whole = {FLOOR: asked["lines"], OURS: asked["restore"]}
    met = whole[OURS] <= 4 * whole[FLOOR]
    yield _beside_floor(f"Restoring {STORED:,} messages, as asked turns", whole, "at most 4× the floor", met)


def _startup(bench: _Bench) -> Iterator[Row]:
    progress("Starting up")
    seconds = bench.rounds({name: ["startup", name, address(bench.server)] for name in CLIENTS}, 5)["reply"]
    share = seconds[OURS] / _fastest_peer(seconds)
    row = _beside_floor("Starting up, to the first reply", seconds, "ahead of every peer", share < 1)
    yield [*row[:-1], f"{row[-1]} ({share:.2f}×)"]


def _scale(bench: _Bench) -> Iterator[Row]:
    progress("Growing histories")
    runs = {str(n): ["workloads", "scale", bench.asked_file(n), bench.server] for n in _SIZES}
    found = bench.rounds(runs, 3)

    def growth(work: str, seconds: Figures, *limits: tuple[int, float, int]) -> Row:
        """Each limit says that the work at one size takes at most so many times that at another."""
        ratios = [seconds[str(large)] / seconds[str(small)] for large, _, small in limits]
        met = all(ratio <= limit for ratio, (_, limit, _) in zip(ratios, limits, strict=True))
        target = ", and ".join(f"{large:,} at most {limit:g}× {small:,}" for large, limit, small in limits)
        measured = ", ".join(f"{ratio:.2f}×" for ratio in ratios)
        return [work, *map(_time, seconds.values()), target, f"{verdict(met)} ({measured})"]

    linear = (_MANY, _MANY / STORED * _ALLOWANCE, STORED)
    yield growth("Restoring", found["restore"], linear)
    yield growth("The first turn, which compacts", found["first"], linear)
    yield growth("The first question, which indexes", found["question"], linear)
    yield growth("A later turn", found["turn"], (STORED, 3, _FEW), linear)
    opening = {size: max(found["workbench"][size], found["workbench_later"][size]) for size in runs}
    yield growth("Opening the workbench", opening, (_MANY, _ALLOWANCE, _FEW))
    peaks = [f"{peak / 1e6:.0f} MB" for peak in found["peak"].values()]
    yield ["Peak memory", *peaks, "under 300 MB", verdict(max(found["peak"].values()) < 300e6)]


def _traffic(bench: _Bench) -> Iterator[Row]:
    from benchmarks.kernel import traffic

    progress("Bytes to the browser")
    cases = [(where, tokens) for where in ("panel", "cell") for tokens in (2500, 5000)]
    with ThreadPoolExecutor(len(cases)) as pool:
        found = list(pool.map(lambda case: traffic(bench.server, Path(bench.folder), *case), cases))
    for work, ((_, half), (_, whole)) in {
        "A reply in `ChatPanel`": found[:2],
        "`session.chat()` in a cell": found[2:],
    }.items():
        met = whole <= 500_000 and whole / half <= 2 * _ALLOWANCE
        target = f"at most 500 kB, and {2 * _ALLOWANCE:g}× the shorter"
        yield [work, _size(half), _size(whole), target, f"{verdict(met)} ({whole / half:.2f}×)"]
    yield ["Opening `ChatPanel`, once", *(_size(opening) for opening, _ in found[:2]), "", ""]


def _size(count: int) -> str:
    return f"{count / 1000:,.0f} kB"


if __name__ == "__main__":
    main()
