"""One client's CPU seconds from a new interpreter to its first reply. Nothing else is imported first."""

import json
import sys
import time
from pathlib import Path

from benchmarks.peers import CLIENTS


def measure(name: str, url: str, folder: str) -> dict[str, float]:
    start = time.process_time()
    CLIENTS[name](url, Path(folder)).say("Hello")
    return {"reply": time.process_time() - start}


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
