"""The name of a session's file: the one that was given, or else the notebook's or the script's."""

import itertools
import sys
from pathlib import Path

from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import mended
from lemon_widgets.replay.site import Site, named_notebook, shell
from lemon_widgets.storage.logfile import header_cell
from lemon_widgets.storage.migrations.format4 import is_file_of
from lemon_widgets.storage.records import SUFFIX

DEFAULT_NAME = "session"


def session_path(name: str | None, directory: Path, site: Site | None) -> tuple[Path, str | None]:
    """The session's file, and a notice if the user might expect another one."""
    if name is not None:
        if (
            not isinstance(name, str)
            or not name.strip(". ")
            or set(name) & set("/\\\0")
            or mended(name) != name
        ):
            raise LemonError(f"{name!r} cannot name a session file. Give the folder as directory=.")
        return directory / f"{name.removesuffix(SUFFIX)}{SUFFIX}", None
    stem = _notebook_name(directory, site)
    path = directory / f"{stem}{SUFFIX}"
    if site and stem.startswith("Untitled") and path.exists():
        # Every new notebook gets this name, so the file is this notebook's only if one of its cells began it.
        own = {site.cell, *(site.notebook.index if site.notebook else ())} - {None}
        others = (directory / f"{stem}-{number}{SUFFIX}" for number in itertools.count(2))
        free = next(p for p in itertools.chain([path], others) if not p.exists() or header_cell(p) in own)
        notice = f"{path.name} belongs to an earlier notebook; session.load({path.name!r}) takes it over."
        return free, None if free.exists() else notice
    if site and site.by_hand and not path.exists():
        for older in directory.glob(f"*{SUFFIX}"):
            if header_cell(older) == site.cell:
                return path, (
                    f"Renamed this notebook? Rename {older.name} to {path.name} too, and run this cell again. "
                    f"If it is a copy, session.load({older.name!r}) brings the conversation along."
                )
    return path, None


def _notebook_name(directory: Path, site: Site | None) -> str:
    named = named_notebook()
    # A notebook that was renamed under its kernel keeps the file that it has until the next restart.
    if (
        site
        and site.by_hand
        and named
        and (not site.notebook or (directory / f"{named.stem}{SUFFIX}").exists())
    ):
        return named.stem
    if site and site.notebook:
        return site.notebook.name
    return named.stem if named and named.is_file() else _script_name(directory)


def _script_name(directory: Path) -> str:
    """The script's name. A console and an installed program, such as a test runner, get the default name."""
    file = None if shell() else getattr(sys.modules.get("__main__"), "__file__", None)
    if not file or (script := Path(file)).suffix != ".py" or "site-packages" in script.parts:
        return DEFAULT_NAME
    name = script.absolute().parent.name if script.stem == "__main__" else script.stem
    is_stored = not (directory / f"{name}{SUFFIX}").exists() and is_file_of(
        script.name, directory / f"{DEFAULT_NAME}{SUFFIX}"
    )
    return DEFAULT_NAME if is_stored else name
