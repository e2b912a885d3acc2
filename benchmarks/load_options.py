"""What `tune_speed` gains on a real server: `python -m benchmarks.load_options URL MODEL`.

Its result is checked apart from its own timings, on whole replies to prompts that it has not seen.
"""

import argparse
import logging
import statistics
import tempfile
import time

import lemon_widgets as lw
from benchmarks.conversations import talks
from benchmarks.report import progress, require, table
from lemon_widgets.evaluation.result import report_of

_PAIRS = 3
_TOPICS = ["a lemon tree", "a lighthouse", "a night train", "an old bakery"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("model")
    parser.add_argument("--seconds", type=float, default=300)
    options = parser.parse_args()
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    print(require("httpx"))
    text = "\n".join(message["content"] for message in talks("tuning")[0][0])
    workloads = {
        "Short prompt, long reply": ([f"Write a long story about {topic}." for topic in _TOPICS], 400),
        "Long prompt, short reply": ([f"{text[n * 3000 :][:3000]}\n\nName the topic." for n in range(4)], 8),
    }
    rows = []
    for name, (prompts, most) in workloads.items():
        progress(name)
        sampling = {"temperature": 0, "max_tokens": most, "extra": {"ignore_eos": True}}  # equal lengths
        start = lw.Preset(name="Start", sampling=sampling, recipe_options={"ctx_size": 4096})
        with (
            tempfile.TemporaryDirectory() as folder,
            lw.Session("speed", directory=folder, base_url=options.url, model=options.model) as session,
        ):
            began = time.monotonic()
            tuning = session.tune_speed(prompts[0], preset=start, seconds=options.seconds)
            took = time.monotonic() - began
            heads, *lines = (line["cells"] for line in report_of(tuning).figures["timings"])
            print(tuning, table(heads, lines), sep="\n", flush=True)
            gain = (
                "the start was kept"
                if tuning.preset is start
                else _gain(session, start, tuning.preset, prompts[1:])
            )
        rows.append([name, f"{took:.0f} s", next(t.options for t in tuning.trials if t.chosen), gain])
    print(table(["Work", "Took", "Options", "Times as fast on whole replies"], rows))


def _gain(session: lw.Session, start: lw.Preset, tuned: lw.Preset, prompts: list[str]) -> str:
    ratios = []
    for number, prompt in enumerate(prompts[:_PAIRS]):
        waits, lengths = {}, []
        for preset in [start, tuned][:: 1 if number % 2 else -1]:
            session.load_model(preset=preset)
            began = time.monotonic()
            lengths.append(session.ask(prompt).usage.completion_tokens)
            waits[preset] = time.monotonic() - began
        ratios.append(waits[start] / waits[tuned])
        progress(f"{ratios[-1]:.2f}, with replies of {lengths} tokens")
    return f"{statistics.geometric_mean(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"


if __name__ == "__main__":
    main()
