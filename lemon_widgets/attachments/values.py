"""The one way from a value to attachments, for messages, `{{name}}`, a table's columns and tools' results."""

import base64
import inspect
import itertools
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.attachments.code import source_text, traceback_text, without_addresses
from lemon_widgets.attachments.content import text_attachment
from lemon_widgets.attachments.files import file_attachments, read_file, suffix_of
from lemon_widgets.conversion import text_of
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment, Message, Text

MAX_ATTACHMENTS = 64
_MOST_ITEMS = 100_000

# Each takes the name that the user gave, which may be empty, and the value.
Reader = Callable[[str, Any], list[Attachment]]


class Upload(NamedTuple):
    """A file that has come from the browser, and so has no path."""

    name: str
    data: bytes


def message_with(text: str, values: Iterable[Any]) -> Message:
    """A user's message. Attachments that would share a name are numbered, so that the model can tell them apart."""
    found = [part for value in values for part in attachments_of(value)]
    if len(found) > MAX_ATTACHMENTS:
        raise LemonError(
            f"A message takes up to {MAX_ATTACHMENTS} attachments, not {len(found):,}. Pass many files as one list."
        )
    names, seen = Counter(part.name for part in found), Counter[str]()
    for index, part in enumerate(found):
        if names[part.name] > 1:
            seen[part.name] += 1
            found[index] = replace(part, name=f"{part.name} {seen[part.name]}")
    return Message("user", (Text(text), *found))


def attachments_of(value: Any, name: str = "") -> list[Attachment]:
    """A string is text, never a path or an address. So is the `str` of a value with no better form."""
    if reader := _reader(value):
        return reader(name, value)
    if isinstance(value, Iterator) and not hasattr(value, "read"):
        value = list(itertools.islice(value, _MOST_ITEMS + 1))
        if not 0 < len(value) <= _MOST_ITEMS:
            raise LemonError(
                f"An iterator, such as a glob, must give 1 to {_MOST_ITEMS:,} items to be attached."
            )
    if is_files(value):
        from lemon_widgets.attachments.folders import list_attachments

        return list_attachments(name, list(map(Path, value)))
    if is_rich(value):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        prefix = name or type(value).__name__
        return [part for key, item in items for part in attachments_of(item, f"{prefix}[{key!r}]")]
    if value is None or isinstance(value, bytes | bytearray) or hasattr(value, "read"):
        kind = "None" if value is None else f"A {type(value).__name__} object"
        raise LemonError(f"{kind} cannot be attached. Pass a Path, a table, a figure, an image or text.")
    return [
        text_attachment(
            name or "text", value if isinstance(value, str) else without_addresses(text_of(value))
        )
    ]


def is_files(value: Any) -> bool:
    is_list = isinstance(value, list | tuple | set) and bool(value)
    return is_list and all(isinstance(item, os.PathLike) for item in value)


def is_rich(value: Any) -> bool:
    """Whether its text would tell a model less than an attachment does."""
    if type(value) in (list, tuple, dict):
        # In a tool's result or a template, a list of paths is a listing, and not a wish to have each file read.
        items = value.values() if isinstance(value, dict) else value
        kinds = (_table, _array, _figure, _image, _shown)
        return any(
            is_rich(item) if type(item) in (list, tuple, dict) else _reader(item) in kinds for item in items
        )
    reader = _reader(value)
    return os.path.isfile(os.path.expanduser(value)) if reader is _path else reader is not None  # noqa: PTH111, PTH113 (these never raise)


def _is(value: Any, module: str, *names: str) -> bool:
    """Nothing is imported: whoever has such a value has loaded its module."""
    return module in sys.modules and isinstance(value, tuple(getattr(sys.modules[module], n) for n in names))


def _reader(value: Any) -> Reader | None:
    if isinstance(value, str | int | float | None):
        return None
    if isinstance(value, Attachment):
        return lambda _name, part: [part]
    if isinstance(value, Upload):
        return lambda _name, file: file_attachments(file.name, file.data, suffix_of(file.name))
    if isinstance(value, os.PathLike):
        return _path
    if isinstance(value, BaseException):
        return lambda name, error: [
            text_attachment(name or type(error).__name__, traceback_text(error), "code")
        ]
    if (
        inspect.isclass(value)
        or inspect.isroutine(value)
        or (callable(value) and hasattr(value, "__wrapped__"))
    ):
        return lambda name, code: [text_attachment(name or code.__name__, source_text(code), "code")]
    return _library_reader(value)


def _library_reader(value: Any) -> Reader | None:
    if (
        _is(value, "pandas", "DataFrame", "Series", "Index")
        or _is(value, "polars", "DataFrame", "Series", "LazyFrame")
        or _is(value, "pyarrow", "Table", "ChunkedArray", "Array", "RecordBatch")
    ):
        return _table
    if _is(value, "pandas.io.formats.style", "Styler"):
        return lambda name, styled: _table(name, styled.data)
    if _is(value, "numpy", "ndarray"):
        return _array if value.ndim else None
    if _is(value, "PIL.Image", "Image"):
        return _image
    if _is(getattr(value, "figure", None), "matplotlib.figure", "Figure"):  # also axes, and seaborn's grids
        return _figure
    if hasattr(type(value), "_attachment"):
        return lambda _name, made: [made._attachment()]
    return _shown if hasattr(type(value), "_repr_png_") and _picture_of(value) else None


def _path(name: str, value: "os.PathLike[str]") -> list[Attachment]:
    from lemon_widgets.attachments import folders

    path = Path(value).expanduser()
    if os.path.isdir(path):  # noqa: PTH112 (this never raises)
        return folders.folder_attachments(name, path)
    if folders.is_pattern(path):
        return folders.pattern_attachments(name, path)
    return file_attachments(path.name, read_file(path), suffix_of(path.name))


def _table(name: str, table: Any) -> list[Attachment]:
    from lemon_widgets.attachments.tables import table_attachment

    if _is(table, "polars", "LazyFrame"):
        raise LemonError(f"{name or 'This table'} is lazy. Attach its rows, as collect() gives them.")
    if _is(table, "pyarrow", "Array", "RecordBatch"):
        arrow = sys.modules["pyarrow"]
        table = arrow.chunked_array([table]) if isinstance(table, arrow.Array) else arrow.table(table)
    return [table_attachment(name or "table", table)]


def _array(name: str, array: Any) -> list[Attachment]:
    from lemon_widgets.attachments.tables import array_attachment

    return [array_attachment(name or "array", array)]


def _image(name: str, image: Any) -> list[Attachment]:
    from lemon_widgets.attachments.images import image_attachment

    return [image_attachment(name or "image", image)]


def _figure(name: str, value: Any) -> list[Attachment]:
    from lemon_widgets.attachments.images import figure_attachment

    return [figure_attachment(name or "figure", value.figure)]


def _shown(name: str, value: Any) -> list[Attachment]:
    return file_attachments(name or "image", _picture_of(value), "png")


def _picture_of(value: Any) -> bytes:
    """IPython's protocol allows bytes or base 64, with or without metadata, and None for no picture."""
    shown = value._repr_png_() or (value._repr_jpeg_() if hasattr(value, "_repr_jpeg_") else None)
    data = shown[0] if isinstance(shown, tuple) else shown
    return base64.b64decode(data) if isinstance(data, str) else data or b""
