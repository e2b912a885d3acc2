"""The XML of a Word or PowerPoint file, rewritten where Docling would misread it or pass it over.

What a reader takes from the look of a page, such as a raised digit or a footnote's mark, is spelt out as text.
"""

import contextlib
import copy
import functools
import re
from datetime import datetime, timedelta
from typing import Any

from lxml import etree

from lemon_widgets.attachments.markup import NO_IMAGE

_FORMATS = "http://schemas.openxmlformats.org"
_NAMESPACES = {
    "a": f"{_FORMATS}/drawingml/2006/main",
    "c": f"{_FORMATS}/drawingml/2006/chart",
    "mc": f"{_FORMATS}/markup-compatibility/2006",
    "p": f"{_FORMATS}/presentationml/2006/main",
    "r": f"{_FORMATS}/officeDocument/2006/relationships",
    "w": f"{_FORMATS}/wordprocessingml/2006/main",
}
_A, _C, _P, _W = (f"{{{_NAMESPACES[prefix]}}}" for prefix in "acpw")
_ON = "not(@w:val='0' or @w:val='false' or @w:val='off')"
_PLAIN = "0123456789+-−=()"
_SCRIPTS = {"^": str.maketrans(_PLAIN, "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁼⁽⁾"), "_": str.maketrans(_PLAIN, "₀₁₂₃₄₅₆₇₈₉₊₋₋₌₍₎")}
# Deleted text, reading aids, second forms of one thing, a chart's #N/A, and fills and fields that say nothing.
_DROPPED = (
    "//w:del[w:r] | //w:moveFrom[w:r] | //w:tr[w:trPr/w:del] | //w:rt"
    " | //w:p[w:pPr/w:rPr[w:del or w:moveFrom]][not(.//w:t[not(ancestor::w:moveFrom)])]/w:pPr"
    " | //mc:Choice[ancestor::w:p][../mc:Fallback] | //p:spTree//mc:Fallback[../mc:Choice]"
    " | //c:numCache/c:pt[starts-with(c:v, '#')] | //a:blipFill | /p:notes//p:sp[.//p:ph[@type != 'body']]"
    # Docling gives a paragraph the state of its first box. The boxes' own characters show each state.
    " | //w:sdtPr/*[local-name()='checkbox'][count(ancestor::w:p[1]//w:sdt) > 1]"
)
# Docling passes over what is inside these.
_WRAPPERS = (
    "//w:moveTo | //w:dir | //w:bdo | //w:customXml | //w:r[w:ruby] | //w:ruby | //w:rubyBase"
    " | //mc:*[ancestor::w:p] | //mc:AlternateContent[mc:Choice/p:sp] | //mc:Choice[p:sp]"
    " | //w:fldSimple | (/w:hdr | /w:ftr)//*[self::w:sdt or self::w:sdtContent]"
)


def find(element: Any, path: str) -> list[Any]:
    """What an XPath finds, with the prefixes that Office itself uses."""
    return list(element.xpath(path, namespaces=_NAMESPACES))


def rewrite(parts: list[Any]) -> bool:
    """Change the XML parts of one file in place, and return whether hidden text was taken out."""
    styles = next((root for root in parts if root.tag == f"{_W}styles"), etree.Element("none"))
    numbers: dict[str, dict[str, int]] = {"footnote": {}, "endnote": {}, "comment": {}}
    has_hidden_text = False
    for root in sorted(parts, key=lambda root: root.tag != f"{_W}document"):
        hidden = _texts(root, f"w:vanish[{_ON}]", styles)
        hidden += find(root, "//*[*/p:cNvPr[@hidden='1' or @hidden='true']]")
        has_hidden_text |= any(find(each, "self::*[normalize-space()]") for each in hidden)
        for element in [*hidden, *find(root, _DROPPED)]:
            element.getparent().remove(element)
        for wrapper in find(root, _WRAPPERS):
            wrapper.tag = "wrapper"
        etree.strip_tags(root, "wrapper")
        _spell_scripts(root, styles)
        _spell_marks(root, numbers)
        _spell_pictures(root)
        _mend_tables(root, styles)
        _mend_chart(root)
    return has_hidden_text


def _styles_with(path: str, styles: Any) -> set[str]:
    """The ids of the styles that have this property, or are based on one that has."""
    having = f"w:style[{path}]/@w:styleId"
    return {*find(styles, f"{having} | w:style[w:basedOn/@w:val = ../{having}]/@w:styleId")}


def _texts(root: Any, look: str, styles: Any) -> list[Any]:
    """Word's text elements that have this look, directly or through a style."""
    ids = _styles_with(f"w:rPr/{look}", styles)
    runs = find(root, f"//w:r[w:rPr/{look}]")
    for style in find(root, "//w:r/w:rPr/w:rStyle | //w:p/w:pPr/w:pStyle") if ids else ():
        if style.get(f"{_W}val") in ids:
            runs += find(style, f"(../../self::w:r | ../../w:r)[not(w:rPr/{look.partition('[')[0]})]")
    return list(dict.fromkeys(text for run in runs for text in find(run, "w:t")))


def _spell_scripts(root: Any, styles: Any) -> None:
    """Ten with a raised 6 becomes 10⁶, and 2 with a raised n becomes 2^{n}."""
    for sign, name, side in [("^", "superscript", ">"), ("_", "subscript", "<")]:
        on_slides = find(root, f"//a:r[number(translate(a:rPr/@baseline, '%', '')) {side} 0]/a:t")
        for text in [*_texts(root, f"w:vertAlign[@w:val='{name}']", styles), *on_slides]:
            if (words := (text.text or "").strip()) and re.search(r"[\w+−-]", words):
                spelt = words.translate(_SCRIPTS[sign]) if set(words) <= set(_PLAIN) else f"{sign}{{{words}}}"
                text.text = text.text.replace(words, spelt)


