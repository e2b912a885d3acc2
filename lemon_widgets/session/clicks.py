"""Playing the user's clicks again, after the cell that they followed. That never asks a model, or runs a tool."""

from lemon_widgets.replay.clicks import Click, ClickCheck
from lemon_widgets.replay.player import Player
from lemon_widgets.replay.position import Choice
from lemon_widgets.replay.selection import Selection
from lemon_widgets.session.call import Call


class ClickPlayer:
    def __init__(self, player: Player, selection: Selection) -> None:
        self._player, self._selection = player, selection

    async def play(self, clicks: list[Click]) -> None:
        if not clicks:
            return
        player, selection = self._player, self._selection
        before, check = player.position(selection), ClickCheck(player.run.tree)
        for click in clicks:
            call = Call(player, selection, None, click.first.call, click)
            if check.applies(click, call.before):
                choice = click.choice(call.tree)
                place = (
                    call.before if click.is_choice else call.before.at(click.latest.head, click.latest.edits)
                )
                call.lead_to(
                    choice.applied(place),
                    click.first.click,
                    is_new=False,
                    choice=None if click.is_message else choice,
                )
        after, played = (
            player.position(selection),
            [click for click in clicks if click not in check.lapsed],
        )
        if done := _described(played, Choice.between(before, after), moved=after.head != before.head):
            selection.status.notice(f"Played again from the panel: {done}.")
        player.lapse(selection, check.lapsed)


def _described(clicks: list[Click], change: Choice, *, moved: bool) -> str:
    messages = sum(click.is_message for click in clicks)
    went_elsewhere = moved and any(click.first.click in ("open", "undo") for click in clicks)
    parts = [
        f"{messages:,} message{'' if messages == 1 else 's'}" if messages else "",
        "a change of branch or conversation" if went_elsewhere else "",
        change.words,
    ]
    return ", ".join(filter(None, parts))
