"""Word documents and PowerPoint decks as Markdown, through Docling.

Docling passes over what it cannot read, so its result is checked against the file's own text.
"""

import contextlib
import hashlib
import io
import logging
import posixpath
import re
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from docling.backend.mspowerpoint_backend import MsPowerpointDocumentBackend
from docling.backend.msword_backend import MsWordDocumentBackend
from docling.datamodel.base_models import InputFormat
from docling.datamodel.document import InputDocument
from docling_core.transforms.serializer.markdown import MarkdownDocSerializer, MarkdownParams
from docling_core.types.doc.common.content_layer import ContentLayer
from lxml import etree

from lemon_widgets.attachments.content import Content
from lemon_widgets.attachments.office import parts_without_text
from lemon_widgets.attachments.office_xml import find, rewrite
from lemon_widgets.conversion import pluralized
from lemon_widgets.messages import Attachment

for _library in ("docling", "docling_core"):  # or else Python prints their warnings in the cell
    logging.getLogger(_library).addHandler(logging.NullHandler())

_MARKDOWN = MarkdownParams(
    layers={ContentLayer.BODY, ContentLayer.FURNITURE, ContentLayer.NOTES},
    escape_html=False,
    escape_underscores=False,
    compact_tables=True,
    image_placeholder="[chart]",
)
# The strict form of the format, a template and a file with macros differ from the usual one in these names.
_OTHER_NAMES = {
    rb"http://purl\.oclc\.org/ooxml/(\w+)/": rb"http://schemas.openxmlformats.org/\1/2006/",
    rb"vnd\.(ms-word\.\w+\.macroEnabled\w*|[\w.-]+wordprocessingml\.template)\.main": (
        b"vnd.openxmlformats-officedocument.wordprocessingml.document.main"
    ),
}
_MARKS = re.compile(r"&#124;|[\W_]+")


class _Package:
    """The XML parts of a file, mended so that one which is damaged or missing does not spoil the rest."""

    def __init__(self, name: str, data: bytes, kind: str) -> None:
        self._name, self._source = name, (kind, data)
        self.lacks, self.parts = parts_without_text(name, data), dict[str, Any]()
        archive, digest = zipfile.ZipFile(io.BytesIO(data)), hashlib.sha256()
        self._others = {path for path in archive.namelist() if not path.endswith((".xml", ".rels"))}
        for path in sorted(set(archive.namelist()) - self._others):
            parser = etree.XMLParser(recover=True, resolve_entities=False)
            with contextlib.suppress(Exception):  # what links to this part names it below
                xml = archive.read(path)
                if not path.startswith("docProps/"):  # the time of writing is no part of a document
                    digest.update(re.sub(rb' w:date="[^"]*"', b"", xml))
                for other, usual in _OTHER_NAMES.items():
                    xml = re.sub(other, usual, xml)
                if (root := etree.fromstring(xml, parser)) is not None:
                    self.parts[path] = root
                    self.lacks += (
                        [f"what is damaged in {path}"] if parser.error_log.filter_from_fatals() else []
                    )
        self._digest = digest.hexdigest()[:32]
        slides = (entry for root in self.parts.values() for entry in find(root, "p:sldIdLst/p:sldId"))
        self.slide_numbers = {entry: number for number, entry in enumerate(slides, 1)}
        for path in [path.replace("_rels/", "")[:-5] for path in self.parts if path.endswith(".rels")]:
            self._drop_dead_links(path)
        self.lacks += ["its hidden text"] if rewrite(list(self.parts.values())) else []

    def links(self, path: str) -> dict[Any, str]:
        """Each link from a part to another of the file, with the path that it leads to."""
        folder, name = posixpath.split(path)
        links = self.parts.get(posixpath.join(folder, "_rels", f"{name}.rels"), ())
        return {
            link: posixpath.normpath(posixpath.join("/", folder, link.get("Target", ""))).lstrip("/")
            for link in links
            if link.get("Target") and link.get("TargetMode") != "External"
        }

    def path_of(self, tag: str) -> str:
        for path in self.links("").values():
            if path in self.parts and find(self.parts[path], f"/{tag}"):
                return path
        raise ValueError(f"it holds no {tag.partition(':')[2]}")

    def linked(self, path: str, kinds: str) -> list[Any]:
        """A part, and those that it links to and that match the XPath `kinds`."""
        others = (self.parts[each] for each in self.links(path).values() if each in self.parts)
        return [self.parts[path], *(root for root in others if find(root, kinds))]

    def _drop_dead_links(self, path: str) -> None:
        for link, target in self.links(path).items():
            if target not in self.parts and target not in self._others:
                self.lacks.append(f"{target}, which is damaged or missing")
                link.getparent().remove(link)
                users = find(self.parts[path], "//*[@r:id][not(.//w:r)]") if path in self.parts else []
                for user in (user for user in users if find(user, "@r:id") == [link.get("Id")]):
                    user.getparent().remove(user)

    def backend(self, kind: InputFormat, backend: Any) -> Any:
        """Docling's reader for the mended file, or None if it cannot open that."""
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for path in self._others:
                archive.writestr(path, b"")
            for path, root in self.parts.items():
                archive.writestr(path, etree.tostring(root, encoding="utf-8"))
        with contextlib.suppress(Exception):
            return InputDocument(file, kind, backend, filename="file")._backend

    def text(self, backend: Any, roots: list[Any]) -> str:
        """What Docling makes of these parts, followed by each of their paragraphs that it has passed over."""
        text, charts = "", sum(len(find(root, "//a:graphicData/*[local-name()='chart']")) for root in roots)
        with contextlib.suppress(Exception):  # all of the text then goes without its layout
            document = backend.convert()
            for item in document.texts:
                if item.content_layer == ContentLayer.NOTES and item.prov:
                    item.text = f"[notes] {item.text}"
            text = MarkdownDocSerializer(doc=document, params=_MARKDOWN).serialize().text
            charts -= sum(bool(each.meta and each.meta.tabular_chart) for each in document.pictures)
        self.lacks += ["the values of a chart"] if charts > 0 else []
        if missing := list(_not_in(text, roots)):
            self.lacks.append("the layout of some text, which follows as plain paragraphs")
            return "\n\n".join([text, "[text whose layout could not be read]", *missing]).strip()
        return text

    def attachment(self, content: Content, about: str) -> Attachment:
        """Replay knows it by the file's XML, because the text differs between versions of Docling."""
        made = content.attached(self._name, "document", about, lacks=dict.fromkeys(self.lacks))
        return replace(made, digest=self._digest, sources={"": self._source})


