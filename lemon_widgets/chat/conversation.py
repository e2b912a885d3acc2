"""What a user can do with the conversation: ask, go back, branch, replace it and open another."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from lemon_widgets.calls.call import Call, begin_call
from lemon_widgets.calls.options import Options
from lemon_widgets.calls.state import State
from lemon_widgets.chat.answering import answer
from lemon_widgets.chat.question import Question, question_of, turn_at
from lemon_widgets.conversion import pluralized
from lemon_widgets.display.reply import Answered, Reply, reply_of
from lemon_widgets.errors import LemonError, SessionFileError, suggest
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.message_dicts import MessageDict
from lemon_widgets.messages import Attachment, Message
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.replay.position import Choice, position_after
from lemon_widgets.replay.site import Site
from lemon_widgets.storage import conversations, records
from lemon_widgets.storage.blobs import Blobs, blobs_of
from lemon_widgets.storage.keys import key_of
from lemon_widgets.storage.lines import given_history
from lemon_widgets.storage.logfile import read_session
from lemon_widgets.storage.nodes import Node
from lemon_widgets.storage.records import SUFFIX, UNFINISHED, Damage, HistoryRecord
from lemon_widgets.storage.tree import Tree


async def chat(state: State, site: Site | None, question: Question) -> Reply:
    async with begin_call(state, site, question.key, is_message=not question.options.digest) as call:
        head = call.head
        # The same message after a reply that failed, was stopped or never came is another try at it.
        if (call.may_replay or not site) and head.lacks_answer and head.messages[0] == question.message:
            question = question._replace(instead_of=head)
        return _reply(state, await answer(state, call, question), question)


async def ask_again(
    state: State,
    site: Site | None,
    index: int,
    text: str | None,
    preset: Preset | None = None,
    attached: Sequence[Attachment] | None = None,
) -> Reply:
    """Retry a turn, or edit its message, on a new branch. `attached` takes the place of its attachments."""
    key = key_of("again", repr(index), text, *([preset_digest(preset)] if preset else []))
    async with begin_call(state, site, key) as call:
        turn = turn_at(call.head, index)
        message = question_of(turn) if text is None else question_of(turn).with_text(text)
        if attached is not None:
            kept = (part for part in message.parts if not isinstance(part, Attachment))
            message = Message("user", (*kept, *attached))
        question = Question(message, Options(preset), instead_of=turn, is_retry=text is None)
        return _reply(state, await answer(state, call, question), question)


async def try_again(
    state: State, site: Site | None, index: int, preset: Preset | None, after: str | None
) -> tuple[Node | None, LemonError | None]:
    """Retry a turn on a branch that the conversation does not take. Tool calls that the turn `after` made are not run again.

    Returns the new turn, if any of it arrived, and what went wrong.
    """
    async with begin_call(state, site, "") as call:
        turn, error = turn_at(call.head, index), None
        known, earlier = turn.parent.next_turns, call.tree.nodes[after] if after else None
        question = Question(
            question_of(turn), Options(preset), turn, is_retry=True, is_aside=True, results_from=earlier
        )
        try:
            await answer(state, call, question)
        except LemonError as failure:
            error = failure
        return next((node for node in turn.parent.next_turns if node not in known), None), error


def _reply(state: State, answered: Answered, question: Question) -> Reply:
    node, parsed = answered.node, None
    if question.options.structure and node.reply and node.reply.finish_reason not in UNFINISHED:
        parsed = question.options.structure.parse(node.messages[-1].text)
    return reply_of(answered, state.player.run.tree, state.journal.blobs, parsed)


async def undo(state: State, site: Site | None) -> None:
    async with begin_call(state, site, key_of("undo")) as call:
        before = turn_at(call.head, -1).parent
        call.lead_to(call.before.at(before.id), "undo", is_new=not call.recorded())
        state.status.say("The last turn is taken back. It stays in the list of conversations.")


async def switch_branch(state: State, site: Site | None, index: int, by: int) -> None:
    async with begin_call(state, site, key_of("switch", repr(index), repr(by))) as call:
        turn = turn_at(call.head, index)
        # Code steps between the versions that its run has made, not those left by earlier runs.
        made = state.player.heads_so_far if site else []
        own = [
            node
            for head in dict.fromkeys(made)
            if (node := call.tree.nodes[head]).is_turn and node.parent is turn.parent
        ]
        is_own = len(own) > 1 and turn in own
        # The file's versions grow in number, so only the record can tell which of those was meant.
        if not is_own and (step := call.recorded(call.stood_here)):
            call.lead_to(call.before.at(step.head), "open", is_new=False)
            return
        siblings = own if is_own else turn.parent.next_turns
        if not (isinstance(by, int) and 0 <= (wanted := siblings.index(turn) + by) < len(siblings)):
            raise LemonError(
                f"That turn is on branch {siblings.index(turn) + 1} of {len(siblings)}, so it cannot move by {by!r:.20}."
            )
        head = conversations.last_visited(call.tree, siblings[wanted], made).id
        known = call.recorded(lambda step: step.head == head)
        call.lead_to(call.before.at(head), "open", is_new=not known)


async def open_conversation(state: State, site: Site | None, conversation_id: str) -> None:
    async with begin_call(state, site, key_of("open", str(conversation_id))) as call:
        end = conversations.where_left(call.tree, conversation_id, call.head)
        # The conversation has grown since, by the calls that follow this one.
        step = call.recorded()
        call.lead_to(call.before.at(step.head if step else end.id), "open", is_new=not step)


async def rename(state: State, site: Site | None, conversation_id: str, title: str) -> None:
    async with begin_call(state, site, key_of("title", str(conversation_id), title)) as call:
        start = conversations.title_key(call.tree, conversations.last_turn(call.tree, conversation_id))
        is_new = not call.recorded()
        if is_new and call.tree.titles.get(start) != title:
            state.journal.add(records.Title(start=start, text=title))
        call.lead_to(call.before, None, is_new=is_new)


async def set_history(state: State, site: Site | None, messages: list[MessageDict]) -> None:
    digest = fingerprint(messages)
    async with begin_call(state, site, key_of("history", digest)) as call:
        step = call.recorded()
        if end := call.tree.nodes[step.head] if step else _given_here(call, digest):
            call.lead_to(call.before.at(end.id), "open", is_new=False)
            return
        if messages:
            call.refuse_if_only_replaying("no such history at this point.")
        try:
            start, turns = given_history(messages, call.head.id, records.new_id(), records.now())
        except Damage as damage:
            raise LemonError(f"A turn of this history cannot be saved: {damage}.") from None
        is_change = bool(messages or call.head.is_turn or state.journal.path.exists())
        state.journal.add(start, *turns)
        call.lead_to(call.before.at(start.end), "open", is_new=is_change)


async def load(state: State, site: Site | None, path: Path) -> None:
    """Copy another file's conversation into this session's own file."""
    tree, journal = _read(state, path), state.journal
    loaded = position_after(tree.last_step, tree)
    async with begin_call(state, site, key_of("load", loaded.head)) as call:
        try:
            journal.add(*(record for record in tree.records if isinstance(record, records.Identified)))
        except Damage as damage:
            raise SessionFileError(f"{path.name} conflicts with {journal.path.name}: {damage}.") from None
        if lost := journal.blobs.take_from(source := Blobs(path), blobs_of(tree.records)):
            state.status.notice(
                f"{len(lost):,} of the files in {source.folder.name} are missing or altered. "
                "The conversation is loaded without them."
            )
        call.settle_defaults(state.runtime.settings)
        after = loaded._replace(settings=loaded.settings or call.before.settings)
        still_blocked = Choice(blocked=tuple((name, True) for name in call.before.blocked))
        if is_new := not call.recorded():
            journal.add(*_titles(tree, call.tree))
            journal.add(*(record for name, record in tree.off.items() if name not in call.tree.off))
        call.lead_to(still_blocked.applied(after), "open", is_new=is_new)
        # The notebook that made the file may be this one, under another name.
        call.expect_repeats(tree.run_to(tree.last_step))
        state.status.say(f"Loaded {pluralized(call.head.number, 'turn')} from {path.name}.")


def _titles(loaded: Tree, own: Tree) -> Iterator[records.Title]:
    """The titles of a loaded file. Both files' first conversations begin at the root, and each keeps its own."""
    is_shared = any(turn.id not in loaded.nodes for turn in own.root.next_turns)
    for start, text in loaded.titles.items():
        keys = [turn.id for turn in loaded.root.next_turns] if start is None and is_shared else [start]
        yield from (records.Title(start=key, text=text) for key in keys if key not in own.titles)


def _read(state: State, path: Path) -> Tree:
    if not os.path.isfile(path):  # noqa: PTH113 (this one never raises)
        near = suggest(path.name, (file.name for file in path.parent.glob(f"*{SUFFIX}")))
        raise SessionFileError(f"There is no session file {str(path)!r}. {near}")
    tree, file, _ = read_session(path)
    if file.torn:
        state.status.notice(f"The last line of {path.name} is torn, and is left out.")
    return tree


def _given_here(call: Call, digest: str) -> Node | None:
    """The end of the same history, if it was given at this point before."""
    for node in reversed(call.head.children) if call.may_replay else ():
        if isinstance(node.record, HistoryRecord) and node.record.digest == digest:
            return call.tree.nodes.get(node.record.end)
    return None
