"""The parts of `add_model` that the backends share: Hugging Face names, and reading a file with progress."""

import re
from collections.abc import AsyncIterator
from pathlib import Path

from lemon_widgets.errors import LemonError
from lemon_widgets.loop import in_thread
from lemon_widgets.status import Progress, Report

_PIECE = 8 * 2**20
_ON_HUB = re.compile(r"(?:(?:https://)?(?:hf|huggingface)\.co/)?(\w[\w.-]*/[\w.-]+)(:[\w.-]+)?/?")


def checkpoint_in(source: object) -> str | None:
    """The Hugging Face name, if `source` is one and not the path of a file."""
    found = _ON_HUB.fullmatch(source.strip()) if isinstance(source, str) else None
    if not found or found[1].lower().endswith(".gguf") or Path(found[0]).exists():
        return None
    return found[1] + (found[2] or "")


def name_is_taken(name: str) -> LemonError:
    return LemonError(f"The server already has another model named {name}. Give this one another name.")


async def pieces_of(path: Path, label: str, report: Report) -> AsyncIterator[bytes]:
    with path.open("rb") as file:
        while data := await in_thread(lambda: file.read(_PIECE)):
            yield data
            report(Progress(f"{label} {path.name}", file.tell(), path.stat().st_size))
