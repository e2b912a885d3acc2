"""Finds out where a call is made: in which cell, on which line of a script, or by a click."""

import functools
import inspect
import linecache
import os
import sys
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.replay.notebook import Notebook, NotebookCell, notebooks_in, read_notebook

# Set while a widget acts for the user, on a thread of its own.
clicking: ContextVar[bool] = ContextVar("clicking", default=False)

_VS_CODE = "vscode-notebook-cell:"


class Site(NamedTuple):
    """Where a call is made: one execution of a cell, or one line of a script.

    `source` is a digest of the cell or the script, and `execution` the id of the kernel's request.
    """

    source: str
    cell: str | None = None
    execution: str | None = None
    notebook: Notebook | None = None
    # A person runs the cells, in any order. nbconvert, nbval and papermill run each one once.
    by_hand: bool = False
    line: str | None = None
    # When the front end sent the cell, by its own clock.
    sent_at: float | None = None


def shell() -> Any:
    """The IPython shell of a running kernel, or None."""
    found = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return found if hasattr(found, "kernel") else None


def _request() -> dict[str, Any]:
    return dict(found.kernel.get_parent()) if (found := shell()) else {}


def current_execution() -> str | None:
    return _request().get("header", {}).get("msg_id")  # type: ignore[no-any-return]


def current_site() -> Site | None:
    """Where the running call is made. None for a click, which is not part of the notebook's code."""
    if clicking.get():
        return None
    if not (request := _request()):
        return _script_site()
    if request["header"]["msg_type"] != "execute_request":
        return None
    sent, execution = request["metadata"].get("cellId"), request["header"]["msg_id"]
    cell = NotebookCell.of(request["content"]["code"])
    notebook = _KERNEL.notebook(sent, cell)
    lasting = _KERNEL.lasting_id(sent, execution, cell, notebook)
    sent_at = date.timestamp() if isinstance(date := request["header"].get("date"), datetime) else None
    return Site(cell.source, lasting, execution, notebook, bool(sent), sent_at=sent_at)


def named_notebook() -> Path | None:
    """The notebook that the kernel was started for. It may have been renamed since."""
    found = shell()
    names = [found and found.user_ns.get("__vsc_ipynb_file__"), os.environ.get("JPY_SESSION_NAME")]
    return next((Path(name) for name in names if name and name.endswith(".ipynb")), None)


def tested_notebook() -> Path | None:
    """The notebook that nbval is testing. Its kernel starts in that folder, and inherits the test's name."""
    path = Path(Path(os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]).name)
    return path if path.suffix == ".ipynb" else None


class _Kernel:
    """What has been found out about this kernel's notebook and its cells."""

    def __init__(self) -> None:
        self._found: Path | None = None
        self._lasting_ids: dict[str, str] = {}

    def notebook(self, sent: str | None, cell: NotebookCell) -> Notebook | None:
        named = named_notebook()
        tested = None if sent else tested_notebook()
        for path in (tested, named, self._found):
            if path and path.suffix == ".ipynb" and (notebook := read_notebook(path)):
                return notebook
        if sent:  # the notebook was renamed, if it had a name
            holding = [found for found in notebooks_in(named.parent) if sent in found.index] if named else []
        else:
            holding = [found for found in notebooks_in(Path.cwd()) if found.with_source(cell.source)]
            holding = [found for found in holding if not found.is_papermill_output]
        if len(holding) != 1:
            return None
        self._found = holding[0].path
        return holding[0]

    def lasting_id(
        self, sent: str | None, execution: str, cell: NotebookCell, notebook: Notebook | None
    ) -> str:
        """The cell's id in the saved notebook. VS Code sends ids that change, and nbconvert sends none."""
        if (
            sent
            and not sent.startswith(_VS_CODE)
            and not (notebook and notebook.cells and not notebook.has_ids)
        ):
            return sent
        if (key := sent or execution) not in self._lasting_ids:
            taken = set(self._lasting_ids.values())
            saved = [found.id for found in notebook.with_source(cell.source)] if notebook else []
            unsaved = cell.id + "'" * sum(known.startswith(cell.id) for known in taken)
            self._lasting_ids[key] = next((found for found in saved if found not in taken), unsaved)
        return self._lasting_ids[key]


_KERNEL = _Kernel()


def calling_line() -> tuple[str, int]:
    """The file and the line of the user's code that has called the library."""
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("lemon_widgets."):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)


def _script_site() -> Site:
    file, number = calling_line()
    script = _script_digest(file)
    return Site(script or "", line=f"{Path(file).name}:{number}" if script else None)


@functools.cache
def _script_digest(file: str) -> str | None:
    lines = linecache.getlines(file)
    return fingerprint(lines)[:8] if lines else None
