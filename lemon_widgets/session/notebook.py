"""Which notebook this is, and which of its cells is running."""

import functools
import inspect
import itertools
import json
import linecache
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lemon_widgets.errors import LemonError
from lemon_widgets.history.reading import header_cell
from lemon_widgets.history.records import SUFFIX
from lemon_widgets.messages import fingerprint

DEFAULT_NAME = "session"


@dataclass(frozen=True)
class Site:
    """Where a call was made: one run of a cell, or a line of a script."""

    source: str
    cell: str | None = None
    run: str | None = None
    line: str | None = None


def shell() -> Any:
    """The IPython shell of a running kernel, or None."""
    found = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return found if hasattr(found, "kernel") else None


def _request() -> dict[str, Any]:
    return dict(found.kernel.get_parent()) if (found := shell()) else {}


def current_run() -> str | None:
    return _request().get("header", {}).get("msg_id")  # type: ignore[no-any-return]


def current_site() -> Site | None:
    """None in a widget's callback: a click is not part of the notebook's code."""
    if not (request := _request()):
        return _script_site()
    if request["header"]["msg_type"] != "execute_request":
        return None
    code = request["content"]["code"]
    cell = request["metadata"].get("cellId")
    if not cell and (notebook := notebook_path()):
        # nbconvert and nbval send no id, but the saved notebook has it.
        same = [key for key, source in _cells(notebook) if source == code.strip()]
        cell = same[0] if len(same) == 1 else None
    return Site(fingerprint(code)[:8], cell, request["header"]["msg_id"])


def _script_site() -> Site:
    frame = inspect.currentframe()
    while frame and frame.f_back and frame.f_globals.get("__name__", "").startswith("lemon_widgets."):
        frame = frame.f_back
    file, number = (frame.f_code.co_filename, frame.f_lineno) if frame else ("", 0)
    script = _script_digest(file)
    return Site(script or "", line=f"{Path(file).name}:{number}" if script else None)


@functools.cache
def _script_digest(file: str) -> str | None:
    lines = linecache.getlines(file)
    return fingerprint(lines)[:8] if lines else None


def _cells(notebook: Path) -> list[tuple[str | None, str]]:
    try:
        return _read_cells(notebook, notebook.stat().st_mtime_ns)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return []


@functools.lru_cache(maxsize=4)
def _read_cells(notebook: Path, _modified: int) -> list[tuple[str | None, str]]:
    cells = json.loads(notebook.read_bytes())["cells"]
    return [(cell.get("id"), "".join(cell["source"]).strip()) for cell in cells]


def notebook_path() -> Path | None:
    found, request = shell(), _request()
    named = [found and found.user_ns.get("__vsc_ipynb_file__"), os.environ.get("JPY_SESSION_NAME")]
    unattended = bool(request) and not request["metadata"].get("cellId")
    if unattended:
        # nbval starts the kernel in the notebook's folder, and passes on its own parent's name.
        named.insert(1, Path(os.environ.get("PYTEST_CURRENT_TEST", "").partition("::")[0]).name)
    for path in (Path(name) for name in named if name):
        if path.suffix == ".ipynb" and path.is_file():
            return path
    if not unattended:
        return None
    code = request["content"].get("code", "").strip()
    holding = [
        path for path in Path.cwd().glob("*.ipynb") if any(code == source for _, source in _cells(path))
    ]
    return holding[0] if len(holding) == 1 else None


def session_path(name: str | None, directory: Path, cell: str | None) -> tuple[Path, str | None]:
    """The session's file, and a notice if the user might expect another one."""
    if name is not None:
        if not isinstance(name, str) or not name.strip(". ") or set(name) & set("/\\\0"):
            raise LemonError(f"{name!r} cannot name a session file. Give the folder as directory=.")
        return directory / f"{name.removesuffix(SUFFIX)}{SUFFIX}", None
    stem = notebook.stem if (notebook := notebook_path()) else DEFAULT_NAME
    path = directory / f"{stem}{SUFFIX}"
    if stem.startswith("Untitled") and path.exists():
        # Every new notebook gets this name, so the file is this notebook's only if one of its cells began it.
        own = {cell, *(key for key, _ in _cells(notebook or path))} - {None}
        others = (directory / f"{stem}-{number}{SUFFIX}" for number in itertools.count(2))
        free = next(p for p in itertools.chain([path], others) if not p.exists() or header_cell(p) in own)
        notice = f"{path.name} belongs to an earlier notebook; session.load({path.name!r}) takes it over."
        return free, None if free.exists() else notice
    if cell and not path.exists():
        for older in directory.glob(f"*{SUFFIX}"):
            if header_cell(older) == cell:
                return (
                    path,
                    f"Renamed this notebook? session.load({older.name!r}) brings its conversation along.",
                )
    return path, None
