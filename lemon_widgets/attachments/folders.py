"""A folder, a glob or a list of files as one attachment, which is searched as one."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from lemon_widgets.attachments.content import Content
from lemon_widgets.attachments.files import file_attachments, read_file, suffix_of
from lemon_widgets.conversion import pluralized
from lemon_widgets.errors import LemonError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.messages import TYPED_TABLE, Attachment

MAX_FILES = 2000
# So many tables stay apart, to be queried. Any more are searched as text.
_MOST_TABLES = 8
_NAMED = 3
_NOT_THE_USERS = (".lemon.jsonl", ".lemon.blobs", "__pycache__", "node_modules")


def is_pattern(path: Path) -> bool:
    return any(sign in str(path) for sign in "*?") and not os.path.exists(path)  # noqa: PTH110 (this never raises)


def folder_attachments(name: str, folder: Path) -> list[Attachment]:
    """Its images and sounds are left out, since one of them would have a model that cannot see refuse it all."""
    root = folder.resolve()
    return _collected(name or root.name, root, _walk(root), takes_media=False)


def pattern_attachments(name: str, pattern: Path) -> list[Attachment]:
    root = next(parent for parent in pattern.absolute().parents if not is_pattern(parent))
    found = sorted(root.glob(str(pattern.absolute().relative_to(root))))
    return _collected(name or pattern.name, root, found, takes_media=True)


def list_attachments(name: str, paths: list[Path]) -> list[Attachment]:
    paths = sorted({Path(os.path.abspath(path.expanduser())) for path in paths})  # noqa: PTH100 (a link stays one)
    if missing := next((path for path in paths if not os.path.lexists(path)), None):
        read_file(missing)
    root = Path(os.path.commonpath([path.parent for path in paths]))
    return _collected(name or "files", root, paths, takes_media=True)


def _walk(root: Path) -> Iterator[Path]:
    """A folder that is not entered stands for all that it holds."""
    for parent, folders, files in os.walk(root):
        closed = [name for name in folders if _is_hidden(name) or Path(parent, name).is_symlink()]
        folders[:] = sorted(set(folders) - set(closed))
        yield from (Path(parent, name) for name in sorted([*files, *closed]))


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.endswith(_NOT_THE_USERS)


def _collected(name: str, root: Path, paths: Iterable[Path], *, takes_media: bool) -> list[Attachment]:
    parts: list[Attachment] = []
    skipped: dict[str, list[str]] = defaultdict(list)
    errors, count = [], 0
    for path in paths:
        label = path.relative_to(root).as_posix()
        if any(map(_is_hidden, path.relative_to(root).parts)):
            continue
        if (count := count + 1) > MAX_FILES:
            raise LemonError(f"{name} has more than the limit of {MAX_FILES:,} files. Attach a part of it.")
        if not Path(os.path.realpath(path)).is_relative_to(root.resolve()):
            skipped["links out of the folder"].append(label)
        elif not path.is_dir():
            try:
                found = file_attachments(label, read_file(path), suffix_of(label))
            except LemonError as error:
                skipped["files that cannot be read"].append(label)
                errors.append(error)
                continue
            parts += [part for part in found if part.is_text or takes_media]
            skipped["images and sounds"] += [part.name for part in found if not (part.is_text or takes_media)]
            skipped["pictures or other parts of"] += [part.name for part in found if part.lacks]
    if not parts:
        raise LemonError(f"{name} holds no file that can be attached. {errors[0] if errors else ''}".strip())
    return _joined(name, parts, [_listed(what, names) for what, names in skipped.items() if names])


def _listed(what: str, names: list[str]) -> str:
    rest = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return f"{what} ({', '.join(names[:_NAMED])}{rest})"


def _content(part: Attachment) -> Content:
    if part.mime != TYPED_TABLE:
        return Content.read(part.data or b"")
    from lemon_widgets.tables.typed import TypedTable

    return Content([TypedTable.from_bytes(part.data or b"").text()])


def _joined(name: str, parts: list[Attachment], lacks: list[str]) -> list[Attachment]:
    tables = [
        part for part in parts if part.is_text and (part.mime == TYPED_TABLE or _content(part).delimiter)
    ]
    apart = [part for part in parts if not part.is_text or (part in tables and len(tables) <= _MOST_TABLES)]
    texts = {part: _content(part) for part in parts if part not in apart}
    pieces = [
        (f"{part.name}, {label}".removesuffix(", "), text)
        for part, content in texts.items()
        for label, text in content.labelled(part.kind) or [("", content.whole(part.kind))]
    ]
    if not (pieces or lacks):
        return apart
    whole = Content([text for _, text in pieces], labels=[label for label, _ in pieces])
    others = [replace(part, lacks="") for part in apart]
    made = whole.attached(name, "document", pluralized(len(texts), "file"), lacks=lacks)
    if sources := {part.name: part.sources[""] for part in texts if part.sources}:
        # A Word or PowerPoint file is not known by its text, and so neither is its folder.
        digest = fingerprint([made.about, [[part.name, part.digest] for part in texts]])
        made = replace(made, digest=digest, sources=sources)
    return [made, *others]
