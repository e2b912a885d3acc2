"""Exporting a conversation as Markdown, and a run as a session file of its own."""

import hashlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import quote

from lemon_widgets.calls.state import State
from lemon_widgets.display.answer import ShownAttachment, as_markdown, attachments_in, attachments_markdown
from lemon_widgets.display.reply import Answered, caption, parts_of
from lemon_widgets.errors import LemonError
from lemon_widgets.files import write_whole
from lemon_widgets.markdown import inert, prose
from lemon_widgets.replay.position import Position, position_after, position_before
from lemon_widgets.replay.run import Run
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.blobs import Blobs, blobs_of
from lemon_widgets.storage.conversations import last_turn, title_key
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.keys import IN_FORCE
from lemon_widgets.storage.lines import named, to_line
from lemon_widgets.storage.nodes import Branch, Node
from lemon_widgets.storage.records import (
    END,
    SCHEMA_VERSION,
    SUFFIX,
    AnswerRecord,
    Click,
    Defaults,
    ExportRecord,
    HeaderRecord,
    HistoryRecord,
    Identified,
    MediaRecord,
    Record,
    ResultRecord,
    Step,
    Title,
    UsesRecord,
)
from lemon_widgets.storage.tree import Tree, settings_record


def markdown_of(
    run: Run, head: Node, address: Callable[[ShownAttachment], str | None] = ShownAttachment.url
) -> str:
    """`address` says where an image or a sound is. By default it is in the text itself."""
    title = run.tree.titles.get(title_key(run.tree, head)) or run.journal.path.name.removesuffix(SUFFIX)
    blocks = [f"# {prose(title, for_file=True)}"]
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
    return "\n\n".join(filter(None, blocks)) + "\n"


def export_markdown(state: State, site: Site | None, path: Path, conversation: str | None) -> Path:
    """Write a conversation, by default the active one. Its images and sounds go into a folder beside the file."""
    run, active = state.player.run, state.player.seen_from(state.selection, site).head
    head = run.tree.nodes[active] if conversation is None else last_turn(run.tree, conversation)
    files: dict[Path, ShownAttachment] = {}

    def address(item: ShownAttachment) -> str | None:
        if item.data() is None:  # so from here on the blob's name is a digest, and no path
            return None
        name = f"{path.stem}_files/{item.attachment.blob[:16]}.{item.attachment.suffix}"
        files[path.parent / name] = item
        return quote(name)

    _export(run.journal, path, markdown_of(run, head, address).encode("utf-8", "replace"))
    for file, item in files.items():
        if not file.exists():
            try:
                file.parent.mkdir(exist_ok=True)
                write_whole(file, item.data() or b"")
            except OSError as error:
                raise LemonError(f"{file.name} could not be written: {error.strerror}.") from None
    state.player.save_additions(state.selection)
    return path


def save_copy(state: State, site: Site | None, path: Path) -> Path:
    """A session file of all that the run so far has used, and nothing else."""
    player, notice = state.player, state.status.notice
    position = player.seen_from(state.selection, site)
    if path.is_dir():
        raise LemonError(f"{str(path)!r} is a folder. Give the copy a file name.")
    run, tree, is_used = player.run, player.run.tree, player.used_from(site)
    # The code's calls must replay. Of what was typed in the workbench, only what they or the session stand on is kept.
    heads = [head for step in player.own_calls for head in (step.head, position_before(step, tree).head)]
    nodes = _nodes(tree, [*heads, position.head])
    steps = list(_steps(run, position, {None, *(node.id for node in nodes)}))
    answers = [answer for each in tree.answers.values() for answer in each]
    made: list[ResultRecord] = [*tree.media, *tree.vectors, *tree.speeds, *tree.tunings]
    made += [record for each in tree.predictions.values() for record in each]
    used_answers, used_made = list(filter(is_used, answers)), list(filter(is_used, made))
    needed = [
        *(key for answer in used_answers for key in (answer.batch.settings, answer.batch.schema)),
        *(step.settings for step in steps),
        *(record.settings for record in used_made if isinstance(record, MediaRecord)),
    ]
    places = {END, *(step.cell for step in steps), *(site.notebook.index if site and site.notebook else ())}
    clicked = [record for place, record in tree.clicked.items() if place in places]
    needed += [each.settings for record in clicked for each in (record.code, record.under)]
    in_force = [settings for settings in (tree.defaults, position.settings) if settings]
    records = (
        *map(settings_record, in_force),
        *(tree.by_id[key] for key in needed if key in tree.by_id),
        *_conversation(tree, nodes),
        *(record for answer in used_answers for record in answer.records),
        *used_made,
    )
    starts = {each.id for node in nodes for each in (node, node.start)}
    unique = {record.id: record for record in records}
    lines: list[Record] = [
        HeaderRecord(schema_version=SCHEMA_VERSION),
        *unique.values(),
        *(
            UsesRecord(place=place, ids=tuple(sorted(ids)))
            for place, ids in tree.uses.items()
            if ids <= unique.keys()
        ),
        *tree.questions.values(),
        *tree.corrections,
        *(Title(start=start, text=text) for start, text in tree.titles.items() if start in starts),
        *([Defaults(settings=tree.defaults.id)] if tree.defaults else []),
        *steps,
        *clicked,
        *tree.off.values(),
    ]
    named_path = path if path.name.endswith(".jsonl") else path.with_name(path.name + SUFFIX)
    _export(run.journal, named_path, b"".join(map(to_line, lines)))
    left_out = {
        "turns of other branches": sum(node.is_turn for node in tree.nodes.values())
        - sum(node.is_turn for node in nodes),
        "replies outside the conversation": sum(isinstance(r, AnswerRecord) for r in tree.records)
        - len(used_answers),
        "images, sounds, timings, and batches of vectors or predictions": len(made) - len(used_made),
    }
    if listed := ", ".join(f"{what} ({count:,})" for what, count in left_out.items() if count):
        notice(f"{named_path.name} leaves out what this run has not used: {listed}.")
    if aside := sum(node.is_turn for node in nodes) - tree.nodes[position.head].number:
        notice(
            f"{named_path.name} also holds turns that the code asked outside the active conversation ({aside:,})."
        )
    if lost := Blobs(named_path).take_from(run.journal.blobs, blobs_of(lines)):
        notice(
            f"{len(lost):,} of the files in {run.journal.blobs.folder.name} are missing or altered, so the copy lacks them."
        )
    player.save_additions(state.selection)
    return named_path


