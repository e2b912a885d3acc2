"""What the classifier adds to a table's embeddings: `python -m benchmarks.classifier [URL MODEL] --rows N`.

With no server, a stand-in gives vectors of MiniLM's size at once.
"""

import argparse
import contextlib
import random
import tempfile
import time
from typing import Literal

import httpx

import lemon_widgets as lw
from benchmarks.loopback import MODEL, Handler, Json, serving
from benchmarks.report import peak_megabytes, require, table

_LABELS = ("billing", "shipping", "account", "product")
_EXAMPLES, _BATCH = 200, 64
_draw = random.Random(0)
_VECTORS = [[round(_draw.gauss(0, 0.05), 6) for _ in range(384)] for _ in range(50)]


class _Embeddings(Handler):
    def window(self) -> int:
        return 512

    def chat(self, request: Json) -> None:
        self.answer(
            {"data": [{"embedding": _VECTORS[len(text) % len(_VECTORS)]} for text in request["input"]]}
        )


def _rows(count: int) -> list[dict[str, str]]:
    words = __doc__.split()
    return [
        {"text": f"{' '.join(_draw.choices(words, k=12))} {number}", "label": _draw.choice(_LABELS)}
        for number in range(count)
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", nargs="?")
    parser.add_argument("model", nargs="?", default=MODEL)
    parser.add_argument("--rows", type=int, default=100_000)
    options = parser.parse_args()
    print(require("scikit-learn", "httpx"))
    task = lw.Preset(
        prompt="{text}", reply_schema=Literal[_LABELS], ask_share=0, embedding_model=options.model
    )
    task, rows = task.with_examples(_rows(_EXAMPLES), "label"), _rows(options.rows)
    with (
        contextlib.nullcontext(options.url) if options.url else serving(_Embeddings) as url,
        tempfile.TemporaryDirectory() as folder,
        lw.Session("bench", directory=folder, base_url=url) as session,
        httpx.Client(base_url=url, timeout=None) as client,
    ):
        session.map(["A first row, which fits the classifier."], task)
        began = time.perf_counter()
        for start in range(0, len(rows), _BATCH):
            body = {"model": options.model, "input": [row["text"] for row in rows[start : start + _BATCH]]}
            client.post("/v1/embeddings", json=body).raise_for_status().json()
        embedded = time.perf_counter()
        assert all(row["reply"] for row in session.map(rows, task, confidence=True))
        bare, whole, size = embedded - began, time.perf_counter() - embedded, session.path.stat().st_size
    peak = peak_megabytes()
    figures = [
        f"{bare:.1f} s",
        f"{whole:.1f} s",
        f"{whole / bare:.2f}×",
        f"{peak:.0f} MB",
        f"{size / 1e6:.1f} MB",
    ]
    print(table(["Rows", "Embeddings alone", "map", "Ratio", "Peak memory", "File"], [[len(rows), *figures]]))


if __name__ == "__main__":
    main()
