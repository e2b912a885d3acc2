"""Try both: the last message, answered under the running preset and under a draft."""

import functools
import random
from dataclasses import dataclass, replace
from typing import Any

from lemon_widgets import loop
from lemon_widgets.chat.conversation import try_again
from lemon_widgets.errors import LemonError, Stopped
from lemon_widgets.media.making import last_picture_prompt
from lemon_widgets.media.results import Picture, data_url
from lemon_widgets.presets.preset import Preset
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot, TurnState, turn_state
from lemon_widgets.widgets.form.texts import draft_of
from lemon_widgets.widgets.gallery import gallery_of, task_of
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.transcript import last_turn, turn_value
from lemon_widgets.widgets.view import Value, View
from lemon_widgets.widgets.wording import for_panel


@dataclass(frozen=True)
class _Side:
    name: str
    preset: Preset
    state: str = "waiting"
    turn: TurnState | None = None
    error: str = ""
    picture: Value | None = None
    made: Picture | None = None


@dataclass
class _Attempt:
    """`stamp` is the browser's name for the draft. `original` is the turn that is asked again, and None for a picture."""

    stamp: str
    model: str | None
    question: str
    original: TurnState | None
    sides: list[_Side]
    is_over: bool = False
    # Only the chosen picture is left, for a panel that has no chat to show it in.
    is_chosen: bool = False


class TryBothPart(Part):
    """Both sides are sent the same history, and stay as branches. The conversation moves only when one is chosen."""

    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._attempt: _Attempt | None = None

    def draw(self, now: Snapshot) -> dict[str, Any]:
        if (attempt := self._attempt) and attempt.is_over and not _is_current(attempt, now):
            attempt = self._attempt = None
        if not attempt:
            return {"trial": None}
        sides = [
            {
                "name": side.name,
                "state": side.state,
                "error": for_panel(side.error),
                "turn": side.turn and turn_value(side.turn),
                "picture": side.picture,
            }
            for side in attempt.sides
        ]
        about = {
            "stamp": attempt.stamp,
            "depth": attempt.original.number if attempt.original else now.conversation.length,
            "question": attempt.question,
        }
        return {"trial": about | {"sides": sides, "over": attempt.is_over, "chosen": attempt.is_chosen}}

    @action(waits=True)
    def try_both(self, preset: str, texts: dict[str, str], stamp: str) -> Value:
        draft, now = draft_of(preset, texts), self._session.snapshot(turns=1)
        draws = task_of(now.model) == "image"
        original = None if draws else last_turn(now)
        question = last_picture_prompt(self._state) if draws else original.question if original else None
        if question is None:
            raise LemonError("Send a message first: it is the one that is tried.")
        name = draft.name + (" (edited)" if draft.name == now.preset.name else "")
        sides = [_Side(f"{now.preset.name} (running)", now.preset), _Side(name, draft)]
        attempt = self._attempt = _Attempt(stamp, now.model_name, question, original, sides)
        try:
            self._answer(attempt)
        finally:
            attempt.is_over = True
        faults = [f"{side.name}: {fault.rstrip('.')}." for side in attempt.sides if (fault := _fault(side))]
        return {
            "said": " ".join(faults) or "Both presets answered.",
            "failed": any(s.error for s in attempt.sides),
            "evident": not any(side.error for side in attempt.sides),
        }

    @action(waits=True)
    def use_side(self, side: int) -> Value:
        if not ((attempt := self._attempt) and ((chosen := attempt.sides[side]).turn or chosen.picture)):
            raise LemonError("That comparison is out of date. Press Try both again.")
        outcome = self._session.change_preset(chosen.preset)
        if chosen.turn:
            self._go_to(chosen.turn)
        self._attempt = replace(attempt, sides=[chosen], is_chosen=True) if chosen.made else None
        if chosen.made and not attempt.is_chosen:
            gallery_of(self._session).keep("image", attempt.question, chosen.made)
        return {
            "said": outcome.message + (" The conversation goes on from its reply." if chosen.turn else "")
        }

    @action(waits=False)
    def close_trial(self) -> None:
        self._attempt = None

    def _answer(self, attempt: _Attempt) -> None:
        stopped, seed = False, attempt.sides[0].preset.sampling.seed
        seed = random.randrange(2**31) if seed in (None, -1) else seed
        for index, side in enumerate(attempt.sides):
            if stopped:
                attempt.sides[index] = replace(side, state="ended", error="Not asked, because of Stop.")
                continue
            attempt.sides[index] = replace(side, state="running")
            first, turn, error, picture, made = attempt.sides[0].turn, None, None, None, None
            try:
                if attempt.original:
                    node, error = self._state.run(
                        try_again, attempt.original.number, side.preset if index else None, first and first.id
                    )
                    turn = loop.call(functools.partial(turn_state, self._state, node)) if node else None
                else:
                    made = self._session.draw(attempt.question, preset=side.preset, seed=seed)
                    picture = {"url": data_url(made), "caption": f"seed {seed} · {made.seconds:,.1f} s"}
            except LemonError as failure:
                turn, error = None, failure
            stopped = isinstance(error, Stopped) or bool(turn and turn.ending == "stopped")
            attempt.sides[index] = replace(
                side, state="ended", error=str(error or ""), turn=turn, picture=picture, made=made
            )

    def _go_to(self, turn: TurnState) -> None:
        if (shown := last_turn(self._session.snapshot(turns=1))) and shown.branch != turn.branch:
            self._session.switch_branch(turn.number, turn.branch - shown.branch)


def _is_current(attempt: _Attempt, now: Snapshot) -> bool:
    same_settings = (now.model_name, now.preset) == (attempt.model, attempt.sides[0].preset)
    is_same_turn = not attempt.original or now.conversation.head == attempt.original.id
    return same_settings and is_same_turn and not now.live


def _fault(side: _Side) -> str:
    return side.error or (side.turn.ending if side.turn else "")