def _nodes(tree: Tree, heads: list[str | None]) -> list[Node]:
    """These nodes with the histories that lead to them, parents first."""
    kept: set[Node] = set()
    for head in heads:
        node = tree.nodes[head]
        while node not in kept:
            kept.add(node)
            node = node.parent if node.is_turn else node
    return [node for node in tree.nodes.values() if node in kept]


def _conversation(tree: Tree, kept: list[Node]) -> Iterator[Identified]:
    ids = {None, *(node.id for node in kept)}
    for record in tree.records_of(kept):
        yield (
            replace(record, parent=None)
            if isinstance(record, HistoryRecord) and record.parent not in ids
            else record
        )
    compactions = {c.id: c for c in tree.compactions if {c.at, c.through} <= ids}
    for compaction in compactions.values():
        yield from (tree.summaries[key] for key in compaction.summaries)
        yield compaction
    yield from (undo for undo in tree.undos if undo.compaction in compactions)


def _steps(run: Run, position: Position, kept: set[str | None]) -> Iterator[Step]:
    """The steps of the run so far that lead to a kept node or make a choice, and one that ends where the session stands if they do not."""
    last = Step(
        id="",
        call=IN_FORCE,
        head=position.head,
        settings=position.settings.id if position.settings else None,
        tools=position.tools,
        blocked=position.blocked,
        edits=position.edits,
    )
    previous = Step(id="", call="")
    for step in (*run.steps[: run.done], last):
        chooses = (step.settings, step.tools, step.blocked) != (
            previous.settings,
            previous.tools,
            previous.blocked,
        )
        if step.head not in kept and chooses:
            click: Click = "preset" if step.click == "preset" else "choose"
            copy = Step(
                id="",
                call=step.call if step.click else IN_FORCE,
                head=previous.head,
                settings=step.settings,
                tools=step.tools,
                blocked=step.blocked,
                edits=previous.edits,
                click=click if step.click else None,
            )
        elif step.head in kept and not (step is last and position.equals(position_after(previous, run.tree))):
            copy = step
        else:
            continue
        yield (previous := named(replace(copy, id="", after=previous.id or None)))


def _export(journal: Journal, path: Path, data: bytes) -> None:
    """It replaces only a file that this session has exported, and that nobody has changed since."""
    try:
        there = _digest(path.read_bytes()) if path.exists() else None
        if there not in (None, _digest(data), *journal.tree.exports):
            raise LemonError(
                f"{path.name} exists already, and is not as this session exported it. Choose another name, or delete it first."
            )
        if there != _digest(data):
            write_whole(path, data)
    except OSError as error:
        raise LemonError(f"{path.name} could not be written: {error.strerror}.") from None
    if _digest(data) not in journal.tree.exports:
        journal.add(ExportRecord(id=_digest(data)))


def _digest(data: bytes) -> str:
    return hashlib.sha256(data.replace(b"\r\n", b"\n")).hexdigest()  # git may have changed the line ends
