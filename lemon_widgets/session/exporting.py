"""Writing the active conversation to a new file."""

from pathlib import Path

from lemon_widgets.errors import LemonError
from lemon_widgets.files import write_whole
from lemon_widgets.history import records
from lemon_widgets.history.records import SUFFIX, Record
from lemon_widgets.markdown import inert, plain
from lemon_widgets.messages import text_of
from lemon_widgets.session.core import Core
from lemon_widgets.session.reply import answer_markdown, caption


def export_markdown(core: Core, path: Path) -> Path:
    tree = core.journal.tree
    blocks = [f"# {plain(core.journal.path.name.removesuffix(SUFFIX))}"]
    for node in core.journal.branch.turns():
        asked = [inert(text_of(message)) for message in node.messages if message["role"] == "user"]
        footer = plain(" · ".join(caption(node, tree)))
        blocks += [
            "## You",
            *asked,
            "## Assistant",
            answer_markdown(node.messages),
            footer and f"<sub>{footer}</sub>",
        ]
    return _create(core, path, ("\n\n".join(filter(None, blocks)) + "\n").encode("utf-8", "replace"))


def save_copy(core: Core, path: Path) -> Path:
    """A session file of the conversation that is shown: no other branch, and nothing that was replaced."""
    journal, tree = core.journal, core.journal.tree
    start = journal.head.start
    kept = [start] * bool(start.depth) + journal.branch.turns()
    copied: list[Record] = [*tree.records_of(kept)]
    if start.depth:
        copied[0] = copied[0] | {"parent": None}
    ids = {None, *(node.id for node in kept)}
    for compaction in tree.compactions:
        if {compaction["at"], compaction["through"]} <= ids:
            copied += [*(tree.by_id[key] for key in compaction["summaries"]), compaction]
    state: Record = {"type": "state", "head": journal.head.id, "tools": core.toolbox.enabled}
    if tree.settings_id:
        copied.append(tree.by_id[tree.settings_id])
        state["settings"] = tree.settings_id
    calls = [{"type": "state", "call": call} for call in tree.calls]
    lines = [records.header(None), *{record["id"]: record for record in copied}.values(), *calls, state]
    named = path if path.name.endswith(".jsonl") else path.with_name(path.name + SUFFIX)
    return _create(core, named, b"".join(map(records.to_line, lines)))


def _create(core: Core, path: Path, data: bytes) -> Path:
    try:
        if path.exists():
            raise LemonError(f"{path.name} exists already. Choose another name, or delete it first.")
        write_whole(path, data)
    except OSError as error:
        raise LemonError(f"{path.name} could not be written: {error.strerror}.") from None
    core.events.say(f"Wrote {path.name}.")
    return path
