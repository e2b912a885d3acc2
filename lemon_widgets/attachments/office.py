"""Word, Excel and PowerPoint files."""

import io
import re
import zipfile
from collections.abc import Iterable, Iterator
from html import unescape
from typing import Any

from lemon_widgets.attachments.content import Content
from lemon_widgets.attachments.markup import NO_IMAGE, html_text
from lemon_widgets.attachments.tables import sheet_attachments
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment
from lemon_widgets.tables.typed import csv_lines

_MOST_UNPACKED = 1 << 30
_PARTS = {
    "picture": r"/media/|^Pictures/",
    "chart": r"^(word|xl)/charts/chart[^/]*\.xml",
    "diagram": r"/diagrams/data",
    "embedded file": r"^(word|xl)/embeddings/(?!Microsoft_Excel)|^ppt/embeddings/ole",
    "comment list": r"^(xl|ppt)/(comments/)?(modernC|c)omment[^/]*\.xml",
}


def _lacks(name: str, data: bytes) -> list[str]:
    """The parts of the file that have no text here."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return []
    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(member.file_size for member in members) > _MOST_UNPACKED:
        raise LemonError(f"{name} unpacks to more than the limit of {_MOST_UNPACKED >> 30} GiB.")
    counts = {
        noun: sum(bool(re.search(mark, each.filename)) for each in members) for noun, mark in _PARTS.items()
    }
    return [pluralized(count, noun) for noun, count in counts.items() if count]


def workbook_attachments(name: str, data: bytes, suffix: str) -> list[Attachment]:
    return sheet_attachments(name, data, suffix, _lacks(name, data))


def word_attachments(name: str, data: bytes, _suffix: str) -> list[Attachment]:
    import mammoth

    lacks, archive = _lacks(name, data), zipfile.ZipFile(io.BytesIO(data))
    read = mammoth.convert_to_html(
        io.BytesIO(data),
        style_map="comment-reference => sup",
        convert_image=mammoth.images.img_element(lambda _image: {"src": ""}),
    )
    lacks += ["its equations"] * any("oMath" in message.message for message in read.messages)
    margins = [part for part in archive.namelist() if re.fullmatch(r"word/(header|footer)\d*\.xml", part)]
    lines = dict.fromkeys(
        line for part in sorted(margins) for line in _paragraphs(archive.read(part).decode())
    )
    text = "\n\n".join([html_text(read.value), *(f"[header or footer] {line}" for line in lines)])
    return [
        Content([text]).attached(
            name, "document", f"Word document, {pluralized(len(text.splitlines()), 'line')}", lacks=lacks
        )
    ]


def _paragraphs(xml: str) -> Iterator[str]:
    texts = ("".join(re.findall(r"<w:t(?: [^>]*)?>([^<]*)", paragraph)) for paragraph in xml.split("</w:p>"))
    return (unescape(text) for text in texts if text.strip())


def slides_attachments(name: str, data: bytes, _suffix: str) -> list[Attachment]:
    import pptx

    lacks, slides = _lacks(name, data), []
    for slide in pptx.Presentation(io.BytesIO(data)).slides:
        frame = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        notes = [f"[notes] {frame.text}"] if frame and frame.text else []
        slides.append("\n".join(filter(None, [*_shapes(slide.shapes), *notes])).replace("\v", "\n"))
    labels = [f"slide {number}" for number in range(1, len(slides) + 1)]
    return [
        Content(slides, labels=labels).attached(
            name, "document", pluralized(len(slides), "slide"), lacks=lacks
        )
    ]


def _shapes(shapes: Iterable[Any]) -> Iterator[str]:
    for shape in shapes:
        if hasattr(shape, "shapes"):
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield shape.text_frame.text
        elif getattr(shape, "has_table", False):
            yield from (" | ".join(cell.text for cell in row.cells) for row in shape.table.rows)
        elif getattr(shape, "has_chart", False):
            yield f"[chart] {shape.chart.chart_title.text_frame.text if shape.chart.has_title else ''}"
            for plot in shape.chart.plots:
                yield from csv_lines(
                    [["", *plot.categories], *([each.name, *each.values] for each in plot.series)]
                )
        elif hasattr(type(shape), "image"):
            yield NO_IMAGE
