"""Getting the `ollama` program from conda-forge into the user's cache."""

import contextlib
import os
import shutil
import tempfile
from pathlib import Path

from lemon_widgets.errors import LemonError, Unreachable, missing_extra
from lemon_widgets.files import cache_folder
from lemon_widgets.loop import soon
from lemon_widgets.status import Progress, Report

_SPEC = "ollama >=0.24"


def installed_program() -> str | None:
    folders = [cache_folder() / "engine" / folder for folder in ("bin", "Library/bin", "Scripts")]
    return shutil.which("ollama", path=os.pathsep.join(map(str, folders)))


class _Downloads:
    """Adds up rattler's reports on each package, which come from its own threads."""

    def __init__(self, total: int, report: Report) -> None:
        self._total, self._report = total, report
        self._done: dict[int, int] = {}
        self.on_download_progress(0, 0, None)

    def on_populate_cache_start(self, operation: int, _package: str) -> int:
        return operation

    def on_download_start(self, entry: int) -> int:
        return entry

    def on_download_progress(self, download: int, progress: int, _total: int | None) -> None:
        self._done[download] = progress
        done = sum(self._done.values())
        soon(lambda: self._report(Progress("Downloading the engine (Ollama)", done, self._total)))


async def install_program(report: Report) -> str:
    try:
        import rattler
    except ImportError:
        missing = missing_extra("local", "No model server was found, and the embedded engine")
        raise Unreachable(str(missing)) from None
    try:
        cache_folder().mkdir(parents=True, exist_ok=True)
        records = await rattler.solve(
            ["conda-forge"], [_SPEC], virtual_packages=rattler.VirtualPackage.detect()
        )
        target = cache_folder() / "engine"
        # It is moved into place when whole, so Stop or a second kernel never leaves half an engine.
        with tempfile.TemporaryDirectory(dir=cache_folder(), ignore_cleanup_errors=True) as scratch:
            draft = Path(scratch) / "engine"
            await rattler.install(
                records,
                draft,
                alternative_target_prefix=target,
                show_progress=False,
                reporter=_Downloads(sum(record.size or 0 for record in records), report),  # type: ignore[arg-type]
            )
            with contextlib.suppress(OSError):  # the other kernel was first
                draft.rename(target)
    except Exception as error:  # rattler's errors share no base class
        raise LemonError(
            f"The embedded engine could not be installed from conda-forge: {error}. "
            "Check the network, or install Ollama yourself."
        ) from None
    if program := installed_program():
        return program
    raise LemonError(f"The engine in {target} is damaged. Delete that folder and try again.")
