"""What `draw`, `speak` and `transcribe` return."""

import base64
import os
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import Any, ClassVar, Self

from lemon_widgets.attachments.files import file_attachments
from lemon_widgets.errors import LemonError
from lemon_widgets.files import write_whole
from lemon_widgets.messages import Attachment
from lemon_widgets.nbval_plugin import lasting_from
from lemon_widgets.provenance import Provenance

# The first bytes of the files that servers make, each with its suffix and its media type.
_FORMATS = {
    b"\x89PNG": ("png", "image/png"),
    b"\xff\xd8": ("jpg", "image/jpeg"),
    b"WEBP": ("webp", "image/webp"),
    b"WAVE": ("wav", "audio/wav"),
    b"OggS": ("ogg", "audio/ogg"),
    b"fLaC": ("flac", "audio/flac"),
    **dict.fromkeys([b"ID3", b"\xff\xfb", b"\xff\xf3", b"\xff\xf2", b"\xff\xe3"], ("mp3", "audio/mpeg")),
}


def format_of(data: bytes) -> tuple[str, str]:
    """The suffix and the media type, or two empty strings."""
    start = data[8:12] if data.startswith(b"RIFF") else data[:4]
    return next((found for mark, found in _FORMATS.items() if start.startswith(mark)), ("", ""))


@dataclass(frozen=True, kw_only=True)
class _File:
    data: bytes = field(repr=False)
    prompt: str
    model: str
    preset_name: str
    seconds: float
    replayed: bool = field(repr=False)
    provenance: Provenance = field(repr=False, compare=False)
    _noun: ClassVar[str]

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write `data` to a file. A path with no suffix gets the right one."""
        suffix, given = format_of(self.data)[0], Path(path)
        if given.suffix.lower().replace("jpeg", "jpg") not in ("", f".{suffix}"):
            raise LemonError(f"This {self._noun} is a .{suffix} file, so it cannot be saved as {given.name}.")
        return _saved(given if given.suffix else given.with_name(f"{given.name}.{suffix}"), self.data)

    def _attachment(self) -> Attachment:
        return file_attachments(self._noun, self.data, format_of(self.data)[0])[0]


class Picture(_File):
    """An image from `Session.draw`. It displays itself, and can be attached to a message."""

    _noun = "picture"

    def _repr_mimebundle_(self, **_options: Any) -> dict[str, str]:
        return {format_of(self.data)[1]: base64.b64encode(self.data).decode()}


class Speech(_File):
    """Audio from `Session.speak`. It displays as a player, and can be attached or transcribed."""

    _noun = "speech"

    def _repr_mimebundle_(self, **_options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        return {"text/html": self._repr_html_()}, lasting_from()

    def _repr_html_(self) -> str:
        player = f'<audio controls aria-label="{escape(self.prompt[:200])}" src="{data_url(self)}"></audio>'
        return f"{player}<br><sub>{escape(caption_of(self))}</sub>"


class Transcript(str):
    """The text from `Session.transcribe`. It is a string."""

    model: str
    replayed: bool
    provenance: Provenance

    @classmethod
    def _of(cls, text: str, model: str, provenance: Provenance, *, replayed: bool) -> Self:
        made = cls(text)
        made.model, made.provenance, made.replayed = model, provenance, replayed
        return made

    @property
    def text(self) -> str:
        return str(self)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the text to a file, as UTF-8."""
        return _saved(Path(path), f"{self}\n".encode())

    def _repr_pretty_(self, printer: Any, _cycle: bool) -> None:
        printer.text(self.text or "(No speech was heard.)")


def data_url(made: _File) -> str:
    return f"data:{format_of(made.data)[1]};base64,{base64.b64encode(made.data).decode()}"


def caption_of(made: _File) -> str:
    words = ["↻ replayed" if made.replayed else "", made.preset_name, made.model, f"{made.seconds:,.1f} s"]
    return " · ".join(filter(None, words))


def _saved(path: Path, data: bytes) -> Path:
    try:
        write_whole(path.expanduser(), data)
    except OSError as error:
        raise LemonError(f"{path} could not be written: {error.strerror}.") from None
    return path
