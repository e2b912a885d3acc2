"""A tuning in the session file. Its result is recorded, so that it replays whatever search a later release has."""

from dataclasses import replace
from typing import Any

from lemon_widgets.calls.call import begin_batch
from lemon_widgets.calls.lookup import Recorded, replayed
from lemon_widgets.calls.state import State
from lemon_widgets.display.cell import CellOutput
from lemon_widgets.evaluation.cases import Case
from lemon_widgets.evaluation.matching import plain
from lemon_widgets.evaluation.row import Row
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.preset import as_data
from lemon_widgets.presets.settings import preset_digest, same_model, short_name
from lemon_widgets.replay.site import Site, current_site
from lemon_widgets.storage.records import TunedPreset, TuningRecord, new_id
from lemon_widgets.tuning.candidates import Candidate, examples_from
from lemon_widgets.tuning.problem import Problem
from lemon_widgets.tuning.trials import Finding, Trials


class Recording:
    """Finds and writes the record of one call. Its key follows from the call's arguments, in any order of the rows."""

    def __init__(self, state: State, problem: Problem, model: str) -> None:
        self._state, self._problem, self._model = state, problem, model
        contents = {case.number: _content(case) for case in problem.cases.cases}
        # The file never holds this, so a row's name cannot be used to test a guess at its values.
        secret = fingerprint(sorted(set(contents.values())))
        self._names = {number: fingerprint([secret, content])[:10] for number, content in contents.items()}
        self._cases = {self._names[case.number]: case for case in reversed(problem.cases.cases)}
        starts = [[start.preset.name, preset_digest(start.preset)] for start in problem.starts]
        options = [problem.holdout, problem.max_requests, problem.scoring.sources, problem.embedding_model]
        self._key = fingerprint([secret, starts, options])

    def replay(self, trials: Trials, output: CellOutput) -> Finding | None:
        """The recorded result with its held-out rows, if the file has one and those rows score as they did."""
        if not (record := self._state.wait(self._find(current_site()), output)):
            return None
        result = self._candidate(record.result) if record.result else None
        cases = sorted((self._cases[name] for name in record.held_out), key=lambda case: case.number)
        last = record.options[-1].examples if record.options else None
        options = [self._candidate(replace(each, examples=last)) for each in record.options]
        found = trials.tested(result, options, cases, trials.rows)
        found = found._replace(trials=list(record.trials), vote=record.vote, requests=record.requests)
        return found if self._scores(found) == record.scores else None

    def save(self, found: Finding, trials: Trials, output: CellOutput) -> None:
        if not (trials.latest and (answer := trials.latest.answer)):
            return
        options = [self._changes(candidate) for candidate, _ in found.options]
        record = TuningRecord(
            id=new_id(),
            key=self._key,
            model=short_name(trials.latest.model),
            provenance=answer.batch.provenance,
            server=answer.batch.server,
            result=found.result and self._changes(found.result),
            options=(*(replace(each, examples=None) for each in options[:-1]), *options[-1:]),
            held_out=tuple(self._names[row.case] for row in found.before),
            scores=self._scores(found),
            trials=tuple(found.trials),
            vote=found.vote,
            requests=found.requests,
        )
        self._state.wait(self._write(current_site(), record), output)

    async def _find(self, site: Site | None) -> TuningRecord | None:
        state = self._state
        async with begin_batch(state, site) as call:
            wanted = self._model or state.runtime.model
            same = (
                Recorded(record, record.model, record.provenance, record.server, can_verify=True)
                for record in reversed(call.tree.tunings)
                if record.key == self._key and same_model(record.model, wanted or record.model)
            )
            if found := await replayed(state, state.selection.mode, same):
                call.note_used([found.value], is_new=False)
            return found.value if found else None

    async def _write(self, site: Site | None, record: TuningRecord) -> None:
        async with begin_batch(self._state, site) as call:
            if not call.may_only_replay:
                self._state.journal.write(record)
                call.note_used([record], is_new=True)

    def _changes(self, candidate: Candidate) -> TunedPreset:
        old, new = as_data(self._problem.starts[candidate.start].preset), as_data(candidate.preset)
        fields = {
            key: new.get(key) for key in old | new if key != "examples" and new.get(key) != old.get(key)
        }
        rows = None if candidate.rows is None else tuple(self._names[number] for number in candidate.rows)
        return TunedPreset(start=candidate.start, examples=rows, fields=fields)

    def _candidate(self, tuned: TunedPreset) -> Candidate:
        changes: dict[str, Any] = dict(tuned.fields)
        if tuned.examples is not None:
            rows = examples_from(self._problem, tuned.start, [self._cases[name] for name in tuned.examples])
            changes["examples"] = [row.pair for row in rows]
        return Candidate(tuned.start, self._problem.starts[tuned.start].preset.replace(**changes))

    def _scores(self, found: Finding) -> str:
        sides: list[list[Row]] = [found.before, found.after]
        return fingerprint([{self._names[row.case]: row.score for row in rows} for rows in sides])


def _content(case: Case) -> str:
    return fingerprint(
        [
            *(each if isinstance(each, str) else each.identity for each in case.asked),
            str(plain(case.expected)),
        ]
    )
