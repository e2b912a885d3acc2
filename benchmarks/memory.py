"""The memory estimate against what Ollama then reports: `python -m benchmarks.memory URL MODEL...`."""

import argparse
import logging

import lemon_widgets as lw
from benchmarks.report import table

_WINDOWS = (512, 2048, 8192)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url")
    parser.add_argument("models", nargs="+")
    options = parser.parse_args()
    logging.getLogger("lemon_widgets").setLevel(logging.ERROR)
    rows = []
    for model in options.models:
        with lw.Session(base_url=options.url, model=model, save=False) as session:
            session.load_model()
            rows.append([model, *(_measure(session, window) for window in _WINDOWS)])
    print(table(["Estimated and reported MB", *(f"{window:,}" for window in _WINDOWS)], rows))


def _measure(session: lw.Session, window: int) -> str:
    preset = lw.Preset(name="Window", recipe_options={"ctx_size": window})
    session.unload_model()
    estimated = session.diff(preset).memory.next
    session.load_model(preset=preset)
    reported = session.diff(preset.replace(recipe_options={"ctx_size": window // 2})).memory.running
    return f"{estimated / 1e6:,.0f} and {reported / 1e6:,.0f}" if estimated and reported else "unknown"


if __name__ == "__main__":
    main()