def word_attachment(name: str, data: bytes) -> Attachment:
    """The document's text and tables, and then its headers, footers, comments and notes."""
    package = _Package(name, data, "word")
    main = package.path_of("w:document")
    backend = package.backend(InputFormat.DOCX, MsWordDocumentBackend)
    text = package.text(
        backend, package.linked(main, "/w:footnotes | /w:endnotes | /w:comments | /w:hdr | /w:ftr")
    )
    return package.attachment(Content([text]), f"Word document, {pluralized(len(text.splitlines()), 'line')}")


def slides_attachment(name: str, data: bytes) -> Attachment:
    """Each slide that is not hidden, under its number, with its charts' values, its notes and its comments."""
    package, slides = _Package(name, data, "slides"), {}
    main = package.path_of("p:presentation")
    paths = {link.get("Id"): path for link, path in package.links(main).items()}
    backend = package.backend(InputFormat.PPTX, MsPowerpointDocumentBackend)
    for place, entry in enumerate(find(package.parts[main], "p:sldIdLst/p:sldId"), 1):
        roots = package.linked(paths[find(entry, "@r:id")[0]], "/p:notes")
        number = package.slide_numbers[entry]
        if roots[0].get("show") in ("0", "false"):
            package.lacks.append(f"slide {number}, which is hidden")
            continue
        if backend:
            backend.page_range = (place, place)
        slides[f"slide {number}"] = package.text(backend, roots)
    content = Content(list(slides.values()), labels=list(slides))
    return package.attachment(content, pluralized(len(slides), "slide"))


def _not_in(text: str, roots: list[Any]) -> Iterator[str]:
    """The paragraphs of these parts of which the text lacks some letters or digits."""
    letters, place = _MARKS.sub("", text), 0
    for paragraph in (each for root in roots for each in find(root, "//w:p | //a:p")):
        runs = find(paragraph, ".//w:t/text() | .//a:t/text()")
        for run in (_MARKS.sub("", run) for run in runs):
            if (place := letters.find(run, place)) < 0 and (place := letters.find(run)) < 0:
                place = 0
                yield "".join(runs)
                break
