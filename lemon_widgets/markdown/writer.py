"""Writing parsed Markdown out again, in a form that no renderer reads as HTML or as an image."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it.token import Token

from lemon_widgets.markdown.escaping import entity, fenced, plain, prose
from lemon_widgets.markdown.parser import formula_of, language_of

_BLOCK_START = re.compile(r"^(\d*)((?<=\d)[.)](?= |$)|(?<!\d)[#>+=-])")
_MARKS = {"em": "*", "strong": "**", "s": "~~"}


@dataclass
class _Container:
    """An open quotation or list item: the prefix of its next line, and of the lines after that."""

    next: str
    later: str


class MarkdownWriter:
    def __init__(self, for_file: bool) -> None:
        self._for_file = for_file
        self._containers: list[_Container] = []

    def write(self, tokens: list[Token]) -> str:
        lines = itertools.pairwise(["", *self._lines(tokens)])
        return "\n".join(line for before, line in lines if line or before).rstrip("\n")

    def _lines(self, tokens: list[Token]) -> Iterator[str]:
        heading, rulers = "", list[str]()
        cells: list[str] | None = None
        for token in tokens:
            match token.type:
                case "blockquote_open":
                    self._containers.append(_Container("> ", "> "))
                case "list_item_open":
                    marker = f"{token.info}. " if token.info else "- "
                    self._containers.append(_Container(marker, " " * len(marker)))
                case "blockquote_close" | "list_item_close":
                    self._containers.pop()
                case "heading_open" | "paragraph_open":
                    heading = "#" * int(token.tag[1]) + " " if token.type == "heading_open" else ""
                case "tr_open":
                    cells, rulers = [], []
                case "th_open":
                    side = str(token.attrs.get("style", "")).removeprefix("text-align:")
                    rulers.append({"left": ":--", "center": ":-:", "right": "--:"}.get(side, "---"))
                case "inline" if cells is not None:
                    cells.append(self._inline(token, in_table=True))
                case "inline":
                    text = self._inline(token)
                    yield from self._placed(heading + text.replace("  \n", " ") if heading else text)
                case "tr_close":
                    yield from self._placed("\n".join(f"| {' | '.join(r)} |" for r in (cells, rulers) if r))
                    cells = None
                case "hr":
                    yield from self._placed("***")
                case "formula":
                    yield from self._placed(formula_of(token))
                case "fence" | "code_block":
                    yield from self._code(token)
            # A blank line follows each block, but for the items of a tight list.
            ends_block = token.nesting <= 0 and token.type != "inline" and not token.hidden
            if ends_block and token.tag not in ("li", "th", "td", "tr", "thead", "tbody"):
                yield "".join(container.later for container in self._containers).rstrip()

    def _placed(self, text: str) -> Iterator[str]:
        for line in text.split("\n"):
            yield "".join(container.next for container in self._containers) + line
            for container in self._containers:
                container.next = container.later

    def _code(self, token: "Token") -> Iterator[str]:
        # Jupyter looks for maths in a block that is not at the margin, so the block leaves its list.
        for container in self._containers:
            container.next = container.later = ""
        yield ""
        yield fenced(token.content.removesuffix("\n"), language_of(token)).strip("\n")

    def _inline(self, token: "Token", *, in_table: bool = False) -> str:
        pieces, addresses = list[str](), list[str]()
        for child in token.children or ():
            match child.type:
                case "text":
                    text = prose(child.content, for_file=self._for_file)
                    pieces.append(re.sub(r"[\[\]]", entity, text) if addresses else text)
                case "softbreak" | "hardbreak":
                    pieces.append("  \n")
                case "code_inline":
                    pieces.append(self._span(child.content, in_table))
                case "formula":
                    pieces.append(
                        formula_of(child).replace("|", r"\vert ") if in_table else formula_of(child)
                    )
                case "link_open":
                    addresses.append(re.sub(r"[$()]", lambda c: f"%{ord(c[0]):X}", str(child.attrs["href"])))
                    # After an exclamation mark, a link would be an image.
                    pieces = [re.sub("!$", entity, "".join(pieces)), "["]
                case "link_close":
                    pieces.append(f"]({addresses.pop()})")
                case _:
                    pieces.append(_MARKS[child.tag])
        lines = (line.lstrip() for line in "".join(pieces).split("\n"))
        return "\n".join(line if in_table else _BLOCK_START.sub(r"\1\\\2", line) for line in lines)

    def _span(self, code: str, in_table: bool) -> str:
        # Tables and Jupyter's maths are cut out before code is, and would take a span's end with them.
        signs = "`" + ("|" if in_table else "") + ("$" if not self._for_file else "")
        risky = re.search(rf"[{signs}]|\\(begin|end|\\)", code)
        return f"<code>{plain(code)}</code>" if risky else f"`{code}`"
