"""Making other people's text safe for Jupyter's Markdown renderer, which runs HTML and fetches images."""

import re

_FENCE = re.compile(r"(?P<indent> *)(?P<mark>`{3,}(?=[^`]*$)|~{3,})\s*(?P<language>[\w+#-]*).*")
_SPAN = re.compile(r"(?<!`)(`+)(?!`)(.+?)(?<!`)\1(?!`)")
_UNSAFE_LINK = re.compile(r"\](?=\((?!https?://|mailto:|#)|:(?! *https?://))")
_PUNCTUATION = re.compile(r"[!#$&*<>@\[\\\]_`|~]|:(?=/)|(?<=www)\.")


def plain(text: str) -> str:
    """`text` on one line, with nothing in it read as Markdown, maths or HTML."""
    return _PUNCTUATION.sub(lambda found: f"&#{ord(found[0])};", " ".join(text.split()))


def fenced(text: str, language: str = "") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}{language}\n{text}\n{fence}\n"


def unfenced(text: str) -> str:
    """What is inside, if the whole of `text` is one code block."""
    found = re.fullmatch(r"\s*```\w*\n(.*?)\s*```\s*", text, re.DOTALL)
    return found[1] if found else text


def inert(text: str) -> str:
    """A model's Markdown with its HTML shown as text and its images turned into links.

    Code blocks are written out again at the margin, so that the renderer cannot disagree about
    where one ends.
    """
    output = []
    lines = iter(re.split(r"\r\n|[\r\n]", text))
    for line in lines:
        if not (opening := _FENCE.fullmatch(line)):
            output.append(_inert_line(line))
            continue
        code = []
        for inner in lines:
            if inner.strip().startswith(opening["mark"]) and not inner.strip().strip(opening["mark"][0]):
                break
            code.append(inner.removeprefix(opening["indent"]))
        # Jupyter draws a mermaid block as a diagram, which can hold images.
        language = "" if opening["language"].lower() == "mermaid" else opening["language"]
        output.append(fenced("\n".join(code), language))
    return "\n".join(output)


def _inert_line(line: str) -> str:
    pieces = _SPAN.split(line)
    output = [_inert_prose(pieces[0])]
    for code, prose in zip(pieces[2::3], pieces[3::3], strict=True):
        output += [f"<code>{plain(code)}</code>", _inert_prose(prose)]
    return "".join(output)


def _inert_prose(text: str) -> str:
    text = text.replace("<", "&lt;").replace("`", "&#96;").replace("~~~", "&#126;&#126;&#126;")
    return _UNSAFE_LINK.sub("&#93;", re.sub(r"!+\[", "[image: ", text))
