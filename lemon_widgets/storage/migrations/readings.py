"""Word files, slides and notebooks that were attached up to format 5, when a digest was of their text as then read.

A session file holds only that digest, and keys that were made from it, so this cannot be migrated as the file
is read. Instead, a message whose documents are unchanged takes the recorded digests when the notebook sends it.
"""

import contextlib
import hashlib
import io
import json
import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar

from lemon_widgets.attachments.content import Content
from lemon_widgets.attachments.markup import NO_IMAGE, output_text, without_embedded
from lemon_widgets.messages import Attachment, Message
from lemon_widgets.storage.blobs import cached
from lemon_widgets.storage.tree import Tree

T = TypeVar("T")
_W = "{http://schemas.openxmlformats.org/wordprocessingml/2006/main}"
# What the earlier reader of Word wrote besides the document's own characters.
_ADDED = re.compile(
    r"\[(\[\w*\d\]|↑)\]\(#[\w-]+\)|Comment \[\w*\d\]|\]\(\S*?(\(\S*?\)\S*?)*\)|\(Image: (?s:.*?)\)|"
    rf"\[header or footer\]|{re.escape(NO_IMAGE)}|(\| --- )+\|"
)
_LIST_MARKS = re.compile(r"((\d+\.|[-+:])\0)*")


def recorded_prompts(tree: Tree) -> Iterator[tuple[str, list[Attachment], str | None]]:
    """The text, the attachments and the time of each turn's message, and of each other prompt with attachments."""
    for node in list(tree.nodes.values()):
        if node.reply:
            yield node.messages[0].text, node.messages[0].attachments, node.reply.time
    for answer in (each for answers in list(tree.answers.values()) for each in answers):
        if answer.input and answer.input.attachments:
            yield answer.prompt, answer.attachments, answer.time


def with_recorded_documents(prompts: Sequence[T], tree: Tree) -> Sequence[T]:
    """The prompts, of which each that was recorded with the same documents has their recorded digests."""
    if not any(isinstance(each, Message) and any(p.sources for p in each.attachments) for each in prompts):
        return prompts
    recorded = defaultdict(list)
    for text, parts, time in recorded_prompts(tree):
        for part in parts:
            recorded[text, part.name].append((part, time))

    def known(text: str, new: Any) -> Any:
        olds = recorded[text, new.name] if isinstance(new, Attachment) and new.sources else []
        if olds and all(old != new for old, _ in olds):
            with contextlib.suppress(Exception):  # the earlier readers failed on such a file too
                content = _earlier_content(new)
                return next(
                    replace(new, digest=old.digest) for old, at in olds if _is_same(content, new, old, at)
                )
        return new

    return [
        each._replace(parts=tuple(known(each.text, part) for part in each.parts))
        if isinstance(each, Message)
        else each
        for each in prompts
    ]


def _is_same(content: Content, new: Attachment, old: Attachment, time: str | None) -> bool:
    """A Word file's earlier text cannot be made again, so its characters are compared with the recorded ones."""
    if hashlib.sha256(content.source(old.about)).hexdigest()[:32] == old.digest:
        return True
    files = [data for kind, data in (new.sources or {}).values() if kind == "word"]
    if not files or any(_was_saved_after(each, time) for each in files):
        return False
    own, sent = content.whole(new.kind), old.sent.split("\n")[1:-1]
    if not old.part:
        return _has_just("\n".join(sent), own)
    if data := cached(old.blob):
        return _has_just(Content.read(data).whole(old.kind), own)
    # Another person has only the passages that were sent.
    own, *passages = (
        _LIST_MARKS.sub("", _characters(text))
        for text in [own, *(re.sub(r"^\[.*?\](?!\()", "", line) for line in sent[1:])]
    )
    return all(each in own for each in passages)


def _has_just(recorded: str, own: str) -> bool:
    """Whether the recorded text is these lines in their order, with only the marks of lists between them."""
    recorded, place = _characters(recorded), 0
    for line in map(_characters, own.split("\n")):
        if (start := recorded.find(line, place)) < 0 or not _LIST_MARKS.fullmatch(recorded, place, start):
            return False
        place = start + len(line)
    return bool(_LIST_MARKS.fullmatch(recorded, place))


def _characters(text: str) -> str:
    """The text without Markdown and spaces. A null follows what may be the mark of a list."""
    plain = re.sub(r"[*#~<>\[\]\\…\xad]", "", _ADDED.sub("", text))
    return re.sub(r"[\s|]", "", re.sub(r"(?<=[-+:.])(?=\s|$)", "\0", plain))


