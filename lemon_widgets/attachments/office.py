"""Excel workbooks, and what any Office file holds besides its text."""

import io
import re
import zipfile

from lemon_widgets.attachments.tables import sheet_attachments
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Attachment

_MOST_UNPACKED = 1 << 30
_PARTS = {
    "picture": r"/media/|^Pictures/",
    "chart": r"^xl/charts/chart[^/]*\.xml",
    "diagram": r"/diagrams/data",
    "embedded file": r"^(word|xl)/embeddings/(?!Microsoft_Excel)|^ppt/embeddings/ole|^word/(af|alt)[cC]hunk",
    "comment list": r"^(xl/(comments/)?c|ppt/comments/modernC)omment[^/]*\.xml",
}


def parts_without_text(name: str, data: bytes) -> list[str]:
    """What the file holds that is not sent, such as "2 pictures". It refuses a file that unpacks to too much."""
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
    return sheet_attachments(name, data, suffix, parts_without_text(name, data))
