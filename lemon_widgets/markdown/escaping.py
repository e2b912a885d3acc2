"""Text that is not to be read as Markdown."""

import html
import re

_PUNCTUATION = re.compile(r"[!#$&*<>@\[\\\]_`|~]|:(?=/)|(?<=www)\.")
# What could be read as markup in running text. An address comes first, to be passed over whole.
_MARKUP = re.compile(
    r"(?P<address>https?://[\w./~%?=#+:@,-]+)|[$`|~]|\\(?![^\W_])|\\(?=begin|end)|<(?![ =\d])|&(?=#?\w+;)"
    r"|(?<! )\*|\*(?! )|(?<![^\W_])_|_(?![^\W_])|\](?=[(:])|@(?=@)"
)


def plain(text: str) -> str:
    """`text` on one line, with nothing in it read as Markdown, maths or HTML."""
    return _PUNCTUATION.sub(entity, " ".join(text.split()))


def prose(text: str, *, for_file: bool) -> str:
    """`text` for the inside of a paragraph, with as little escaped as will do."""

    def escaped(found: re.Match[str]) -> str:
        if found["address"]:
            return found[0]
        if found[0] in "*_~|" + ("$\\" if for_file else ""):
            return f"\\{found[0]}"
        return {"<": "&lt;", "&": "&amp;"}.get(found[0]) or entity(found)

    return _MARKUP.sub(escaped, text.replace("\n", " "))


def entity(found: re.Match[str]) -> str:
    """The matched character as an HTML entity."""
    written = f"&#{ord(found[0])};"
    # MathJax reads the finished page, where only an element keeps a sign from opening a formula.
    return f"<span>{written}</span>" if found[0] in "$\\" else written


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}{language}\n{text}\n{fence}\n"


def folded(title: str, body: str) -> str:
    safe = html.escape(" ".join(title.split())).replace("$", "&#36;").replace("\\", "&#92;")
    return f"<details><summary>{safe}</summary>\n{body}\n</details>"
