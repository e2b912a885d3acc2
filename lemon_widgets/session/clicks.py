"""Playing the user's clicks again, after the cell that they followed."""

import asyncio

from lemon_widgets.errors import LemonError
from lemon_widgets.replay.clicks import Click
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Choice, position_before
from lemon_widgets.replay.selection import Selection
from lemon_widgets.session.asking import Asker, Question
from lemon_widgets.session.call import Call
from lemon_widgets.session.lookup import question_of
from lemon_widgets.session.summaries import Summaries
from lemon_widgets.storage.nodes import Node


class _Lapsed(Exception):
    """What a click acted on is no longer there."""


class ClickPlayer:
    def __init__(self, player: Player, selection: Selection, asker: Asker, summaries: Summaries) -> None:
        self._player, self._selection, self._asker, self._summaries = player, selection, asker, summaries

    async def play(self, clicks: list[Click]) -> None:
        """Whatever is not played now, after a fault or an interrupt, is tried again by the next run."""
        if not clicks:
            return
        player, selection, status = self._player, self._selection, self._selection.status
        before = player.position(selection)
        player.skip(clicks)
        with status.working("Playing your actions in the panel again"):
            for click in clicks:
                try:
                    await self._play(Call(player, selection, None, click.first.call, click), click)
                except _Lapsed as lapsed:
                    player.withdraw(selection, click)
                    status.notice(f"An action of yours in the panel is dropped, because {lapsed}.")
                except LemonError as error:
                    status.notice(f"An action of yours in the panel could not be played again. {error}")
        after = player.position(selection)
        if done := _described(clicks, Choice.between(before, after), moved=after.head != before.head):
            status.notice(f"Played again from the panel: {done}.")

    async def _play(self, call: Call, click: Click) -> None:
        kind, here = click.first.click, call.before
        if kind in ("say", "retry"):
            answered = await self._asker.answer(call, self._question(call, click))
            if (
                not answered.replayed
                and answered.node.reply
                and answered.node.reply.finish_reason == "stopped"
            ):
                raise asyncio.CancelledError
        elif kind == "compact":
            await self._summaries.compact(call)
        elif kind == "summary":
            if not self._summaries.replay(call, "summary"):
                raise _Lapsed("it changed the summary of turns that have changed since")
        elif kind == "undo":
            call.lead_to(here.at(self._same_turn(call, _stood_at(call, click)).parent.id), kind, is_new=False)
        else:
            choice = click.choice(call.tree)
            place = here.at(self._player.head_for(click.latest.head)) if kind == "open" else here
            call.lead_to(choice.applied(place), kind, is_new=False, choice=choice)

    def _question(self, call: Call, click: Click) -> Question:
        """The same message, or the same edit or retry."""
        turn, replaced = call.tree.nodes[click.latest.head], _stood_at(call, click)
        if turn.reply and turn.reply.schema and not call.stood_here(click.latest):
            raise _Lapsed("it asked for a schema, which the file does not hold")
        while replaced.depth > turn.depth:
            replaced = replaced.parent
        instead_of = (
            self._same_turn(call, replaced) if replaced.is_turn and replaced.parent is turn.parent else None
        )
        one_off = (
            call.tree.settings[turn.reply.settings].preset if turn.reply and turn.reply.one_off else None
        )
        if instead_of and click.first.click == "retry":
            return Question(question_of(instead_of), one_off, instead_of=instead_of, is_retry=True)
        return Question(question_of(turn), one_off, instead_of=instead_of)

    def _same_turn(self, call: Call, recorded: Node) -> Node:
        """A recorded turn as it now stands in the conversation: itself, asked again, or edited in its cell."""
        turns = self._player.run.branch.turns()[::-1]
        same = [turn for turn in turns if turn.id in (recorded.id, self._player.head_for(recorded.id))]
        same += [turn for turn in turns if turn.messages[:1] == recorded.messages[:1]]
        if not same:
            raise _Lapsed("the turn that it changed is no longer in the conversation")
        return same[0]


def _stood_at(call: Call, click: Click) -> Node:
    return call.tree.nodes[position_before(click.latest, call.tree).head]


def _described(clicks: list[Click], change: Choice, *, moved: bool) -> str:
    messages = sum(click.first.click in ("say", "retry") for click in clicks)
    went_elsewhere = moved and any(click.first.click in ("open", "undo") for click in clicks)
    parts = [
        f"{messages:,} message{'s' if messages != 1 else ''}" if messages else "",
        "a change of branch or conversation" if went_elsewhere else "",
        f"the model {change.model}" if change.model else "",
        f"the preset {change.preset.preset.name}" if change.preset else "",
        *(f"{name} {'on' if on else 'off'}" for name, on in (*change.servers, *change.tools)),
    ]
    return ", ".join(filter(None, parts))
