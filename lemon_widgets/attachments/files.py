"""A file as attachments, by what its name or its first bytes say that it is."""

import contextlib
import io
import warnings
import wave
from collections.abc import Iterator
from pathlib import Path, PurePath

from lemon_widgets.attachments.content import Content, stored, text_attachment
from lemon_widgets.attachments.markup import html_text, notebook_attachment, without_embedded
from lemon_widgets.conversion import pluralized, sniffed
from lemon_widgets.errors import LemonError, missing_extra, suggest
from lemon_widgets.messages import AUDIO_TYPES, Attachment

MAX_FILE_BYTES = 50 << 20
WORKBOOKS = ("xlsx", "xlsm", "xltx", "xls", "xlsb", "ods")
IMAGE_SUFFIXES = ("png", "jpg", "jpeg", "gif", "webp", "bmp", "tif", "tiff")
_TOKENS_PER_SECOND = 25
_COMPRESSED_BYTES_PER_SECOND = 16_000
_WORD, _SLIDES = ("docx", "docm", "dotx", "dotm"), ("pptx", "pptm")


def read_file(path: Path) -> bytes:
    path = path.expanduser()
    try:
        if not path.exists():
            near = suggest(path.name, (file.name for file in path.parent.glob("*")))
            raise LemonError(f"There is no file {str(path)!r}. {near}")
        if not path.is_file():
            raise LemonError(f"{str(path)!r} is not a file.")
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
    if suffix in AUDIO_TYPES:
        return [audio_attachment(name, data, suffix)]
    with reading(name, suffix):
        return _read(name, data, suffix)


@contextlib.contextmanager
def reading(name: str, suffix: str) -> Iterator[None]:
    """Turns whatever a library raises for a damaged file into a `LemonError` that names the file."""
    try:
        with warnings.catch_warnings(action="ignore"):  # of what they would drop if they wrote the file again
            yield
    except LemonError:
        raise
    except ImportError:
        raise missing_extra("files", f"Reading {name}") from None
    except Exception as error:
        raise LemonError(
            f"{name} cannot be read as a {suffix.upper() or 'text'} file. It may be damaged, or have a password "
            f"({type(error).__name__}: {error!s:.200})."
        ) from None


def _read(name: str, data: bytes, suffix: str) -> list[Attachment]:
    if suffix in WORKBOOKS:
        from lemon_widgets.attachments.office import workbook_attachments

        return workbook_attachments(name, data, suffix)
    if suffix in _WORD + _SLIDES:
        from lemon_widgets.attachments.documents import slides_attachment, word_attachment

        return [word_attachment(name, data) if suffix in _WORD else slides_attachment(name, data)]
    if suffix == "parquet":
        import pyarrow.parquet

        from lemon_widgets.attachments.tables import table_attachment

        return [table_attachment(name, pyarrow.parquet.read_table(io.BytesIO(data)))]
    text, kind = sniffed(data)
    if suffix == "pdf" or kind == "application/pdf":
        from lemon_widgets.attachments.pdf import pdf_attachments

        return pdf_attachments(name, data)
    if suffix in IMAGE_SUFFIXES or kind.startswith("image/"):
        from lemon_widgets.attachments.images import images_from_bytes

        return images_from_bytes(name, data)
    if text is None or "\0" in text:
        raise LemonError(
            f"{name} is not text, a PDF, a DOCX, PPTX, Excel or Parquet file, an image or audio. "
            "Save it as one of those, or read it in Python and attach the value."
        )
    return [_text_file(name, text.rstrip("\n"), suffix)]


def _text_file(name: str, text: str, suffix: str) -> Attachment:
    if suffix in ("csv", "tsv"):
        about = pluralized(len(text.splitlines()), "line")
        return Content([text], delimiter="," if suffix == "csv" else "\t").attached(name, "document", about)
    if suffix in ("html", "htm", "xhtml"):
        return Content([html_text(text)]).attached(name, "document", "the text of a web page")
    if suffix == "ipynb":
        return notebook_attachment(name, text)
    return text_attachment(name, without_embedded(text) if suffix in ("md", "markdown") else text)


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
