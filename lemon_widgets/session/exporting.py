"""Writing the active conversation to a new file."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from lemon_widgets.display.answer import as_markdown
from lemon_widgets.display.attachments import ShownAttachment, attachments_in, attachments_markdown
from lemon_widgets.display.reply import Answered, caption, parts_of
from lemon_widgets.errors import LemonError
from lemon_widgets.files import write_whole
from lemon_widgets.markdown import inert, prose
from lemon_widgets.replay.keys import IN_FORCE
from lemon_widgets.replay.position import Position
from lemon_widgets.replay.run import Run
from lemon_widgets.storage.blobs import Blobs
from lemon_widgets.storage.lines import named, to_line
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import (
    SCHEMA_VERSION,
    SUFFIX,
    Defaults,
    Header,
    HistoryRecord,
    Identified,
    Record,
    Step,
)
from lemon_widgets.storage.references import blobs_of
from lemon_widgets.storage.tree import Tree, settings_record


def export_markdown(run: Run, head: Node, path: Path) -> Path:
    blocks = [f"# {prose(run.journal.path.name.removesuffix(SUFFIX), for_file=True)}"]
    files: dict[Path, ShownAttachment] = {}

    def address(item: ShownAttachment) -> str | None:
        if item.data() is None:  # so from here on the blob's name is a digest, and no path
            return None
        name = f"{path.stem}_files/{item.attachment.blob[:16]}.{item.attachment.suffix}"
        files[path.parent / name] = item
        return quote(name)

    for node in Branch(head).turns():
        attachments = attachments_in(node.messages, run.journal.blobs)
        asked = [inert(message.text, for_file=True) for message in node.messages if message.role == "user"]
        footer = prose(" · ".join(caption(Answered(node), run.tree)), for_file=True)
        blocks += [
            "## You",
            *asked,
            attachments_markdown(attachments, generated=False, address=address),
            "## Assistant",
            as_markdown(parts_of(node), for_file=True),
            attachments_markdown(attachments, generated=True, address=address),
            footer and f"<sub>{footer}</sub>",
        ]
    _create(path, ("\n\n".join(filter(None, blocks)) + "\n").encode("utf-8", "replace"))
    for file, item in files.items():
        if not file.exists():
            _create(file, item.data() or b"", with_folder=True)
    return path


def save_copy(run: Run, position: Position, path: Path, notice: Callable[[str], None]) -> Path:
    """A session file of the conversation that is shown: no other branch, and nothing that was replaced."""
    tree, head = run.tree, run.tree.nodes[position.head]
    kept = [head.start, *Branch(head).turns()]
    steps = list(_steps(run, position, {node.id for node in kept}))
    in_force = [settings for settings in (tree.defaults, position.settings) if settings]
    unique = {record.id: record for record in (*_conversation(tree, kept), *map(settings_record, in_force))}
    unique |= {
        step.settings: tree.by_id[step.settings]
        for step in steps
        if step.settings and step.settings not in unique
    }
    lines: list[Record] = [
        Header(schema_version=SCHEMA_VERSION),
        *unique.values(),
        *([Defaults(settings=tree.defaults.id)] if tree.defaults else []),
        *steps,
    ]
    named_path = path if path.name.endswith(".jsonl") else path.with_name(path.name + SUFFIX)
    _create(named_path, b"".join(map(to_line, lines)))
    if lost := Blobs(named_path).take_from(run.journal.blobs, blobs_of(lines)):
        notice(
            f"{len(lost):,} of the files in {run.journal.blobs.folder.name} are missing or altered, so the copy lacks them."
        )
    return named_path


def _conversation(tree: Tree, kept: list[Node]) -> Iterator[Identified]:
    ids = {node.id for node in kept}
    for record in tree.records_of(kept):
        yield replace(record, parent=None) if isinstance(record, HistoryRecord) else record
    compactions = {c.id: c for c in tree.compactions if {c.at, c.through} <= ids}
    for compaction in compactions.values():
        yield from (tree.summaries[key] for key in compaction.summaries)
        yield compaction
    yield from (undo for undo in tree.undos if undo.compaction in compactions)


def _steps(run: Run, position: Position, kept: set[str | None]) -> Iterator[Step]:
    """The steps of the run that lie on the copied branch, and one that ends where the session stands."""
    last = Step(
        id="",
        call=IN_FORCE,
        head=position.head,
        settings=position.settings.id if position.settings else None,
        tools=position.tools,
        edits=position.edits,
    )
    previous = None
    for step in (*run.steps[: run.done], last):
        if step.head in kept:
            yield (copy := named(replace(step, id="", after=previous)))
            previous = copy.id


def _create(path: Path, data: bytes, *, with_folder: bool = False) -> Path:
    try:
        if path.exists():
            raise LemonError(f"{path.name} exists already. Choose another name, or delete it first.")
        if with_folder:
            path.parent.mkdir(exist_ok=True)
        write_whole(path, data)
    except OSError as error:
        raise LemonError(f"{path.name} could not be written: {error.strerror}.") from None
    return path
