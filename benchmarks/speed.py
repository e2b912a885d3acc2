"""Client CPU, memory and traffic, beside bare httpx and four other clients: `python -m benchmarks.speed`."""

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


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(require("httpx", "openai", "chatlas", "pydantic-ai-slim", "llm", "ipykernel"), end="\n\n")
    from benchmarks.kernel import asked_session

    with running() as server, tempfile.TemporaryDirectory() as folder:
        bench = _Bench(server, folder)
        files = {n: str(asked_session(server, Path(folder), stored(n))) for n in (_FEW, STORED, _MANY)}
        rows = [*_streaming(bench), *_history(bench, files[STORED]), *_startup(bench)]
        print(table(["Work", *CLIENTS, "Target", "Result"], rows), end="\n\n", flush=True)
        header = ["Stored messages, 4k window", *(f"{n:,}" for n in files), "Target", "Result"]
        print(table(header, _scale(bench, files)), end="\n\n", flush=True)
        print(
            table(
                ["Bytes to the browser", "2,500 tokens", "5,000 tokens", "Target", "Result"], _traffic(bench)
            )
        )


class _Bench:
    def __init__(self, server: str, folder: str) -> None:
        self.server, self.folder = server, folder
        self._env = os.environ | {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1", "LLM_USER_PATH": folder}
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)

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


def _beside_floor(work: str, seconds: Figures, target: str = "", met: bool = False) -> Row:
    cells = [
        f"{_time(seconds[name])} ({seconds[name] / seconds[FLOOR]:.2f}×)" if name in seconds else ""
        for name in CLIENTS
    ]
    return [work, _time(seconds[FLOOR]), *cells[1:], target, verdict(met) if target else ""]


def _streaming(bench: _Bench) -> Iterator[Row]:
    progress("Streaming")
    found = bench.rounds(bench.each_client("streaming"), 5, statistics.median)
    for key, pace in (("burst", "at full speed"), ("paced", f"at {PACED_RATE} a second")):
        met = found[key][OURS] <= 1.5 * found[key][FLOOR]
        yield _beside_floor(f"A streamed chunk, {pace}", found[key], "at most 1.5× the floor", met)


def _history(bench: _Bench, file: str) -> Iterator[Row]:
    progress("Long histories")
    found = bench.rounds(bench.each_client("history"), 3)
    turn, given = found["turn"], found["restore"]
    ahead = turn[OURS] < min(turn[name] for name in PEERS)
    yield _beside_floor(f"A turn that sends {STORED:,} messages", turn, "ahead of every peer", ahead)
    del given["openai"]  # it has no format of its own
    asked = bench.run("workloads", "asked", file, bench.server)
    for work, seconds in {
        f"Restoring {STORED:,} messages, text only": given,
        "The same as asked turns, with metadata": {FLOOR: given[FLOOR], OURS: asked["restore"]},
        "The same, where the floor parses that file": {FLOOR: asked["lines"], OURS: asked["restore"]},
    }.items():
        yield _beside_floor(work, seconds, "at most 4× the floor", seconds[OURS] <= 4 * seconds[FLOOR])


def _startup(bench: _Bench) -> Iterator[Row]:
    progress("Starting up")
    found = bench.rounds({name: ["startup", name, address(bench.server)] for name in CLIENTS}, 5)
    for work, seconds in {
        "Import alone, but ours with `Session()`": found["import"] | {OURS: found["create"][OURS]},
        "Import and create a client": found["create"],
    }.items():
        share = seconds[OURS] / min(seconds[name] for name in PEERS)
        row = _beside_floor(work, seconds, "half of the fastest peer", share <= 0.5)
        yield [*row[:-1], f"{row[-1]} ({share:.2f}×)"]
    yield _beside_floor("Import, create and get a first reply", found["reply"])


def _scale(bench: _Bench, files: dict[int, str]) -> Iterator[Row]:
    progress("Growing histories")
    found = bench.rounds({str(n): ["workloads", "scale", file, bench.server] for n, file in files.items()}, 3)

    def growth(work: str, key: str, large: int, small: int, limit: float) -> Row:
        ratio = found[key][str(large)] / found[key][str(small)]
        target = f"{large:,} at most {limit:g}× {small:,}"
        return [work, *map(_time, found[key].values()), target, f"{verdict(ratio <= limit)} ({ratio:.2f}×)"]

    linear = _MANY / STORED * _ALLOWANCE
    yield growth("Restoring", "restore", _MANY, STORED, linear)
    yield growth("The first turn, which compacts and indexes", "first", _MANY, STORED, linear)
    yield growth("A later turn", "turn", STORED, _FEW, 3)
    yield growth("A later turn", "turn", _MANY, STORED, linear)
    yield [
        "Later turns with recalled text",
        *(f"{share:.0%}" for share in found["recalled"].values()),
        "",
        "",
    ]
    yield growth("Opening the workbench, just restored", "workbench", _MANY, _FEW, _ALLOWANCE)
    yield growth("Opening the workbench, after the turns", "workbench_later", _MANY, _FEW, _ALLOWANCE)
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
