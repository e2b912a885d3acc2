"""The `%%lemon` cell magic."""

import argparse
import re
import shlex
from typing import Any, NoReturn

from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.session.facade import Session

_USAGE = "%%lemon [--preset NAME] [--session VARIABLE] [--out VARIABLE] [--fresh]"
_PLACEHOLDER = re.compile(r"(\\?)\{\{\s*([^\W\d]\w*)\s*\}\}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LemonError(f"{message}. Usage: {_USAGE}")


def register(shell: Any) -> None:
    own: list[Session] = []

    def lemon(line: str, cell: str) -> None:
        """Send the cell as a message: %%lemon [--preset NAME] [--session VARIABLE] [--out VARIABLE] [--fresh]

        {{name}} stands for the value of a notebook variable, and \\{{name}} for itself.
        """
        options = _options(line)
        text = _PLACEHOLDER.sub(lambda found: _value(found, shell.user_ns), cell.strip())
        if (unread := re.search(r"(?<!\\)\{\{\s*(\w+)[.\[(][^{}]*\}\}", cell)) and unread[1] in shell.user_ns:
            raise LemonError(f"{unread[0]} is not a plain name. Put its value in a variable first.")
        session = _session(options.session, shell.user_ns, own)
        reply = session.chat(text, fresh=options.fresh, preset=options.preset)
        if options.out:
            shell.user_ns[options.out] = reply

    shell.register_magic_function(lemon, "cell")


def _options(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    for name in ("preset", "session", "out"):
        parser.add_argument(f"-{name[0]}", f"--{name}")
    parser.add_argument("-f", "--fresh", action="store_true")
    try:
        return parser.parse_args(shlex.split(line))
    except ValueError as error:
        parser.error(str(error))


def _value(found: re.Match[str], variables: dict[str, Any]) -> str:
    if found[1]:
        return found[0][1:]
    if found[2] not in variables:
        near = suggest(found[2], (name for name in variables if not name.startswith("_")))
        raise LemonError(f"The notebook has no variable {found[2]!r}. {near}")
    return str(variables[found[2]])


def _session(name: str | None, variables: dict[str, Any], own: list[Session]) -> Session:
    """The named session, else the notebook's only one, else one that the magic keeps."""
    sessions = {k: v for k, v in variables.items() if isinstance(v, Session) and not k.startswith("_")}
    if chosen := sessions.get(name or "session"):
        return chosen
    if name or len(set(sessions.values())) > 1:
        raise LemonError(
            f"Name a variable that holds a Session with --session. {suggest(name or '', sessions)}"
        )
    if not (sessions or own):
        own.append(Session())
    return next(iter(sessions.values()), None) or own[0]
