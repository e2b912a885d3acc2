"""Web pages and notebooks as the text that a reader sees."""

import json
import re
import warnings
from typing import Any

NO_IMAGE = "(An image is left out here.)"
_COLOURS = re.compile(r"\x1b\[[0-9;]*m")
_EMBEDDED = re.compile(r"data:[\w.+-]+/[\w.+-]+;base64,[A-Za-z0-9+/=]{100,}")


def html_text(html: str) -> str:
    """As Markdown, which keeps headings, lists, links and tables."""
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
    return _EMBEDDED.sub("data that is left out", text)


def notebook_text(text: str) -> str:
    """Its cells and their results, without the images and the metadata that make up most of the file."""
    cells = enumerate(json.loads(text)["cells"], 1)
    return without_embedded("\n\n".join(_cell(number, cell) for number, cell in cells))


def _cell(number: int, cell: dict[str, Any]) -> str:
    outputs = [f"[output]\n{_output(output).rstrip()}" for output in cell.get("outputs", ())]
    return "\n".join([f"[cell {number}, {cell['cell_type']}]", "".join(cell["source"]), *outputs])


def _output(output: dict[str, Any]) -> str:
    if "traceback" in output:
        return _COLOURS.sub("", "\n".join(output["traceback"]) or f"{output['ename']}: {output['evalue']}")
    shown = output.get("data", {})
    text = "".join(output.get("text") or shown.get("text/plain", ""))
    # The plain form is the shortest, unless it only names an object or leaves columns out.
    if not text or text.startswith("<") or "..." in text:
        forms = {"text/markdown": "".join, "text/latex": "".join, "application/json": json.dumps}
        rich = [read(shown[kind]) for kind, read in forms.items() if kind in shown]
        text = next(iter(rich), "") or html_text("".join(shown.get("text/html", ""))) or text
    return _COLOURS.sub("", text) + f"\n{NO_IMAGE}" * any(kind.startswith("image/") for kind in shown)
