"""Web pages and notebooks as the text that a reader sees on the screen."""

import itertools
import json
import re
import warnings
from dataclasses import replace
from typing import Any

from lemon_widgets.attachments.content import text_attachment
from lemon_widgets.messages import Attachment

NO_IMAGE = "(An image is left out here.)"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_REDRAWS = re.compile(r"\r(?!\n)|\x08")
_CONTROLS = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_EMBEDDED = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{100,}")


def html_text(html: str) -> str:
    """A web page as Markdown, which keeps headings, lists, links and tables."""
    import bs4
    from markdownify import MarkdownConverter

    with warnings.catch_warnings(action="ignore"):  # it warns of a text that looks like an address
        page = bs4.BeautifulSoup(html, "html.parser")
    for unseen in page(["script", "style", "template", "svg"]):
        unseen.decompose()
    for image in page("img"):
        image.replace_with(f"(Image: {image['alt']})" if image.get("alt") else NO_IMAGE)
    for box in page("input", value=True, type=lambda kind: kind not in ("hidden", "password")):
        box.replace_with(f" {box['value']} ")
    converter = MarkdownConverter(
        heading_style="ATX", escape_asterisks=False, escape_underscores=False, table_infer_header=True
    )
    return without_embedded(re.sub(r"\n{3,}", "\n\n", converter.convert_soup(page)).strip())


def without_embedded(text: str) -> str:
    """The text with a few words in the place of each long data URL."""
    return _EMBEDDED.sub("data that is left out", text)


def last_drawn(text: str) -> str:
    """Printed text as it ends up on the screen, where a progress bar writes over its own line."""
    if not _REDRAWS.search(text):
        return text
    lines = []
    for line in _CONTROLS.sub("", text).split("\n"):
        shown, column = "", 0
        for piece in re.findall(r"\r|\x08+|[^\r\x08]+", line):
            if piece[0] in "\r\x08":
                column = 0 if piece == "\r" else max(column - len(piece), 0)
            else:
                shown, column = shown[:column] + piece + shown[column + len(piece) :], column + len(piece)
        lines.append(shown.rstrip())
    return "\n".join(lines)


def notebook_attachment(name: str, text: str) -> Attachment:
    """A notebook's cells and their results, without the images and the metadata that make up most of the file."""
    cells = json.loads(text)["cells"]
    made = text_attachment(name, without_embedded("\n\n".join(itertools.starmap(_cell, enumerate(cells, 1)))))
    printed = ("".join(output.get("text", "")) for cell in cells for output in cell.get("outputs", ()))
    return (
        replace(made, sources={"": ("notebook", text.encode())})
        if any(map(_REDRAWS.search, printed))
        else made
    )


def _cell(number: int, cell: dict[str, Any]) -> str:
    texts: list[str] = []
    streams: dict[str, int] = {}
    for output in cell.get("outputs", ()):
        text, stream = output_text(output), output.get("name")
        if stream in streams and _REDRAWS.search(text):  # nbconvert saves each state of a bar as an output
            texts[streams[stream]] += text
        else:
            streams |= {stream: len(texts)} if stream else {}
            texts.append(text)
    outputs = [f"[output]\n{last_drawn(text).rstrip()}" for text in texts]
    return "\n".join([f"[cell {number}, {cell['cell_type']}]", "".join(cell["source"]), *outputs])


def output_text(output: dict[str, Any]) -> str:
    """One output of a notebook's cell, in the form that says most in the fewest words."""
    if "traceback" in output:
        return _COLOURS.sub("", "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}")
    shown = output.get("data", {})
    text = "".join(output.get("text") or shown.get("text/plain", ""))
    # The plain form is the shortest, unless it only names an object or leaves columns out.
    if not text or text.startswith("<") or "..." in text:
        forms = {"text/markdown": "".join, "text/latex": "".join, "application/json": json.dumps}
        rich = [read(shown[kind]) for kind, read in forms.items() if kind in shown]
        text = next(iter(rich), "") or html_text("".join(shown.get("text/html", ""))) or text
    has_image = any(kind.startswith("image/") for kind in shown)
    return _COLOURS.sub("", text) + (f"\n{NO_IMAGE}" if has_image else "")
