"""What a batch shows in its cell while it runs: one progress bar, and the results so far."""

import time
from collections.abc import Callable
from html import escape
from typing import Any

from lemon_widgets.display.cell import CellOutput, RunningTurn
from lemon_widgets.nbval_plugin import lasting_from
from lemon_widgets.status import Progress, Status

Preview = Callable[[], str]

_QUIET_SECONDS = 0.5
_BYTES_PER_SECOND = 30_000


class BatchOutput(CellOutput):
    """It shows notices as any call does, but no reply. The bar is emptied at the end, and quick work has none."""

    def __init__(
        self, status: Status, preview: Preview | None, running: Callable[[], RunningTurn | None]
    ) -> None:
        super().__init__(status, running=running)
        self._preview = preview
        self._bar: Any = None
        self._has_bar = False
        self._bar_is_due = time.monotonic() + _QUIET_SECONDS

    def _draw(self, *_blocks: str, text: str = "") -> None:
        super()._draw()

    def tick(self) -> None:
        super().tick()
        if not self._in_kernel or time.monotonic() < self._bar_is_due:
            return
        if not (progress := self._status.progress):
            self._clear()
            return
        html = _bar(progress) + (self._preview() if self._preview else "")
        self._show({"text/html": html, "text/plain": str(progress)})
        self._bar_is_due = time.monotonic() + max(0.2, len(html) / _BYTES_PER_SECOND)

    def finish(self) -> None:
        self._clear()
        super().finish()

    def _clear(self) -> None:
        if self._has_bar:
            self._show({"text/html": "", "text/plain": ""})

    def _show(self, bundle: dict[str, str]) -> None:
        from IPython.display import display

        self._has_bar, mark = bool(bundle["text/html"]), lasting_from(len(bundle["text/plain"]))
        if self._bar:
            self._bar.update(bundle, raw=True, metadata=mark)
        else:
            self._bar = display(bundle, raw=True, metadata=mark, display_id=True)


def _bar(progress: Progress) -> str:
    value = f' value="{progress.done}" max="{progress.total}"' if progress.total else ""
    bar = f'<progress{value} aria-label="{escape(progress.label)}" style="width:14em;vertical-align:middle"></progress>'
    return f'<div class="lw-progress tex2jax_ignore mathjax_ignore">{bar} {escape(str(progress))}</div>'
