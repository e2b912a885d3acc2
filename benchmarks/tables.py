"""The speed of `map`, and of SQL on an attached table: python -m benchmarks.tables [--only PART] [--llama URL]"""

import argparse
import asyncio
import multiprocessing
import os
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from typing import Any, Literal

import httpx
import pydantic

import lemon_widgets as lw
from benchmarks.loopback import MODEL
from benchmarks.report import peak_megabytes, progress, require, table, verdict
from benchmarks.speed_server import running
from benchmarks.tables_server import address

PROMPT = "Label this review: {text}"
_LOOP = asyncio.new_event_loop()  # chatlas closes its connections late, so its loop stays open
Line = tuple[str, str, str, str]


class Label(pydantic.BaseModel):
    label: Literal["positive", "negative"]
    stars: int


def reviews(count: int, start: int = 0) -> list[str]:
    return [
        f"Order {n} came on time, and the kettle works as it should." for n in range(start, start + count)
    ]


def _map(url: str, texts: list[str], folder: str, **options: Any) -> None:
    with lw.Session("bench", directory=folder, base_url=url) as session:
        rows = session.map(texts, PROMPT, **options)
    assert [row["error"] for row in rows] == [None] * len(texts)


def _ours(url: str, texts: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        _map(url, texts, folder, schema=Label, concurrency=4)


def _body(text: str, **more: Any) -> dict[str, Any]:
    return {"model": MODEL, "messages": [{"role": "user", "content": PROMPT.format(text=text)}], **more}


def _bare(url: str, texts: list[str]) -> None:
    form = {"type": "json_schema", "json_schema": {"name": "reply", "schema": Label.model_json_schema()}}
    with httpx.Client(base_url=url, trust_env=False) as client:
        for text in texts:
            response = client.post("/chat/completions", json=_body(text, response_format=form, stream=False))
            Label.model_validate_json(response.json()["choices"][0]["message"]["content"])


def _chatlas(url: str, texts: list[str]) -> None:
    import chatlas

    chat = chatlas.ChatOpenAICompletions(base_url=url, model=MODEL, api_key="none")
    prompts: list[Any] = [PROMPT.format(text=text) for text in texts]
    results = _LOOP.run_until_complete(
        chatlas.parallel_chat_structured(chat, prompts, Label, max_active=4, rpm=10**9)
    )
    assert [result.data.stars for result in results] == [4] * len(texts)


def _cpu(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def cpu(server: str) -> list[Line]:
    """The clients take turns in one process, and each figure is 400 rows more than a run of 20."""
    url = address(server)
    clients: dict[str, Callable[[list[str]], None]] = {
        "ours": lambda texts: _ours(url, texts),
        "httpx": lambda texts: _bare(url, texts),
        "chatlas": lambda texts: _chatlas(url, texts),
    }
    samples: dict[str, list[float]] = {name: [] for name in clients}
    for _ in range(6):
        for name, client in clients.items():
            small, large = (_cpu(lambda: client(reviews(count))) for count in (20, 420))  # noqa: B023
            samples[name].append((large - small) / 400 * 1000)
    ms = {name: statistics.median(values[1:]) for name, values in samples.items()}
    floor, peer = ms["ours"] / ms["httpx"], ms["ours"] / ms["chatlas"]
    figure = f"{ms['ours']:.2f} ms ({floor:.2f}× bare httpx, {peer:.2f}× chatlas)"
    target = "at most 3× httpx, and ahead of chatlas"
    return [("CPU for a row", figure, target, verdict(floor <= 3 and peer < 1))]


def requests(server: str) -> list[Line]:
    def counts(rows: int, url: str, concurrency: int) -> dict[str, int]:
        httpx.get(f"{server}/counts", trust_env=False)
        with tempfile.TemporaryDirectory() as folder:
            _map(url, reviews(rows), folder, concurrency=concurrency)
        return httpx.get(f"{server}/counts", trust_env=False).json()

    each = (counts(300, address(server), 4)["requests"] - counts(100, address(server), 4)["requests"]) / 200
    most = counts(640, address(server, reply_ms=300, listing_ms=50), 64)["most_in_flight"]
    return [
        ("HTTP requests for a row", f"{each:g}", "1", verdict(each == 1)),
        ("In flight at `concurrency=64`", str(most), "at least 60", verdict(most >= 60)),
    ]


def _large(url: str, count: int, folder: str) -> tuple[float, float, float]:
    """CPU seconds, seconds and peak megabytes, in a process that has done nothing else."""
    import pandas

    frame, start, used = pandas.DataFrame({"text": reviews(count)}), time.perf_counter(), time.process_time()
    with lw.Session("bench", directory=folder, base_url=url) as session:
        assert session.map(frame, PROMPT, schema=Label, concurrency=16)["stars"].sum() == 4 * count
    return time.process_time() - used, time.perf_counter() - start, peak_megabytes()


def scale(server: str) -> list[Line]:
    def run(count: int, folder: str) -> tuple[float, float, float]:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(_large, address(server), count, folder).result()

    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        small, large, again = run(10_000, first), run(100_000, second), run(100_000, second)
    growth, share, peak = large[0] / small[0], again[0] / large[0], max(large[2], again[2])
    return [
        (
            "CPU for 100,000 rows, against 10,000",
            f"{large[0]:.0f} s against {small[0]:.1f} s ({growth:.1f}×)",
            "at most 12×",
            verdict(growth <= 12),
        ),
        (
            "Peak memory, asking and replaying",
            f"{large[2]:.0f} MB and {again[2]:.0f} MB",
            "under 500 MB",
            verdict(peak < 500),
        ),
        ("CPU to replay them", f"{again[0]:.1f} s ({share:.3f}×)", "under 0.1×", verdict(share < 0.1)),
    ]


def _queried(url: str, rows: int) -> list[Line]:
    import numpy
    import pandas

    random = numpy.random.default_rng(0)
    frame = pandas.DataFrame(
        {
            "id": numpy.arange(rows),
            "day": pandas.Timestamp("2024-01-01") + pandas.to_timedelta(random.integers(365, size=rows), "D"),
            "shop": pandas.Series([f"Shop {n}" for n in range(50)]).array.take(
                random.integers(50, size=rows)
            ),
            "price": random.integers(100, 10_000, rows) / 100,
            "paid": random.random(rows) < 0.5,
        }
    )
    before, times = peak_megabytes(), [time.perf_counter()]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LEMON_CACHE_DIR"] = folder
        with lw.Session("bench", directory=folder, base_url=url) as session:
            replies = []
            for message in (["How many are paid?", frame], ["And again?"]):
                replies.append(session.chat(*message).text)
                times.append(time.perf_counter())
    assert all(f"{rows},{frame['paid'].sum()},{round(frame['price'].mean(), 2)}" in each for each in replies)
    more, size = peak_megabytes() - before, frame.memory_usage(deep=True).sum() / 1e6
    frame.to_csv()
    first, later, text = numpy.diff([*times, time.perf_counter()])
    return [
        (
            f"Attaching {rows:,} rows, up to the first query's result",
            f"{first:.1f} s ({first / text:.2f}× `to_csv`)",
            "under `to_csv`",
            verdict(first < text),
        ),
        ("A later question with one query", f"{later:.1f} s", "", ""),
        ("The kernel's peak memory grows by", f"{more:.0f} MB, for a frame of {size:.0f} MB", "", ""),
    ]


def query(server: str) -> list[Line]:
    """A DataFrame of five columns, in a process that has done nothing else."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_queried, address(server), 5_000_000).result()


def real(url: str, rows: int = 24, rounds: int = 5) -> list[Line]:
    """The two take turns, each time on new rows, since the server caches prompts."""
    sampling = {"temperature": 0, "max_tokens": 4}

    def threads(texts: list[str]) -> None:
        with (
            httpx.Client(base_url=url, trust_env=False, timeout=None) as client,
            ThreadPoolExecutor(4) as pool,
        ):
            for reply in pool.map(
                lambda text: client.post("/v1/chat/completions", json=_body(text, **sampling)), texts
            ):
                reply.raise_for_status()

    def ours(texts: list[str]) -> None:
        with tempfile.TemporaryDirectory() as folder:
            _map(url, texts, folder, **sampling)

    rates: dict[Any, list[float]] = {threads: [], ours: []}
    threads(reviews(4))
    for turn, client in enumerate([threads, ours, ours, threads] * rounds):
        start = time.perf_counter()
        client(reviews(rows, 1000 + turn * rows))
        rates[client].append(rows / (time.perf_counter() - start))
    mine, floor = statistics.median(rates[ours]), statistics.median(rates[threads])
    figure = f"{mine:.2f} against {floor:.2f} ({mine / floor:.2f}×)"
    return [
        (
            "Rows a second on llama-server, against four httpx threads",
            figure,
            "at least 0.95×",
            verdict(mine >= 0.95 * floor),
        )
    ]


def main() -> None:
    parts = {"requests": requests, "cpu": cpu, "scale": scale, "query": query}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=[*parts, "llama"])
    parser.add_argument(
        "--llama", metavar="URL", help="a llama-server that you have started with --parallel 4"
    )
    arguments, lines = parser.parse_args(), []
    print(require("httpx", "pandas", "duckdb", *["chatlas"] * (arguments.only in (None, "cpu"))), end="\n\n")
    with running("benchmarks.tables_server") as server:
        for name, part in parts.items():
            if arguments.only in (None, name):
                progress(name)
                lines += part(server)
    if arguments.llama and arguments.only in (None, "llama"):
        lines += real(arguments.llama)
    print(table(["Work", "Measured", "Target", "Result"], lines))


if __name__ == "__main__":
    main()
