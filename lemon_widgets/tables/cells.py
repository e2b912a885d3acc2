"""The numbers, dates and booleans that people write in the cells of a CSV file or a sheet."""

import contextlib
import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

import dateutil.parser
import pyarrow as pa

from lemon_widgets.tables.typed import TEXT, array_of

CURRENCY = r"(?:US|[ACR])?[$€£¥₹₩₽₺₪]|USD|EUR|GBP|CHF|JPY|CNY|INR|CAD|AUD|SEK|NOK|DKK|PLN|BRL"
_MISSING = re.compile(r"(?i)|n[./]?a\.?|nan|null|none|\\N|[-–—?.]+|#[A-Z/0]+[!?]|#N/A")
_NUMBER = re.compile(
    rf"(?P<before>[-+(]?) ?(?P<sign>{CURRENCY})? ?(?P<minus>[-(]?)(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?\.?|(?i:inf|infinity))"
    rf"(?P<power>[eE][-+]?\d+)?(?P<unit> ?(?:%|{CURRENCY})| [a-zµ°][A-Za-z/.]{{0,3}})?(?P<after>[-)]?)"
)
# By decimal mark. A leading zero makes a code, such as 007.
_DIGITS = {
    ".": re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}(([,'’ ])\d{3}(\3\d{3})*|(,\d\d)+,\d{3}))?(\.\d*)?|(?i:inf.*)"),
    ",": re.compile(r"(0|[1-9]\d*|[1-9]\d{0,2}([.'’ ])\d{3}(\2\d{3})*)?(,\d+)?|(?i:inf.*)"),
}
_CODE = re.compile(r"\+[\d ]{8,}|\d{19,}|\d{1,3}(\.\d{1,3}){3}")  # a telephone, a long id, an IP address
_DOTTED = re.compile(r"(\d\d?\.\d\d?)?")
_TIME = r"(,?[ T]\d\d?:\d\d(:\d\d(\.\d+)?)?( ?[AaPp][Mm]| ?Z| UTC| ?[-+]\d\d(:?\d\d)?)?)?"
_MONTH = "(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    rf"(\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d\d?[ -]{_MONTH}[ -](\d\d){{1,2}}|{_MONTH} \d\d?, \d{{4}}){_TIME}"
)
_YEAR_LAST = re.compile(rf"(\d\d?)([-/.])(\d\d?)\2(\d{{4}}|(?<=/)\d\d|(?<=\d\d\.\d\d\.)\d\d){_TIME}")


class Cell(str):
    """A cell's text, with the value that it stands for. A format such as `.2f` applies to that value."""

    __slots__ = ("number_format", "unit", "value")
    value: Any
    # A currency's sign, "%", or a unit such as "kg". The value of a percentage is a fraction.
    unit: str
    # Excel's number format, if the cell comes from a workbook.
    number_format: str

    def __new__(cls, text: str, value: Any, unit: str = "") -> "Cell":
        cell = super().__new__(cls, text)
        cell.value, cell.unit, cell.number_format = value, unit, ""
        return cell

    def __format__(self, form: str) -> str:
        with contextlib.suppress(ValueError, TypeError):
            if re.search(r"[^\d<>^.]|^0", form):  # a width alone is for the text
                return format(self.value, form)
        return format(str(self), form)


def read_cells(columns: list[list[Any]], usual_mark: str, notes: list[str]) -> list[list[Any]]:
    """The same columns, in which each text that stands for a value is a `Cell`.

    A text such as 1,250 or 01/02/2024 has two readings. The rest of its column decides, or else the rest of
    the file. Where nothing does, `notes` gains a sentence.
    """
    texts = [{cell: _plain(cell) for cell in dict.fromkeys(each) if type(cell) is str} for each in columns]
    marks = [_decimal_marks(list(each.values())) for each in texts]
    orders = [_day_orders(list(each.values())) for each in texts]
    file_marks, file_orders = {each for own, _ in marks for each in own}, set[bool]().union(*orders)
    result = []
    for column, own, (own_marks, doubtful), own_orders in zip(columns, texts, marks, orders, strict=True):
        shown, order = own_marks or file_marks, own_orders or file_orders
        mark = next(iter(shown)) if len(shown) == 1 else usual_mark
        day_first = next(iter(order)) if len(order) == 1 else None
        cells = {text: _cell(text, plain, mark, day_first) for text, plain in own.items()}
        if doubtful and len(shown) != 1:
            value = getattr(_cell(doubtful, doubtful, mark, None), "value", doubtful)
            notes.append(
                f"The file does not show which mark is its decimal one, so {doubtful} is read as {value}."
            )
        result.append([cells[cell] if type(cell) is str else cell for cell in column])
    return result


def value_of(cell: Any) -> Any:
    return cell.value if type(cell) is Cell else cell


def typed_column(name: str, cells: Sequence[Any], notes: list[str]) -> "pa.Array":
    """A column that `read_cells` has given, in one type. If it looks like numbers or dates and stays text, `notes` says why."""
    texts = Counter(cell for cell in cells if type(cell) is str)
    words = [text for text in texts if not _MISSING.fullmatch(text.strip())]
    values = [None if type(cell) is str else value_of(cell) for cell in cells]
    count, units = len(cells) - texts.total(), {cell.unit for cell in cells if type(cell) is Cell} - {""}
    if any(type(value) is datetime.datetime for value in values):
        values = [datetime.datetime(*v.timetuple()[:3]) if type(v) is datetime.date else v for v in values]
    if words and not count and _YEAR_LAST.fullmatch(words[0].strip()):
        why = f"the file does not show whether the day or the month comes first in {words[0]!r}"
    elif words or not count:
        is_near = words and (count >= len(words) or _NUMBER.fullmatch(_plain(words[0])))
        why = f"it holds {words[0][:40]!r}, which is not read as a number or a date" if is_near else ""
    elif len(units) > 1 or (
        "%" in units and any(v and getattr(c, "unit", "") != "%" for c, v in zip(cells, values, strict=True))
    ):
        why = f"only some of its values are in {min(units)}"
    elif (version := _version(cells)) and version[:-1] in cells:
        why = f"{version[:-1]} and {version} would be one number"
    elif (array := array_of(values)) is None:
        why = "its values are of several kinds"
    else:
        if gaps := [repr(text) for text in texts if text.strip()]:
            notes.append(f"In the column {name!r}, {' or '.join(gaps[:3])} is read as a missing value.")
        if version:
            notes.append(f"In the column {name!r}, {version} is read as the number {version[:-1]}.")
        for unit in units:
            held = "holds percentages as fractions, so 0.5 is 50%" if unit == "%" else f"is in {unit}"
            notes.append(f"The column {name!r} {held}.")
        return array
    if why:
        notes.append(f"The column {name!r} stays text, because {why}.")
    # Texts that look the same are equal.
    shown = (unicodedata.normalize("NFC", str(cell).strip()).replace("\xa0", " ") for cell in cells)
    return pa.array([text or None for text in shown], TEXT)


def _plain(text: str) -> str:
    """With ordinary spaces, digits and minus signs."""
    text = text.strip()
    if text.isascii():
        return text
    return re.sub(
        r"[\uff0c-\uff19\u00a0\u2009\u202f]", lambda found: unicodedata.normalize("NFKC", found[0]), text
    ).replace("−", "-")


def _decimal_marks(texts: list[str]) -> tuple[set[str], str]:
    """The marks that a column's numbers show to be decimal, and one of them that can be read with either."""
    marks, doubtful, others = set(), "", 0
    for text in texts:
        if not (found := _NUMBER.fullmatch(text)):
            others += 1
        elif not found["digits"].isdigit() and not _CODE.fullmatch(text):
            possible = [mark for mark, form in _DIGITS.items() if form.fullmatch(found["digits"])]
            if len(possible) == 1:
                marks.update(possible)
            elif possible and re.search("[.,]", found["digits"]):
                doubtful = doubtful or found["digits"]
    return (marks, doubtful) if others <= max(len(texts) / 2, 3) else (set(), "")


def _day_orders(texts: list[str]) -> set[bool]:
    """True if a column has a date whose day must come first, and False if one whose month must."""
    dates = [(int(found[1]), found[2], int(found[3])) for found in map(_YEAR_LAST.fullmatch, texts) if found]
    return {second <= 12 for first, between, second in dates if max(first, second) > 12 or between == "."}


def _cell(text: str, plain: str, mark: str, day_first: bool | None) -> str:
    if plain.casefold() in ("true", "false"):
        return Cell(text, len(plain) == 4)
    found = _NUMBER.fullmatch(plain)
    if found and _DIGITS[mark].fullmatch(found["digits"]) and not _CODE.fullmatch(plain):
        signs = found["before"] + found["minus"] + found["after"]
        unit = (found["sign"] or found["unit"] or "").strip()
        digits = re.sub(rf"[^\w{mark}]", "", found["digits"]).replace(",", ".") + (found["power"] or "")
        number = int(digits) if digits.isdigit() else float(digits)
        number = float(f"{number / 100:.15g}") if unit == "%" else number
        if signs in ("", "+", "-", "()"):
            return Cell(text, -number if signs in ("-", "()") else number, unit)
    with contextlib.suppress(ValueError, OverflowError):
        if (is_clear := _DATE.fullmatch(plain)) or (day_first is not None and _YEAR_LAST.fullmatch(plain)):
            moment = _moment(plain, bool(day_first and not is_clear))
            return Cell(text, moment if ":" in plain else moment.date())
    return text


def _moment(text: str, day_first: bool) -> datetime.datetime:
    try:
        return datetime.datetime.fromisoformat(text)  # many times faster
    except ValueError:
        moment: datetime.datetime = dateutil.parser.parse(text, dayfirst=day_first)
        return moment


def _version(cells: Sequence[Any]) -> str:
    """A text such as 3.10, among others such as 3.9 and no whole number, which may be a version or a clause."""
    if not all(isinstance(cell, str) and _DOTTED.fullmatch(cell) for cell in cells):
        return ""
    has_short = any(cell[-2:-1] == "." for cell in cells)
    return next((cell for cell in cells if has_short and cell.endswith("0") and cell[-3] == "."), "")