def _spell_marks(root: Any, numbers: dict[str, dict[str, int]]) -> None:
    """Tie each note to its place in the text, and say what is a header and which boxes are ticked."""
    for kind, known in numbers.items():
        for mark in find(root, f"//w:{kind}Reference | //w:{kind}[.//w:t]"):
            number = known.setdefault(mark.get(f"{_W}id"), len(known) + 1)
            mark.attrib.pop(f"{_W}date", None)
            _write(
                find(mark, ".//w:t")[0] if len(mark) else mark, f"[{kind} {number}]{' ' if len(mark) else ''}"
            )
    for first in find(root, "(/w:hdr | /w:ftr)//w:p/descendant::w:t[normalize-space()][1]"):
        _write(first, "[header or footer] ")
    for box in find(root, "//w:fldChar[w:ffData/w:checkBox]"):
        state = find(box, f".//w:checked[{_ON}] | .//w:default[not(../w:checked)][{_ON}]")
        _write(box, "☒" if state else "☐")
    for field in find(root, "//w:fldChar[w:ffData/w:ddList]"):
        _write(field, "".join(find(field, ".//w:listEntry[sum(../w:result/@w:val) + 1]/@w:val")))


def _spell_pictures(root: Any) -> None:
    """Put a picture's description in its place, and the paragraphs of a text box after the one that holds it.

    That leaves Docling no drawing but charts. For any other it would start LibreOffice, which follows links.
    """
    for box in reversed(find(root, "//w:txbxContent[ancestor::w:p]")):
        holder = find(box, "ancestor::w:p[1]")[0]
        for block in reversed(box):
            holder.addnext(block)
    for drawing in find(root, "//w:drawing[not(.//c:chart)] | //w:pict | //w:object"):
        if find(drawing, ".//a:blip | .//*[local-name()='imagedata']"):
            _write(drawing, _described(drawing))
        _write(drawing, " ".join(find(drawing, ".//a:t/text() | .//*[local-name()='textpath']/@string")))
        drawing.getparent().remove(drawing)
    for picture in find(root, "//p:spTree/p:pic | //p:grpSp/p:pic"):
        for element in find(picture, ". | p:nvPicPr | */p:cNvPicPr"):  # it becomes a shape with text
            element.tag = element.tag.replace("}pic", "}sp").replace("Pic", "Sp")
        _add(picture, f"{_P}txBody", f"{_A}p", f"{_A}r", f"{_A}t").text = _described(picture)


def _described(picture: Any) -> str:
    words = find(picture, "(.//@descr | .//@alt)[normalize-space()]")
    return f"(Image: {words[0]})" if words else NO_IMAGE


def _mend_tables(root: Any, styles: Any) -> None:
    """Put a table that is inside another after it, since Docling would run its cells together."""
    inner = find(root, "//w:tc/w:tbl[(../../../w:tr/w:tc)[2]]")
    for number, table in reversed(list(enumerate(inner, 1))):
        outer, label = find(table, "ancestor::w:tbl[last()]")[0], etree.Element(f"{_W}p")
        _add(label, f"{_W}r", f"{_W}t").text = f"[inner table {number}]"
        table.addprevious(copy.deepcopy(label))
        outer.addnext(table)
        outer.addnext(label)
    # Docling takes a cell of one paragraph as bare text, without its number, check box, link or chart.
    numbered = _styles_with("w:pPr/w:numPr", styles)
    for cell in find(root, "//w:tc[count(w:p) = 1]"):
        if numbered & {*find(cell, ".//w:pStyle/@w:val")} or find(
            cell, ".//w:numPr | .//w:sdt | .//w:hyperlink | .//c:chart"
        ):
            _add(cell, f"{_W}p")


def _add(parent: Any, *tags: str) -> Any:
    """Add elements with these tags, each inside the one before, and return the last."""
    return functools.reduce(etree.SubElement, tags, parent)


def _write(before: Any, words: str) -> None:
    text = etree.Element(f"{_W}t", {"{http://www.w3.org/XML/1998/namespace}space": "preserve"})
    text.text = words
    before.addprevious(text)


def _mend_chart(root: Any) -> None:
    """Write dates as dates, and give each series of a scatter or bubble chart a column for x, y and size."""
    first = (
        datetime(1904, 1, 1)
        if find(root, "c:date1904[not(@val='0' or @val='false')]")
        else datetime(1899, 12, 30)
    )
    for day in find(root, "(//c:cat | //c:xVal)//c:numCache[contains(c:formatCode, 'yy')]/c:pt/c:v"):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            day.text = str(first + timedelta(float(day.text))).removesuffix(" 00:00:00")
    for number, series in enumerate(find(root, "//c:ser[c:xVal]"), 1):
        name = " ".join(find(series, "c:tx//c:v/text()")) or f"Series {number}"
        for values in find(series, "c:xVal | c:yVal | c:bubbleSize"):
            column = etree.Element(series.tag)
            column.extend(copy.deepcopy(find(series, "c:idx | c:order")))
            axis = {"x": "x", "y": "y", "b": "size"}[etree.QName(values).localname[0]]
            _add(column, f"{_C}tx", f"{_C}v").text = f"{name} ({axis})"
            _add(column, f"{_C}yVal").extend(values)
            series.addprevious(column)
        series.getparent().remove(series)
