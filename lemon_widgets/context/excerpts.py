"""The part of an attachment that is sent where the whole does not fit: rows of a table, or passages of documents."""

import bisect
from collections.abc import Callable, Iterator, Sequence

from lemon_widgets.attachments.content import Content
from lemon_widgets.messages import Attachment

# Hardly any text packs more into a token, so what is longer than this allows need not be counted.
CHARACTERS_PER_TOKEN = 16
_LINES_IN_A_SECTION = 40
_LEAST_OPENING = 40  # tokens

Count = Callable[[str], int]


def spread(
    lines: Callable[[Sequence[int]], list[str]], total: int, most: int, room: int, count: Count
) -> list[str]:
    """As many of a table's rows as fit, evenly from its first to its last. `lines` gives those at some places."""

    def chosen(number: int) -> list[str]:
        return lines([place * (total - 1) // max(number - 1, 1) for place in range(number)])

    tried = range(1, min(total, most, max(room, 0)) + 1)
    return chosen(bisect.bisect_right(tried, room, key=lambda number: _size(chosen(number), room, count)))


def _size(lines: list[str], room: int, count: Count) -> int:
    text = "\n".join(lines)
    return room + 1 if len(text) > room * CHARACTERS_PER_TOKEN else count(text)


def opening(content: Content, part: Attachment, room: int, count: Count) -> str:
    """The start of a document, which has its title. A folder gives the starts of as many files as fit."""
    if not content.labels:
        return _start(content.whole(part.kind), room, count)
    firsts: dict[str, str] = {}
    for label, text in content.labelled(part.kind):
        firsts.setdefault(label.partition(", ")[0], f"[{label}]\n{text}")
    shown = list(firsts.values())[: max(room // _LEAST_OPENING, 1)]
    return "\n".join(_start(text, room // len(shown) - 1, count).strip() for text in shown)


def _start(text: str, room: int, count: Count) -> str:
    lines = text[: max(room, 0) * CHARACTERS_PER_TOKEN].splitlines(keepends=True)
    words = [word for line in lines for word in (line.split(" ") if len(line) > 2 * room else [line])]
    pieces = [word if word.endswith("\n") else f"{word} " for word in words]
    tried = range(1, len(pieces) + 1)
    return "".join(
        pieces[: bisect.bisect_right(tried, room, key=lambda number: count("".join(pieces[:number])))]
    )


def sections(content: Content, part: Attachment) -> Iterator[tuple[str, str]]:
    """Its texts, each with the file and the page or the lines that it is."""
    for label, text in content.labelled(part.kind) or [("", content.whole(part.kind))]:
        if label.rpartition(", ")[2].startswith(("page ", "slide ")):
            yield label, text
            continue
        lines = text.split("\n")
        for start in range(0, len(lines), _LINES_IN_A_SECTION):
            section = lines[start : start + _LINES_IN_A_SECTION]
            yield f"{label}, lines {start + 1}-{start + len(section)}".removeprefix(", "), "\n".join(section)
