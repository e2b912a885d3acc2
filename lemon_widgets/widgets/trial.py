"""Try both: the last message, answered under the running preset and under a draft."""

from dataclasses import dataclass, replace
from typing import Any

from lemon_widgets.errors import LemonError, Stopped
from lemon_widgets.presets.preset import Preset
from lemon_widgets.session.facade import Session
from lemon_widgets.session.snapshot import Snapshot, TurnState
from lemon_widgets.widgets.form.texts import draft_of
from lemon_widgets.widgets.part import Part, action
from lemon_widgets.widgets.transcript import last_turn, turn_value
from lemon_widgets.widgets.view import Value, View


@dataclass(frozen=True)
class _Side:
    name: str
    preset: Preset
    state: str = "waiting"
    turn: TurnState | None = None
    error: str = ""


@dataclass
class _Attempt:
    """`stamp` is the browser's name for the draft. `original` is the turn that is asked again."""

    stamp: str
    model: str | None
    original: TurnState
    sides: list[_Side]
    is_over: bool = False


class Trial(Part):
    """Each side is a retry, so both are sent the same history and both stay as branches."""

    def __init__(self, session: Session, view: View) -> None:
        super().__init__(session, view)
        self._run: _Attempt | None = None

    def draw(self, now: Snapshot) -> dict[str, Any]:
        if (run := self._run) and run.is_over and not _is_current(run, now):
            run = self._run = None
        if not run:
            return {"trial": None}
        sides = [
            {
                "name": side.name,
                "state": side.state,
                "error": side.error,
                "turn": side.turn and turn_value(side.turn),
            }
            for side in run.sides
        ]
        about = {"stamp": run.stamp, "depth": run.original.number, "question": run.original.question}
        return {"trial": about | {"sides": sides, "over": run.is_over}}

    @action(waits=True)
    def try_both(self, preset: str, texts: dict[str, str], stamp: str) -> Value:
        draft, now = draft_of(preset, texts), self._session.snapshot(turns=1)
        if not (original := last_turn(now)) or original.question is None:
            raise LemonError("Send a message first: it is the one that is tried.")
        name = draft.name + (" (edited)" if draft.name == now.preset.name else "")
        sides = [_Side(f"{now.preset.name} (running)", now.preset), _Side(name, draft)]
        run = self._run = _Attempt(stamp, now.model_name, original, sides)
        try:
            self._answer(run)
            self._go_to(original)
        finally:
            run.is_over = True
        faults = [f"{side.name}: {fault.rstrip('.')}." for side in run.sides if (fault := _fault(side))]
        return {
            "said": " ".join(faults) or "Both presets answered.",
            "failed": any(s.error for s in run.sides),
        }

    @action(waits=True)
    def use_side(self, side: int) -> Value:
        if not ((run := self._run) and (turn := (chosen := run.sides[side]).turn)):
            raise LemonError("That comparison is out of date. Press Try both again.")
        outcome = self._session.change_preset(chosen.preset)
        self._go_to(turn)
        self._run = None
        return {"said": f"{outcome.message} The conversation goes on from its reply."}

    @action(waits=False)
    def close_trial(self) -> None:
        self._run = None

    def _answer(self, run: _Attempt) -> None:
        stopped = False
        for index, side in enumerate(run.sides):
            if stopped:
                run.sides[index] = replace(side, state="ended", error="Not asked, because of Stop.")
                continue
            run.sides[index], error = replace(side, state="running"), ""
            before = self._session.snapshot().conversation.head
            try:
                reply = self._session.retry(run.original.number, preset=side.preset if index else None)
                stopped = reply.finish_reason == "stopped"
            except LemonError as failure:
                error, stopped = str(failure), isinstance(failure, Stopped)
            turn = last_turn(self._session.snapshot(turns=1))
            run.sides[index] = replace(
                side, state="ended", error=error, turn=turn if turn and turn.id != before else None
            )

    def _go_to(self, turn: TurnState) -> None:
        if (shown := last_turn(self._session.snapshot(turns=1))) and shown.branch != turn.branch:
            self._session.switch_branch(turn.number, turn.branch - shown.branch)


def _is_current(run: _Attempt, now: Snapshot) -> bool:
    same_settings = (now.model_name, now.preset) == (run.model, run.sides[0].preset)
    return same_settings and now.conversation.head == run.original.id and not now.live


def _fault(side: _Side) -> str:
    return side.error or (side.turn.ending if side.turn else "")