def _was_saved_after(data: bytes, time: str | None) -> bool:
    """It shows a change that the characters do not, such as a box that has been ticked."""
    with contextlib.suppress(KeyError, TypeError, ValueError):
        about = zipfile.ZipFile(io.BytesIO(data)).read("docProps/core.xml").decode()
        saved = "".join(re.findall(r"modified[^>]*>(\d[^<]+)", about))
        return datetime.fromisoformat(saved) > datetime.fromisoformat(time or "")
    return False


def _earlier_content(part: Attachment) -> Content:
    readers = {"word": _word, "slides": _slides, "notebook": _notebook}
    read = {name: readers[kind](data) for name, (kind, data) in (part.sources or {}).items()}
    if "" in read:
        return read[""]
    pieces: dict[str, str] = {}
    for label, text in Content.read(part.data or b"").labelled(part.kind):
        if (name := re.sub(r", slide \d+$", "", label)) in read:
            own = read[name].labelled(part.kind) or [("", read[name].pieces[0])]
            pieces |= {f"{name}, {page}".removesuffix(", "): piece for page, piece in own}
        else:
            pieces[label] = text
    return Content(list(pieces.values()), labels=list(pieces))


def _word(data: bytes) -> Content:
    """A line for each paragraph of the body, of the notes and comments that it refers to, and of the margins."""
    from lxml import etree

    archive, parser = zipfile.ZipFile(io.BytesIO(data)), etree.XMLParser(resolve_entities=False)
    strict = b"http://purl.oclc.org/ooxml/wordprocessingml/main"
    parts = {
        found[1]: etree.fromstring(archive.read(path).replace(strict, _W[1:-1].encode()), parser)
        for path in sorted(archive.namelist())
        if (found := re.fullmatch(r"word/(document|\w+notes|comments|(header|footer)\d*)\d?\.xml", path))
    }
    margins = [root for name, root in parts.items() if name.startswith(("header", "footer"))]
    ends = (p for root in margins for _, p in etree.iterwalk(root, tag=f"{_W}p"))
    last = dict.fromkeys(map(_own_text, ends))
    for root in parts.values():
        etree.strip_elements(
            root, "{*}Choice", f"{_W}dir", f"{_W}bdo", f"{_W}moveFrom", f"{_W}ruby", with_tail=False
        )
        for box in root.xpath("//*[local-name()='sdt'][*/*[local-name()='checkbox']]//*[local-name()='t']"):
            box.text = (box.text or "")[1:]
    roots = [parts["document"]]
    for kinds in (("footnote", "endnote"), ("comment",)):
        for mark in parts["document"].iter(*(f"{_W}{kind}Reference" for kind in kinds)):
            notes = parts[etree.QName(mark).localname.replace("Reference", "s")]
            roots += [note for note in notes if note.get(f"{_W}id") == mark.get(f"{_W}id")]
    return Content(["\n".join([*(_own_text(p) for root in roots for p in root.iter(f"{_W}p")), *last])])


def _own_text(paragraph: Any) -> str:
    """Without the paragraphs of its text boxes."""
    signs = {f"{_W}noBreakHyphen": "\u2011", f"{_W}br": "\n", f"{_W}tab": " "}
    runs = paragraph.iter(f"{_W}t", *signs)
    return "".join(
        signs.get(t.tag, t.text or "") for t in runs if next(t.iterancestors(f"{_W}p")) is paragraph
    )


def _slides(data: bytes) -> Content:
    import pptx

    slides = []
    for slide in pptx.Presentation(io.BytesIO(data)).slides:
        frame = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
        notes = [f"[notes] {frame.text}"] if frame and frame.text else []
        slides.append("\n".join(filter(None, [*_shapes(slide.shapes), *notes])).replace("\v", "\n"))
    return Content(slides, labels=[f"slide {number}" for number in range(1, len(slides) + 1)])


def _shapes(shapes: Any) -> Iterator[str]:
    from lemon_widgets.tables.typed import csv_lines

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
                yield from csv_lines([["", *plot.categories], *([s.name, *s.values] for s in plot.series)])
        elif hasattr(type(shape), "image"):
            yield NO_IMAGE


def _notebook(data: bytes) -> Content:
    """With every state of its progress bars."""
    cells = []
    for number, cell in enumerate(json.loads(data)["cells"], 1):
        outputs = [f"[output]\n{output_text(output).rstrip()}" for output in cell.get("outputs", ())]
        cells.append("\n".join([f"[cell {number}, {cell['cell_type']}]", "".join(cell["source"]), *outputs]))
    return Content([without_embedded("\n\n".join(cells))])
