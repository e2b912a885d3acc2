"""The open sessions of this kernel.

Those with the same file share a `Player`, which hears when each cell ends.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from lemon_widgets.replay.player import Player
from lemon_widgets.replay.site import Site, calling_line, current_site, shell


class Key(NamedTuple):
    """Sessions with equal keys share a player. One that only replays must not move another's conversation."""

    path: Path
    only_replays: bool
    saves: bool = True


class _Member(NamedTuple):
    """An open session: the cell that made it, and callbacks for a cell's end and for closing it."""

    made_at: Site
    cell_ended: Callable[[Site, bool], None]
    replace: Callable[[], None]


class _Shared:
    def __init__(self, player: Player, made_at: Site) -> None:
        self.player, self.made_at = player, made_at
        self.made_on = calling_line()
        self.members: list[_Member] = []


_shared: dict[Key, _Shared] = {}


def player_for(key: Key, site: Site | None, make: Callable[[], Player]) -> Player:
    """The player for a new session: the one that this kernel has for the file, or else a new one.

    When the cell that made a player runs again, it gets a new one, and its earlier sessions are closed.
    """
    if not (site and site.execution):
        return make()
    shared = _shared.get(key)
    for member in list(shared.members) if shared else ():
        if _is_again(site, member.made_at):
            member.replace()
    if shared and not _is_again(site, shared.made_at) and not shared.player.journal.is_deleted:
        return shared.player
    _shared[key] = _Shared(player := make(), site)
    if shared:
        player.note_begun_again()
    if _cell_ended not in shell().events.callbacks["post_run_cell"]:
        shell().events.register("post_run_cell", _cell_ended)
    return player


def repeats_the_first(key: Key) -> bool:
    """Whether the line that is making a session also made the file's first one, as in a function or a loop."""
    return key in _shared and _shared[key].made_on == calling_line()


def others_on(key: Key, site: Site | None) -> bool:
    """Whether another cell has a session open on this file."""
    members = _shared[key].members if key in _shared else []
    return bool(site) and any(member.made_at.cell != (site and site.cell) for member in members)


def enrol(
    key: Key, site: Site | None, cell_ended: Callable[[Site, bool], None], replace: Callable[[], None]
) -> Callable[[], None]:
    """Add a session whose player came from `player_for`. Returns the function that removes it."""
    if not (site and site.execution):
        return lambda: None
    members, member = _shared[key].members, _Member(site, cell_ended, replace)
    members.append(member)
    return lambda: members.remove(member) if member in members else None


def _is_again(site: Site, earlier: Site) -> bool:
    """Whether `site` is a later execution of the same cell as `earlier`."""
    same_cell = site.cell == earlier.cell or (not site.by_hand and site.source == earlier.source)
    return same_cell and site.execution != earlier.execution


def _cell_ended(result: Any) -> None:
    if not (site := current_site()):
        return
    for shared in list(_shared.values()):
        for member in shared.members[:1]:
            member.cell_ended(site, not (result and result.success))
        shared.player.note_executed(site)
