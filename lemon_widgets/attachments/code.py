"""Exceptions, functions and classes as text that is the same in every kernel, so that it replays."""

import ast
import inspect
import linecache
import re
import sys
import traceback
from pathlib import PureWindowsPath
from typing import Any

from lemon_widgets.errors import LemonError

_FRAME = re.compile(r'^([ |]*)File "([^"\n]+)", line ', re.MULTILINE)
# A cell's file name holds the kernel's process id, or the number of the execution.
_CELL = re.compile(r"ipykernel_\d+[/\\]|^<ipython-input-")
_PACKAGES = re.compile(r".*[/\\](?:site|dist)-packages[/\\]")
_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+(?=[>;,])")


def traceback_text(error: BaseException) -> str:
    report = traceback.TracebackException.from_exception(error)
    while report.stack and "IPython" in PureWindowsPath(report.stack[0].filename).parts:
        del report.stack[0]
    return without_addresses(_FRAME.sub(_place, "".join(report.format()))).rstrip()


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def _place(frame: re.Match[str]) -> str:
    indent, path = frame.groups()
    if _CELL.search(path):
        return f"{indent}Cell, line "
    short = (
        _PACKAGES.sub("", path).replace("\\", "/") if _PACKAGES.match(path) else PureWindowsPath(path).name
    )
    return f'{indent}File "{short}", line '


def source_text(value: Any) -> str:
    try:
        return inspect.getsource(value).rstrip()
    except (OSError, TypeError):
        if inspect.isclass(value) and (source := _class_in_a_cell(value)):
            return source
        name = getattr(value, "__name__", value)
        raise LemonError(f"Python has no source for {name}. It may be built in, or made by exec().") from None


def _class_in_a_cell(kind: type) -> str | None:
    """`inspect` looks for a class in its module's file, and a notebook has none."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    methods = [member.__code__.co_filename for member in vars(kind).values() if inspect.isfunction(member)]
    own = ["".join(linecache.getlines(file)) for file in methods if _CELL.search(file)]
    cells = shell.history_manager.input_hist_parsed if shell and kind.__module__ == "__main__" else []
    for cell in [*own, *reversed(cells)]:
        try:
            nodes = list(ast.walk(ast.parse(cell)))
        except SyntaxError:
            continue
        for node in reversed(nodes):
            if isinstance(node, ast.ClassDef) and node.name == kind.__name__:
                first = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
                return "\n".join(cell.split("\n")[first - 1 : node.end_lineno])
    return None
