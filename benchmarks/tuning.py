"""How many labels a real model gets right, untuned and under each option of a tuning, beside DSPy and a plain classifier.

    python -m benchmarks.tuning URL MODEL TABLE.csv --labels 6 --embedder MODEL

The table has the columns `text` and `label`. The last rows of each label are the test, and nothing else sees them.
"""

import argparse
import csv
import random
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, Literal, NamedTuple

import lemon_widgets as lw
from benchmarks.report import progress, require, table

PROMPT = "Label this message: {text}"
Rows = list[dict[str, str]]
# The label of each test row, and how sure that is.
Labelled = list[tuple[Any, float | None]]


class Task(NamedTuple):
    labels: tuple[str, ...]
    known: Rows
    test: Rows


def task_of(path: Path, labels: int, known: int, test: int) -> Task:
    with path.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    draw = random.Random(labels)
    names = draw.sample(sorted({row["label"] for row in rows}), labels)
    groups = [[row for row in rows if row["label"] == name] for name in names]
    last = test // labels
    rest, held = (
        [r for group in groups for r in group[:-last]],
        [r for group in groups for r in group[-last:]],
    )
    return Task(tuple(names), draw.sample(rest, min(known, len(rest))), draw.sample(held, len(held)))


def line(name: str, task: Task, label: Callable[[], Labelled], preparing: float = 0) -> list[str]:
    progress(name)
    start = time.perf_counter()
    found = label()
    seconds = (time.perf_counter() - start) / len(found)
    right = [(given == row["label"], sure) for (given, sure), row in zip(found, task.test, strict=True)]
    sureness = f"{fmean(sure or 0 for _, sure in right):.0%}" if any(sure for _, sure in right) else ""
    cells = [f"{fmean(ok for ok, _ in right):.0%}", sureness, f"{seconds:.3f}"]
    progress(" ".join(cells))
    return [name, *cells, f"{preparing:.0f}" if preparing else ""]


def ours(session: lw.Session, task: Task) -> Iterator[list[str]]:
    schema = Literal[task.labels]  # type: ignore[name-defined]

    def under(preset: lw.Preset) -> Callable[[], Labelled]:
        def label() -> Labelled:
            rows = session.map(task.test, preset=preset, confidence=True, concurrency=1, fresh=True)
            return [(row["reply"], row["reply_confidence"]) for row in rows]

        return label

    start = lw.Preset(name="Start", prompt=PROMPT, reply_schema=schema)
    yield line("The model, untuned", task, under(start))
    began = time.perf_counter()
    tuning = session.tune(task.known, expected="label", preset=start)
    seconds = time.perf_counter() - began
    progress(f"{tuning!r}\n{tuning.requests} requests")
    for option in reversed(
        tuning.options
    ):  # the first finds its examples in the server's cache, as the others do
        is_chosen = option.preset == tuning.preset
        name = f"Tuned, ask_share={option.ask_share:g}{' (chosen)' if is_chosen else ''}"
        yield line(name, task, under(option.preset), seconds * is_chosen)


def with_dspy(url: str, model: str, task: Task) -> Iterator[list[str]]:
    """Its JSON adapter under a schema, since a small model cannot keep to the default one's field markers."""
    import dspy
    from dspy.utils.exceptions import AdapterParseError

    class Constrained(dspy.LM):
        supports_response_schema = True  # else it asks a model that it does not know for any JSON

    server = {"api_base": f"{url}/v1", "api_key": "none", "model_type": "chat"}
    lm = Constrained(f"openai/{model}", **server, temperature=0, max_tokens=60, cache=False)
    dspy.configure(lm=lm, adapter=dspy.JSONAdapter())
    fields = {"text": (str, dspy.InputField()), "label": (Literal[task.labels], dspy.OutputField())}  # type: ignore[name-defined]
    program = dspy.Predict(dspy.Signature(fields, "Label this message."))
    known = [dspy.Example(**row).with_inputs("text") for row in task.known]

    def by(compiled: Any) -> Callable[[], Labelled]:
        def one(text: str) -> Any:
            try:
                return compiled(text=text).label
            except (AdapterParseError, ValueError):  # a reply that it cannot parse is wrong
                return None

        return lambda: [(one(row["text"]), None) for row in task.test]

    yield line("DSPy, LabeledFewShot(16)", task, by(dspy.LabeledFewShot(16).compile(program, trainset=known)))
    began = time.perf_counter()
    optimiser = dspy.BootstrapFewShot(
        lambda gold, given, trace=None: gold.label == given.label, max_errors=1000
    )
    compiled = optimiser.compile(program, trainset=known)
    yield line("DSPy, BootstrapFewShot", task, by(compiled), time.perf_counter() - began)


def with_embeddings(session: lw.Session, model: str, task: Task) -> list[str]:
    from sklearn.linear_model import LogisticRegression

    began = time.perf_counter()
    vectors = session.embed([row["text"] for row in task.known], model)
    classifier = LogisticRegression(C=10, max_iter=1000).fit(vectors, [row["label"] for row in task.known])

    def label() -> Labelled:
        found = classifier.predict_proba(session.embed([row["text"] for row in task.test], model))
        return [(classifier.classes_[shares.argmax()], shares.max()) for shares in found]

    return line("Embeddings and logistic regression", task, label, time.perf_counter() - began)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("table", type=Path)
    parser.add_argument("--labels", type=int, default=6, help="how many of the table's labels to use")
    parser.add_argument("--known", type=int, default=200, help="rows with a label")
    parser.add_argument("--test", type=int, default=60, help="rows to test on")
    parser.add_argument("--dspy", action="store_true", help="also run DSPy")
    parser.add_argument("--embedder", help="an embedding model of this server, for both classifiers")
    options = parser.parse_args()
    print(require(*["dspy"] * options.dspy, "scikit-learn", "httpx"))
    task = task_of(options.table, options.labels, options.known, options.test)
    with (
        tempfile.TemporaryDirectory() as folder,
        lw.Session(
            "bench",
            directory=folder,
            base_url=options.url,
            model=options.model,
            embedding_model=options.embedder,
        ) as session,
    ):
        session.ask("Hello", max_tokens=1)  # so that no way pays for the load
        lines = list(ours(session, task))
        lines += with_dspy(options.url, options.model, task) if options.dspy else []
        lines += [with_embeddings(session, options.embedder, task)] if options.embedder else []
    print(
        f"{len(task.known)} known rows and {len(task.test)} to test, with the labels {', '.join(task.labels)}."
    )
    print(table(["Way", "Right", "Mean confidence", "Seconds a row", "Seconds to prepare"], lines))


if __name__ == "__main__":
    main()
