"""A PDF as the text of its pages, or, if it has none, as images of them."""

import contextlib
import threading
from typing import Any

from lemon_widgets.attachments.content import Content, counted
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.messages import Attachment

try:
    import pypdfium2
except ImportError:
    raise missing_extra("media", "Attaching a PDF") from None

MAX_PAGES = 2000
MAX_SCANNED_PAGES = 8
_NO_TEXT = "(This page has no text. It may be a scan or a picture.)"

_pdfium = threading.Lock()  # PDFium crashes when two threads call it


def pdf_attachments(name: str, data: bytes) -> list[Attachment]:
    try:
        with _pdfium, contextlib.closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PAGES:
                raise LemonError(f"{name} has {len(document):,} pages, and the limit is {MAX_PAGES:,}.")
            pages = [
                page.get_textpage().get_text_bounded().replace("\r\n", "\n").strip() for page in document
            ]
            if not any(pages):
                return _scans(name, document, data)
    except pypdfium2.PdfiumError as error:
        raise LemonError(f"{name} cannot be read as a PDF: {error}") from None
    about = f"PDF, {counted(len(pages), 'page')}"
    about += f", {pages.count(''):,} of them without text" if "" in pages else ""
    return [Content([page or _NO_TEXT for page in pages]).attached(name, "pdf", about)]


def _scans(name: str, document: Any, data: bytes) -> list[Attachment]:
    from lemon_widgets.attachments.images import LONGEST_SIDE, image_attachment

    if len(document) > MAX_SCANNED_PAGES:
        raise LemonError(
            f"{name} is a scan with no text, so its pages would go as images. It has {len(document):,}, "
            f"and the limit is {MAX_SCANNED_PAGES}. Split it, or run OCR on it."
        )
    return [
        image_attachment(
            f"{name}, scanned page {number}",
            page.render(scale=(LONGEST_SIDE - 0.5) / max(page.get_size())).to_pil(),
            data,
        )
        for number, page in enumerate(document, 1)
    ]
