"""A file as attachments, by what its name says that it is."""

import contextlib
import io
import json
import re
import wave
from pathlib import Path, PurePath
from typing import Any

from lemon_widgets.attachments.content import stored, text_attachment
from lemon_widgets.errors import LemonError, suggest
from lemon_widgets.messages import AUDIO_TYPES, Attachment

MAX_FILE_BYTES = 50 << 20
IMAGE_SUFFIXES = ("png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff")
_TOKENS_PER_SECOND = 25
_COMPRESSED_BYTES_PER_SECOND = 16_000
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")


def read_file(path: Path) -> bytes:
    path = path.expanduser()
    try:
        if not path.exists():
            near = suggest(path.name, (file.name for file in path.parent.glob("*")))
            raise LemonError(f"There is no file {str(path)!r}. {near}")
        if not path.is_file():
            raise LemonError(f"{str(path)!r} is a folder or a device. Attach files one by one.")
        refuse_oversize(path.name, path.stat().st_size)
        return path.read_bytes()
    except OSError as error:
        raise LemonError(f"{path.name} cannot be read: {error.strerror}.") from None


def refuse_oversize(name: str, size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise LemonError(
            f"{name} has {size / 2**20:,.1f} MiB, and the limit for a file is {MAX_FILE_BYTES >> 20} MiB."
        )


def suffix_of(name: str) -> str:
    return PurePath(name).suffix[1:].lower()


def file_attachments(name: str, data: bytes, suffix: str) -> list[Attachment]:
    refuse_oversize(name, len(data))
    if not data:
        raise LemonError(f"{name} is empty.")
    if suffix in IMAGE_SUFFIXES:
        from lemon_widgets.attachments.images import image_from_bytes

        return [image_from_bytes(name, data)]
    if suffix == "pdf":
        from lemon_widgets.attachments.pdf import pdf_attachments

        return pdf_attachments(name, data)
    if suffix in AUDIO_TYPES:
        return [audio_attachment(name, data, suffix)]
    text = _text(name, data)
    return [text_attachment(name, _notebook(name, text) if suffix == "ipynb" else text)]


def audio_attachment(name: str, data: bytes, suffix: str) -> Attachment:
    seconds, about = len(data) / _COMPRESSED_BYTES_PER_SECOND, f"audio, {len(data):,} bytes"
    with contextlib.suppress(wave.Error, EOFError, ZeroDivisionError), wave.open(io.BytesIO(data)) as sound:
        # A recorder that streams its output claims the greatest length that there is.
        frames = min(sound.getnframes(), len(data) // (sound.getsampwidth() * sound.getnchannels()))
        seconds = frames / sound.getframerate()
        about = f"audio, {seconds:,.1f} s"
    return stored(
        name, "audio", about, AUDIO_TYPES[suffix], data, tokens=int(seconds * _TOKENS_PER_SECOND) + 1
    )


def _text(name: str, data: bytes) -> str:
    with contextlib.suppress(UnicodeDecodeError):
        if b"\0" not in data:
            return io.TextIOWrapper(io.BytesIO(data), encoding="utf-8-sig").read().rstrip("\n")
    raise LemonError(
        f"{name} is not UTF-8 text, a PDF, an image or audio. Save it as one of those, or read it in Python "
        "and attach the value."
    )


def _notebook(name: str, text: str) -> str:
    """Its cells and their results, without the images and the metadata that make up most of the file."""
    try:
        return "\n\n".join(_cell(number, cell) for number, cell in enumerate(json.loads(text)["cells"], 1))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise LemonError(f"{name} is not a Jupyter notebook ({type(error).__name__}: {error}).") from None


def _cell(number: int, cell: dict[str, Any]) -> str:
    outputs = [f"[output]\n{_output(output).rstrip()}" for output in cell.get("outputs", ())]
    return "\n".join([f"[cell {number}, {cell['cell_type']}]", "".join(cell["source"]), *outputs])


def _output(output: dict[str, Any]) -> str:
    if "traceback" in output:
        return _COLOURS.sub("", "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}")
    shown = output.get("data", {})
    text = "".join(output.get("text") or shown.get("text/plain", ""))
    return text + (
        "\n(An image is left out here.)" if any(kind.startswith("image/") for kind in shown) else ""
    )
