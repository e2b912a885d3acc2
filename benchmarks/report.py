"""What the benchmarks print, and their check for the packages that they need."""

import importlib.metadata
import os
import platform
import resource
import sys
from collections.abc import Iterable, Sequence


def require(*packages: str) -> str:
    """A line on the machine and the packages' versions. Exits if a package is missing."""
    versions, missing = [], []
    for package in packages:
        try:
            versions.append(f"{package} {importlib.metadata.version(package)}")
        except importlib.metadata.PackageNotFoundError:
            missing.append(package)
    if missing:
        sys.exit(f'This benchmark needs {", ".join(missing)}. Install with: pip install ".[bench]"')
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    return f"{machine}, Python {platform.python_version()}; {', '.join(versions)}."


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


def verdict(met: bool) -> str:
    return "met" if met else "**missed**"


def progress(text: str) -> None:
    print(f"{text}…", file=sys.stderr, flush=True)


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
