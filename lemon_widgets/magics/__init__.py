"""The `%%lemon` cell magic."""

import argparse
import ast
import re
import shlex
from typing import Any, NoReturn

from lemon_widgets.attachments.mentions import names_in, unknown_notice, variables_of
from lemon_widgets.attachments.values import attachments_of, is_rich, message_with
from lemon_widgets.chat.reading import recorded_message
from lemon_widgets.conversion import text_of
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.magics.cells import FAILURE, Cells
from lemon_widgets.messages import Attachment, Message
from lemon_widgets.replay.site import current_site
from lemon_widgets.session.facade import Session, state_of

_USAGE = (
    "%%lemon [--preset NAME] [--session VARIABLE] [--out VARIABLE] [--fresh] [--error] [--cells N] [--code]"
)
_PLACEHOLDER = re.compile(r"(\\?)\{\{\s*([^\W\d]\w*)\s*\}\}")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LemonError(f"{message}. Usage: {_USAGE}")


def register(shell: Any) -> None:
    own: list[Session] = []
    cells = Cells(shell)
    seen: set[str | None] = set()  # the ids of the cells that have run the magic

    def lemon(line: str, cell: str) -> None:
        """Send the cell as a message: %%lemon [--preset NAME] [--session VARIABLE] [--out VARIABLE] [--fresh]

        {{name}} stands for the value of a notebook variable, and \\{{name}} for itself. A table, figure or file is attached.
        @name attaches any variable. --error attaches the cell that has failed, and --cells N the last N that ran.
        --code puts the reply's code in a new cell, and does not run it.
        """
        options = _options(line)
        named: dict[str, list[Attachment]] = {}
        text = _PLACEHOLDER.sub(lambda found: _value(found, shell.user_ns, named), cell.strip())
        if (unread := re.search(r"(?<!\\)\{\{\s*(\w+)[.\[(][^{}]*\}\}", cell)) and unread[1] in shell.user_ns:
            raise LemonError(f"{unread[0]} is not a plain name. Put its value in a variable first.")
        session = _session(options.session, shell.user_ns, own)
        mentions, known = names_in(cell), variables_of(shell)
        named |= {n: attachments_of(known[n], n) for n in mentions if n in known and n not in named}
        _say(unknown_notice([name for name in mentions if name not in known]))
        attachments = [part for parts in named.values() for part in parts]
        attachments += [] if options.cells is None else cells.last(options.cells)
        seen.add((site := current_site()) and site.cell)
        earlier = state_of(session).read(recorded_message, seen) if options.error or options.code else None
        if options.error:
            is_new = options.fresh or (cells.has_just_failed and (not site or site.by_hand))
            attachments += _failure(cells.failure(), earlier, is_new=is_new)
        reply = session.chat(text, *attachments, fresh=options.fresh, preset=options.preset)
        # The same message has added its cell already, even if what comes before it has changed since.
        if (
            options.code
            and not reply.replayed
            and (options.fresh or earlier != message_with(text, attachments))
        ):
            _offer_code(reply.text, shell)
        if options.out:
            shell.user_ns[options.out] = reply

    shell.register_magic_function(lemon, "cell")


def _options(line: str) -> argparse.Namespace:
    parser = _Parser(add_help=False)
    for name in ("preset", "session", "out"):
        parser.add_argument(f"-{name[0]}", f"--{name}")
    parser.add_argument("-f", "--fresh", action="store_true")
    parser.add_argument("--error", action="store_true")
    parser.add_argument("--cells", type=int)
    parser.add_argument("--code", action="store_true")
    try:
        return parser.parse_args(shlex.split(line))
    except ValueError as error:
        parser.error(str(error))


def _value(found: re.Match[str], variables: dict[str, Any], named: dict[str, list[Attachment]]) -> str:
    """The text for a placeholder. A value that is attached is added to `named`, and its name stands in the text."""
    if found[1]:
        return found[0][1:]
    if found[2] not in variables:
        near = suggest(found[2], (name for name in variables if not name.startswith("_")))
        raise LemonError(f"The notebook has no variable {found[2]!r}. {near}")
    name, value = found[2], variables[found[2]]
    if not is_rich(value):
        return text_of(value)
    parts = named[name] = named.get(name) or attachments_of(value, name)
    return " ".join(part.mark for part in parts)


def _failure(latest: list[Attachment], earlier: Message | None, *, is_new: bool) -> list[Attachment]:
    """The failure that a cell asks about: the one that it was first run for, unless it is run for a new one."""
    recorded = [part for part in earlier.attachments if part.name in FAILURE] if earlier else []
    if latest and (is_new or not recorded):
        return latest
    if not recorded:
        raise LemonError("--error attaches the last cell that failed, and none has failed in this kernel.")
    if latest and latest != recorded:
        _say("This cell asks about the failure that it was run for. For the latest one, add --fresh.")
    return recorded


def _say(sentence: str) -> None:
    from IPython.display import Markdown, display

    if sentence:
        display(Markdown("> " + sentence.replace("_", r"\_")))


def _offer_code(reply: str, shell: Any) -> None:
    if code := _code_in(reply):
        shell.set_next_input(code, replace=False)
    else:
        _say("The reply has no Python code, so no cell was added.")


def _code_in(reply: str) -> str:
    """The Python blocks, or else those that name no language, or else a reply that is a program as a whole."""
    from markdown_it import MarkdownIt

    blocks = [token for token in MarkdownIt().parse(reply) if token.type == "fence"]
    python = [block for block in blocks if block.info.strip().lower().startswith(("py", "ipython"))]
    if blocks:
        chosen = python or [block for block in blocks if not block.info.strip()]
        return "\n\n".join(block.content.strip("\n") for block in chosen)
    try:
        statements = ast.parse(reply.strip()).body
    except (SyntaxError, ValueError, RecursionError):
        return ""
    # A word or a number parses too.
    acts = (not isinstance(each, ast.Expr) or isinstance(each.value, ast.Call) for each in statements)
    return reply.strip() if any(acts) else ""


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
