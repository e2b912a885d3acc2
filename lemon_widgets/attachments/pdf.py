"""A PDF as the text of its pages, and as images of those that are scans."""

import contextlib
import threading
from dataclasses import replace
from typing import Any

from lemon_widgets.attachments.content import Content
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError, missing_extra
from lemon_widgets.messages import Attachment

try:
    import pypdfium2
except ImportError:
    raise missing_extra("media", "Attaching a PDF") from None

MAX_PAGES = 2000
_NO_TEXT = "(This page has no text. It may be a scan or a picture.)"
# A scanner may stamp a line or two on a page.
_STAMP = 200  # characters

_pdfium = threading.Lock()  # PDFium crashes when two threads call it


def pdf_attachments(name: str, data: bytes) -> list[Attachment]:
    from lemon_widgets.attachments.images import MAX_SCANNED_PAGES
    from lemon_widgets.attachments.pdf_text import page_text, with_whole_words

    try:
        with _pdfium, contextlib.closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PAGES:
                raise LemonError(f"{name} has {len(document):,} pages, and the limit is {MAX_PAGES:,}.")
            document.init_forms()
            pages = with_whole_words(list(map(page_text, document)))
            covers = [_cover(page) for page in document]
            scans = [place for place, text in enumerate(pages) if len(text) < _STAMP and covers[place] > 0.5]
            if not any(text for place, text in enumerate(pages) if place not in scans):
                if len(document) > MAX_SCANNED_PAGES:
                    raise LemonError(
                        f"{name} is a scan with no text, so its pages would go as images. It has {len(document):,}, "
                        f"and the limit is {MAX_SCANNED_PAGES}. Split it, or run OCR on it."
                    )
                return [_scan(name, document, place, data) for place in range(len(document))]
            images = [_scan(name, document, place, data) for place in scans[:MAX_SCANNED_PAGES]]
    except pypdfium2.PdfiumError as error:
        raise LemonError(f"{name} cannot be read as a PDF: {error}") from None
    about = f"PDF, {pluralized(len(pages), 'page')}"
    about += f", {pages.count(''):,} of them without text" if "" in pages else ""
    pictured = sum(cover > 0.05 for cover in covers) - len(images)
    lacks = f"the pictures or scans on {pluralized(pictured, 'page')}" * bool(pictured)
    text = Content([page or _NO_TEXT for page in pages]).attached(name, "pdf", about)
    return [replace(text, lacks=lacks), *(replace(image, is_optional=True) for image in images)]


def _cover(page: Any) -> float:
    """The share of a page that its images take."""
    boxes = (image.get_bounds() for image in page.get_objects([pypdfium2.raw.FPDF_PAGEOBJ_IMAGE]))
    width, height = page.get_size()
    return float(
        sum((right - left) * (top - bottom) for left, bottom, right, top in boxes) / (width * height or 1)
    )


def _scan(name: str, document: Any, place: int, data: bytes) -> Attachment:
    from lemon_widgets.attachments.images import LONGEST_SIDE, image_attachment

    page = document[place]
    picture = page.render(scale=(LONGEST_SIDE - 0.5) / max(page.get_size())).to_pil()
    return image_attachment(f"{name}, scanned page {place + 1}", picture, data)
