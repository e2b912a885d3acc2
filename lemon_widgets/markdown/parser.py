"""The Markdown that models write: CommonMark with tables and formulas, and with no HTML and no images."""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock
from markdown_it.rules_core import StateCore
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

# js/text/markdown.ts holds the same two patterns, and tests/data/markdown.json keeps the two in step.
_DISPLAY_FORMULA = re.compile(r"\$\$([^`$]+?)\$\$|\\\[([^`$]+?)\\\]")
# A price has no closing sign that touches the text before it and is clear of the word after it. Some
# models pad a formula with spaces, so padded text counts if it is one letter or holds a sign of TeX.
_INLINE_FORMULA = re.compile(
    r"\\\(([^`$]+?)\\\)|\$(?!\s)([^`$\n]*[^`$\s\\])\$(?!\w)|\$ ([A-Za-z]|[^`$\n]*[\\^_=][^`$\n]*) \$(?!\w)"
)


class Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("js-default", {"breaks": True})
        self.block.ruler.before("fence", "formula", _read_formula_block, {"alt": ["paragraph"]})
        self.inline.ruler.before("escape", "formula", _read_formula)
        self.core.ruler.before("text_join", "images_as_links", _link_images)

    def validateLink(self, url: str) -> bool:
        return url.lower().startswith(("http://", "https://", "mailto:"))


def parse(text: str) -> list[Token]:
    return _PARSER.parse(text)


def formula_of(token: Token) -> str:
    # TeX ignores the added spaces, and a renderer without maths then finds no tag and no link.
    lines = (re.sub(r"(?<!\\)%.*", "", line) for line in token.content.splitlines())
    tex = re.sub(r"<(?! )|\](?=[(:])", r"\g<0> ", " ".join(" ".join(lines).split()))
    return f"{token.markup}{tex}{token.markup}" if tex else ""


def language_of(token: "Token") -> str:
    name = re.split(r"[^\w+#-]", token.info.strip())[0]
    # Jupyter draws a mermaid block as a diagram, which can hold images.
    return "" if name.lower() == "mermaid" else name


def _read_formula(state: "StateInline", silent: bool) -> bool:
    place = state.src, state.pos, state.posMax
    if not (found := _DISPLAY_FORMULA.match(*place) or _INLINE_FORMULA.match(*place)):
        return False
    if not silent:
        _push_formula(state, found)
    state.pos = found.end()
    return True


def _read_formula_block(state: "StateBlock", start: int, end: int, silent: bool) -> bool:
    """A formula on lines of its own, where a line that starts with "-" or "=" is no list or heading."""
    if not state.src.startswith(("$$", "\\["), state.bMarks[start] + state.tShift[start]):
        return False
    stop = next((line for line in range(start, end) if state.isEmpty(line)), end)
    text = state.getLines(start, stop, state.blkIndent, False).strip()
    if not (found := _DISPLAY_FORMULA.match(text)) or text[found.end() :].partition("\n")[0].strip():
        return False
    if not silent:
        _push_formula(state, found)
        state.line = start + found[0].count("\n") + 1
    return True


def _push_formula(state: StateBlock | StateInline, found: re.Match[str]) -> None:
    token = state.push("formula", "", 0)
    token.content = found[found.lastindex or 0]
    token.markup = "$$" if found.re is _DISPLAY_FORMULA else "$"


def _link_images(state: StateCore) -> None:
    for block in state.tokens:
        children, in_link = [], False
        for token in block.children or ():
            in_link = token.nesting > 0 if token.tag == "a" else in_link
            if token.type != "image":
                children.append(token)
                continue
            label = Token("text", "", 0, content=f"image: {token.content or token.attrs['src']}")
            opening = Token("link_open", "a", 1, attrs={"href": token.attrs["src"]})
            children += [label] if in_link else [opening, label, Token("link_close", "a", -1)]
        block.children = children


_PARSER = Parser()
