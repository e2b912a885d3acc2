"""Presets from the files of Lemonade, LM Studio, Ollama, llama.cpp, Open WebUI and Hugging Face."""

import os
import re
import warnings
from pathlib import Path, PureWindowsPath

from lemon_widgets.conversion import sniffed
from lemon_widgets.errors import LemonWarning, PresetError
from lemon_widgets.presets.importers import (
    huggingface,
    json_entries,
    lemonade,
    lemonade_server,
    llamacpp,
    lmstudio,
    lmstudio_legacy,
    modelfile,
    openwebui,
)
from lemon_widgets.presets.importers.draft import Findings
from lemon_widgets.presets.importers.entry import BadLine, Entry
from lemon_widgets.presets.preset import Preset

__all__ = ["parse_presets", "read_presets"]

_MAX_MEGABYTES = 2
_MAX_BYTES = _MAX_MEGABYTES * 2**20
_MAX_LINES = 50_000
_FORMATS = "a Lemonade or LM Studio preset (JSON), an Ollama Modelfile or a llama.cpp preset (INI)"
_JSON_READERS = (lmstudio_legacy, lmstudio, openwebui, lemonade, huggingface, lemonade_server)
_FIRST_STATEMENT = re.compile(r"^[^\S\n]*+([^\s#;])", re.MULTILINE)
_FORMAT_IN_NAME = re.compile(
    r"^modelfile(\.txt$|[-_. ]|$)|([-_. ]modelfile|\.(preset|json|ini|txt))+$", re.IGNORECASE
)


def read_presets(path: str | os.PathLike[str]) -> list[Preset]:
    """The presets in a file from Lemonade, LM Studio, Ollama, llama.cpp, Open WebUI or Hugging Face.

        [preset] = read_presets("~/models/reviewer.Modelfile")

    One `LemonWarning` lists whatever could not be carried over. Raises `PresetError`, with the line
    where there is one, if the file cannot be read.
    """
    if not isinstance(path, str | os.PathLike):
        raise PresetError(f"Give the path of a preset file, not {type(path).__name__}.")
    filename = os.fsdecode(path)
    presets, left_out = parse_presets(_read(filename), filename)
    if left_out:
        heading = f"Not everything in {_printable(filename)} could be carried over:"
        warnings.warn("\n- ".join([heading, *left_out]), LemonWarning, stacklevel=2)
    return presets


def parse_presets(data: bytes, filename: str) -> tuple[list[Preset], list[str]]:
    """The presets in a file's bytes, and one sentence for each thing that was left out.

    The content decides the format. `filename` appears in errors, and names a preset that has no name.
    Raises `PresetError`.
    """
    filename = _printable(filename)
    found = Findings(default_name=_FORMAT_IN_NAME.sub("", PureWindowsPath(filename).name).strip())
    try:
        _read_text(_decode(data), found)
    except BadLine as error:
        where = f"{filename}, line {error.line}" if error.line else filename
        raise PresetError(f"{where}: {error.cause}") from None
    return list(found.presets.values()), found.sentences()


def _printable(filename: str) -> str:
    return "".join(character if character.isprintable() else " " for character in filename)


def _read(filename: str) -> bytes:
    try:
        path = Path(filename).expanduser()
        # Opening a pipe would wait for ever.
        if path.exists() and not path.is_file():
            raise ValueError("it is a folder; name a file in it" if path.is_dir() else "it is not a file")
        with path.open("rb") as file:
            return file.read(_MAX_BYTES + 1)
    except (OSError, ValueError, RuntimeError) as error:
        cause = str(getattr(error, "strerror", None) or error).rstrip(".")
        raise PresetError(f"{_printable(filename)} cannot be read: {cause}.") from None


def _decode(data: bytes) -> str:
    if len(data) > _MAX_BYTES:
        raise BadLine(None, f"it is larger than {_MAX_MEGABYTES} MB, the limit for a preset file.")
    if (text := sniffed(data)[0]) is None or "\0" in text:
        raise BadLine(None, f"this is binary data, not text. Choose {_FORMATS}.")
    if text.count("\n") > _MAX_LINES:
        raise BadLine(None, f"it has more than {_MAX_LINES:,} lines, the limit for a preset file.")
    return text


def _read_text(text: str, found: Findings) -> None:
    first = _FIRST_STATEMENT.search(text)
    if first is None:
        raise BadLine(None, f"it is empty, or holds only comments. Choose {_FORMATS}.")
    start = first.start(1)
    if json_entries.START.match(text, start):
        _read_json(json_entries.parse(text), found)
    elif llamacpp.START.match(text, start):
        llamacpp.read(text, found)
    elif modelfile.START.match(text, start):
        modelfile.read(text, found)
    else:
        raise BadLine(text.count("\n", 0, start) + 1, f"this is not the start of {_FORMATS}.")


def _read_json(document: Entry, found: Findings) -> None:
    if isinstance(document.value, dict) and "presets" in document.members():
        document = lemonade.stored_presets(document, found)
    entries = document.items() if isinstance(document.value, list) else [document]
    if not entries:
        raise document.error("the list of presets is empty.")
    for entry in entries:
        members = entry.members()
        reader = next((each for each in _JSON_READERS if each.fits(members)), None)
        if reader is None:
            raise entry.error(
                "this JSON object is neither a Lemonade preset nor an LM Studio preset, an Open WebUI model "
                "or a Hugging Face generation config."
            )
        reader.read(entry, found)
    if not found.presets:
        raise document.error("it lists models, and holds no settings for any of them.")
