"""What the displays of a batch share. Styles are inline, since an untrusted notebook loses all others."""

from html import escape

CELL = "text-align:left;vertical-align:top;padding:.5em .7em;line-height:1.4"
QUIET = "opacity:.8;font-size:.92em;font-weight:normal"
RULE = "border-top:1px solid var(--jp-border-color2,#ddd)"


def text(words: str, most: int | None = None) -> str:
    """Anyone's words as HTML that shows just them."""
    # A dollar sign in an element of its own cannot open MathJax's maths.
    safe = escape(clipped(words, most) if most else words)
    safe = safe.replace("$", "<span>$</span>").replace("\\", "<span>\\</span>")
    return f'<span style="white-space:pre-wrap;overflow-wrap:anywhere">{safe}</span>'


def clipped(words: str, most: int) -> str:
    return words if len(words) <= most else f"{words[:most]}\n\n… {len(words) - most:,} more characters"


def region(name: str, html: str) -> str:
    return (
        f'<div class="lw-{name.lower()}" style="overflow-x:auto" tabindex="0" role="region" aria-label="{name}">'
        f"{html}</div>"
    )


def paragraph(words: str, *, bold: bool = False) -> str:
    return f'<p style="font-weight:{"bold" if bold else "normal"};margin:.3em 0">{text(words)}</p>'


def paragraphs(sentences: list[str]) -> str:
    """The first is the verdict."""
    return "\n".join(paragraph(words, bold=not index) for index, words in enumerate(sentences))
