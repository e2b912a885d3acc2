"""How long the view of a large comparison takes to open, and how much it sends.

python -m benchmarks.results
"""

import json
import random
import tempfile
import time
from collections.abc import Iterator
from typing import Literal

import lemon_widgets as lw
from benchmarks.report import require, table, verdict
from benchmarks.speed_server import address, running
from lemon_widgets.evaluation.analysis import Analysis
from lemon_widgets.evaluation.cases import Variant, cases_of
from lemon_widgets.schemas.structure import structure_of
from lemon_widgets.widgets.results import Results
from lemon_widgets.widgets.view import ResultsView

LABELS = tuple(f"label {number}" for number in range(10))
PRESETS = lw.Preset(name="Base").sweep(seed=range(4))


def comparison_of(runs: int) -> lw.Comparison:
    """As `compare` returns it, with made-up replies."""
    draw = random.Random(0)
    data = [
        {"text": f"Message {number}, " + "with some words " * 8, "label": draw.choice(LABELS)}
        for number in range(runs // len(PRESETS))
    ]
    structure = structure_of(Literal[LABELS])
    cases = cases_of(data, [Variant.of(preset, "Label: {text}", structure) for preset in PRESETS], "label")

    def rows() -> Iterator[lw.Row]:
        for case in cases.cases:
            for preset, expectation in zip(PRESETS, cases.expectations, strict=True):
                label = case.expected if draw.random() < 0.7 else draw.choice(LABELS)
                said = {"text": json.dumps(label), "parsed": label, "finish_reason": "stop"}
                measures = {"seconds": draw.random(), "confidence": draw.random()}
                place = {"prompt": case.prompt(0), "case": case.number, "expected": case.expected}
                yield lw.Row(
                    model="model", preset=preset, **said, **measures, **place, _expectation=expectation
                )

    scoring = cases.scoring(None)
    return lw.Comparison(Analysis(scoring.scored(list(rows())), scoring.names, scoring), cases.table)


def opened(session: lw.Session, runs: int) -> tuple[float, int]:
    """The seconds from the result to its widget and its summary, and the bytes of both with the widget's code."""
    comparison, start = comparison_of(runs), time.perf_counter()
    summary, panel = comparison._repr_html_() + repr(comparison), Results(session, comparison)
    view: ResultsView = panel.children[0]
    sent = len((summary + json.dumps(view.get_state(), ensure_ascii=False)).encode())
    seconds = time.perf_counter() - start
    panel.close()
    return seconds, sent


def main() -> None:
    print(require("anywidget"))
    lines = []
    with (
        tempfile.TemporaryDirectory() as folder,
        running() as server,
        lw.Session("bench", directory=folder, base_url=address(server)) as session,
    ):
        for runs in (1000, 100_000):
            seconds, sent = min(opened(session, runs) for _ in range(3))
            met = verdict(seconds < 1 and sent < 300_000)
            lines.append([f"{runs:,}", f"{seconds:.2f} s", f"{sent / 1000:,.0f} kB", met])
    print(table(["Runs", "Opening", "Sent", "Under 1 s and 300 kB"], lines))


if __name__ == "__main__":
    main()
