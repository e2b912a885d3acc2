"""The cells that have run in this kernel, as attachments for `--error` and `--cells`."""

import contextlib
import inspect
import linecache
import sys
from collections import deque
from typing import Any, NamedTuple

from lemon_widgets.attachments.code import traceback_text, without_addresses
from lemon_widgets.attachments.content import text_attachment
from lemon_widgets.attachments.values import MAX_ATTACHMENTS, attachments_of, is_rich
from lemon_widgets.display.reply import Reply
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment

MAX_CELLS = MAX_ATTACHMENTS // 2
FAILURE = ("failed cell", "traceback")  # the names of its attachments


class _Cell(NamedTuple):
    source: str
    # Its number in IPython's history, which holds its results for as long as the user lets it.
    number: int | None
    traceback: str = ""


class Cells:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        # The last entry of the history is the cell that is loading the extension.
        earlier = [_Cell(source, n) for n, source in enumerate(shell.history_manager.input_hist_raw[:-1])]
        self._cells = deque(filter(_is_work, earlier), maxlen=MAX_CELLS)
        self._failed = _failed_earlier()
        # Whether only `%%lemon` cells have run since the last failure.
        self.has_just_failed = False
        shell.events.register("post_run_cell", self._note)

    def _note(self, result: Any) -> None:
        if result is None or result.info.silent:
            return
        error = result.error_before_exec or result.error_in_exec
        number = result.execution_count if result.info.store_history else None
        if _is_work(cell := _Cell(result.info.raw_cell, number, traceback_text(error) if error else "")):
            self._cells.append(cell)
            self._failed = cell if error else self._failed
        if cell.source.strip() and not cell.source.lstrip().startswith("%%lemon"):
            self.has_just_failed = bool(error)

    def failure(self) -> list[Attachment]:
        """The last cell that failed and its traceback, or nothing if none has failed."""
        texts = (
            zip(FAILURE, [self._failed.source.strip(), self._failed.traceback], strict=True)
            if self._failed
            else ()
        )
        return [text_attachment(name, text, "code") for name, text in texts if text]

    def last(self, count: int) -> list[Attachment]:
        """They are numbered from 1, and not by the kernel's count, which would differ in the next run."""
        if not 1 <= count <= MAX_CELLS:
            raise LemonError(f"--cells takes a number from 1 to {MAX_CELLS}, not {count}.")
        if not self._cells:
            raise LemonError("--cells attaches the cells that ran last, and none has run in this kernel.")
        cells = enumerate(list(self._cells)[-count:], 1)
        return [part for place, cell in cells for part in self._attachments(f"cell {place}", cell)]

    def _attachments(self, name: str, cell: _Cell) -> list[Attachment]:
        history = self._shell.history_manager
        result = history.output_hist.get(cell.number)
        outputs = getattr(history, "outputs", {}).get(cell.number, ())  # IPython 9 keeps what was printed
        shown: list[Attachment] = []
        if is_rich(result):
            with contextlib.suppress(LemonError):  # a built-in type has no source, and its `repr` says enough
                shown = attachments_of(result, f"result of {name}")
        # A reply's `repr` says whether it was replayed, which would make the next run another request.
        words = result.text if isinstance(result, Reply) else result
        sections = {
            "printed": "".join(piece for output in outputs for piece in output.bundle.get("stream", ())),
            "result": "" if result is None or shown else without_addresses(repr(words)),
            "error": cell.traceback,
        }
        text = "\n".join([cell.source.strip(), *(f"[{k}]\n{v.rstrip()}" for k, v in sections.items() if v)])
        return [text_attachment(name, text, "code"), *shown]


def _is_work(cell: _Cell) -> bool:
    """A message is in the conversation already, and its own failure is not the one that the user asks about."""
    source = cell.source.strip()
    return bool(source) and not source.startswith("%%lemon") and source != "%load_ext lemon_widgets"


def _failed_earlier() -> _Cell | None:
    """The failure that IPython last showed before the extension was loaded."""
    if (error := getattr(sys, "last_value", None)) is None:
        return None
    frames = inspect.getinnerframes(error.__traceback__, 0) if error.__traceback__ else []
    files = [frame.filename for frame in frames if frame.function == "<module>"]
    source = "".join(linecache.getlines(files[0] if files else getattr(error, "filename", None) or ""))
    return _Cell(source, None, traceback_text(error))
