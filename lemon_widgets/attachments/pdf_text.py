"""The text of a PDF's page in its reading order, with its tables' columns and what was typed on it."""

import ctypes
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pypdfium2.raw as pdfium

# PDFium joins a word that is broken at the end of a line, and leaves one of these for the hyphen.
_BROKEN = re.compile("(\\w*)[\x02\ufffe\xad]\\n?(\\w*)")
# A gap of this many line heights parts two cells.
_GAP = 1.0


class _Cell(NamedTuple):
    text: str
    left: float
    right: float


def page_text(page: Any) -> str:
    lines: list[str] = []
    for is_table, rows in itertools.groupby(_lines(page.get_textpage()), key=lambda cells: len(cells) > 1):
        block = list(rows)
        plain = (" ".join(cell.text for cell in cells) for cells in block)
        lines += _aligned(block) if is_table and len(block) > 1 else plain
    return "\n".join([*lines, *_annotations(page)]).strip()


def _lines(text_page: Any) -> Iterator[list[_Cell]]:
    # One character at a time, so that a place in the text is also the place of a box.
    signs = (pdfium.FPDFText_GetUnicode(text_page.raw, place) for place in range(text_page.count_chars()))
    text = "".join(chr(min(sign, 0x10FFFF)) if sign else "\ufffd" for sign in signs)
    for line in re.finditer(r"[^\r\n]+", text):
        cells: list[_Cell] = []
        for word in re.finditer(r"\S+", line[0]):
            left, bottom, _, top = text_page.get_charbox(line.start() + word.start(), loose=True)
            right = text_page.get_charbox(line.start() + word.end() - 1, loose=True)[2]
            if cells and left - cells[-1].right < _GAP * abs(top - bottom):
                cells[-1] = _Cell(f"{cells[-1].text} {word[0]}", cells[-1].left, right)
            else:
                cells.append(_Cell(word[0], left, right))
        yield cells


def _aligned(rows: list[list[_Cell]]) -> list[str]:
    """A column is a stretch of the page's width over which cells overlap."""
    ends: list[float] = []
    for cell in sorted((cell for row in rows for cell in row), key=lambda cell: cell.left):
        if ends and cell.left <= ends[-1]:
            ends[-1] = max(ends[-1], cell.right)
        else:
            ends.append(max(cell.right, cell.left))
    spans = list(itertools.pairwise([float("-inf"), *ends]))
    return [
        " | ".join(" | ".join(cell.text for cell in row if start < cell.left <= end) for start, end in spans)
        for row in rows
    ]


def _annotations(page: Any) -> Iterator[str]:
    form = page.pdf.formenv
    for place in range(pdfium.FPDFPage_GetAnnotCount(page.raw)):
        note = pdfium.FPDFPage_GetAnnot(page.raw, place)
        kind = pdfium.FPDFAnnot_GetSubtype(note)
        if kind == pdfium.FPDF_ANNOT_WIDGET:
            own = [_string(pdfium.FPDFAnnot_GetStringValue, note, key) for key in (b"TU", b"T", b"V")]
            name = own[0] or (form and _string(pdfium.FPDFAnnot_GetFormFieldName, form.raw, note)) or own[1]
            if value := (form and _string(pdfium.FPDFAnnot_GetFormFieldValue, form.raw, note)) or own[2]:
                yield f"[form] {name}: {value}"
        elif kind != pdfium.FPDF_ANNOT_POPUP and (
            said := _string(pdfium.FPDFAnnot_GetStringValue, note, b"Contents")
        ):
            yield f"[comment] {said}"
        pdfium.FPDFPage_CloseAnnot(note)


def _string(function: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(size := function(*arguments, None, 0))
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(pdfium.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace").replace("\r", "\n")


def with_whole_words(pages: list[str]) -> list[str]:
    """A hyphen at a line's end stays where the rest of the document, a capital or a digit shows that it belongs."""
    words = set(re.findall(r"\w+(?:-\w+)*", _BROKEN.sub(" ", "\n".join(pages)).casefold()))

    def mended(found: re.Match[str]) -> str:
        start, end = found.groups()
        joined, apart = start + end, f"{start}-{end}"
        is_compound = apart.casefold() in words or {start.casefold(), end.casefold()} <= words
        stays = not (start[-1:].islower() and end[:1].islower()) or is_compound
        return apart if stays and joined.casefold() not in words and "\xad" not in found[0] else joined

    return [_BROKEN.sub(mended, page) for page in pages]
