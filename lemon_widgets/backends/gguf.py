"""The header of a GGUF file, which describes its model."""

import contextlib
import mmap
import re
import struct
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.errors import LemonError

_NUMBERS = dict(zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True))
_STRING, _ARRAY = 8, 9
_LONGEST_LIST = 1024  # a value for each layer is kept, and a vocabulary is not
_LONGEST_TEXT = 100_000  # a chat template is kept whole
_PART = re.compile(r"(.*)-\d{5}-of-(\d{5})\.gguf", re.IGNORECASE)


class _Reader:
    def __init__(self, data: mmap.mmap) -> None:
        self._data, self.at = data, 4

    def number(self, code: str) -> Any:
        (value,) = struct.unpack_from(f"<{code}", self._data, self.at)
        self.at += struct.calcsize(f"<{code}")
        return value

    def value(self, kind: int) -> Any:
        if kind == _STRING:
            length = self.number("Q")
            self.at += length
            return self._data[self.at - length : self.at][:_LONGEST_TEXT].decode(errors="replace")
        if kind != _ARRAY:
            return self.number(_NUMBERS[kind])
        kind, count = self.number("I"), self.number("Q")
        values = [self.value(kind) for _ in range(count)]
        return values if count <= _LONGEST_LIST else None

    def tensor_offset(self) -> int:
        self.value(_STRING)
        dimensions = self.number("I")
        self.at += 8 * dimensions + 4
        return int(self.number("Q"))


def read_header(path: Path) -> dict[str, Any]:
    """A file's metadata. Raises `LemonError` if it is no GGUF, or ends before its last weights begin."""
    try:
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise LemonError(
                    f"{path.name} is not a GGUF file. Other weights can be converted with llama.cpp's convert_hf_to_gguf.py."
                )
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                reader = _Reader(data)
                _version, tensors, keys = map(reader.number, "IQQ")
                header = {reader.value(_STRING): reader.value(reader.number("I")) for _ in range(keys)}
                if max((reader.tensor_offset() for _ in range(tensors)), default=-1) + reader.at >= len(data):
                    raise EOFError
                return header
    except OSError as error:
        raise LemonError(f"{path} cannot be read: {error.strerror}.") from None
    except (struct.error, KeyError, EOFError, OverflowError, RecursionError):
        raise LemonError(f"{path.name} is damaged or incomplete. Download it again.") from None


def parts_of(path: Path) -> list[Path]:
    split = _PART.fullmatch(path.name)
    names = split and [f"{split[1]}-{n:05}-of-{split[2]}{path.suffix}" for n in range(1, int(split[2]) + 1)]
    return [path.with_name(name) for name in names] if names else [path]


class ModelFiles(NamedTuple):
    """A model's file or the parts of a split one, its header, and the projector with which it sees."""

    parts: list[Path]
    header: dict[str, Any]
    projector: Path | None

    @property
    def paths(self) -> list[Path]:
        return [*self.parts, *filter(None, [self.projector])]

    @property
    def chat_template(self) -> str:
        return str(self.header.get("tokenizer.chat_template", ""))

    @property
    def embeds(self) -> bool:
        architecture = self.header["general.architecture"]
        is_encoder = self.header.get(f"{architecture}.attention.causal") is False
        return is_encoder or bool(self.header.get(f"{architecture}.pooling_type"))


def model_files(path: Path) -> ModelFiles:
    """The model that a file holds, or is a part of. Raises `LemonError` if that is no whole model."""
    header, *_ = map(read_header, parts := parts_of(path))
    architecture = header.get("general.architecture")
    if not architecture or architecture == "clip" or header.get("general.type", "model") != "model":
        raise LemonError(
            f"{path.name} holds no model of its own. It may be a projector or an adapter for one."
        )
    return ModelFiles(parts, header, _projector_for(parts, header))


def _projector_for(parts: list[Path], header: dict[str, Any]) -> Path | None:
    """The projector beside a model that has the model's name, or any in a folder that holds no other model."""
    others = sorted(set(parts[0].parent.glob("*.gguf")) - set(parts))
    projectors = [file for file in others if "mmproj" in file.name.lower()]
    name = header.get("general.name")
    for file in projectors:
        with contextlib.suppress(LemonError):  # a damaged one may be another model's
            if read_header(file).get("general.name", "") == name or projectors == others:
                return file
    return None


def name_of(path: Path) -> str:
    return split[1] if (split := _PART.fullmatch(path.name)) else path.stem
