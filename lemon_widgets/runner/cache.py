"""The answers that a session file holds for a batch: which of them may be replayed, and saving new ones."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from lemon_widgets.calls.call import Call
from lemon_widgets.calls.lookup import Recorded
from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.settings import Settings, same_model, short_name
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.runner.batch import Batch, Item, Outcome
from lemon_widgets.runner.task import BatchRequest, Task
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.migrations.format4 import EarlierKeys, EarlierRequests, is_migrated
from lemon_widgets.storage.records import Renewal, SchemaRecord, new_id

_FAILED = "This failed when it was last asked, and no model can be asked now."


class Origin(NamedTuple):
    """A model's name and its weights. One result never mixes two."""

    model: str
    identity: ModelIdentity

    def admits(self, other: "Origin") -> bool:
        return same_model(self.model, other.model) and not self.identity.other_weights(other.identity)


class Cache:
    """One batch's view of the session file. Its methods give the batch's items their recorded outcomes.

    A call with `fresh=True` writes a *renewal*, after which the older answers to its requests no longer count.
    """

    def __init__(self, call: Call, batch: Batch) -> None:
        state, self._batch = call.state, batch
        self._journal, self._status, self._items = state.journal, state.status, batch.items
        self._model, self._address = state.runtime.model, state.runtime.server.address_digest
        self._address_line, self._after = state.address_lines.digest, batch.after
        self._is_timed = batch.speed == "compared"
        # The context window, as far as it is known without asking the server.
        self._window = None if self._is_timed else state.runtime.loader.stated_window
        # The records of batches that this cell used when it last ran. They come first, so that its result stays.
        self._used = frozenset(state.player.uses.recorded(call.site))
        tasks = {item.request.task for item in self._items}
        self._earlier = {task: _in_earlier_formats(task) for task in tasks if task}
        self._is_reworded = any(each.is_reworded for each in self._earlier.values())
        # Answers to the wording of earlier formats are never mixed with those to today's.
        self._sees_earlier_wording = self._must_renew = False
        self._must_renew = not state.selection.mode or (batch.fresh and not self._is_resuming())

    def whole(self) -> Iterator[Recorded[list[Item]]]:
        """The batch, if for each of its models one origin has answered every item at this address."""
        self._in_one_wording(self._replay)
        if not self._batch.missing:
            yield Recorded(self._items)

    def make_do(self) -> list[Item] | None:
        """The batch for when no model can be asked, with recorded failures and stale answers, if those complete it."""
        if any(item.outcome and not item.outcome.replayed for item in self._items):
            return None
        self._in_one_wording(self._make_do)
        if self._batch.missing:
            return None
        if any(item.outcome and item.outcome.stale for item in self._items):
            self._status.notice(
                "Some of these replies are stale: they were made for an earlier version of this call, "
                "or at another address, and no model could be asked."
            )
        return self._items

    def take(self, items: list[Item], origin: Origin, window: int | None) -> None:
        """Give these items just the answers that the model could have made as the server has it now."""

        def suits(request: BatchRequest, answer: Answer) -> bool:
            made = self._origin(answer)
            is_as_good = not self._is_timed and origin.identity.has_weights_of(made.identity)
            is_same_part = answer.batch.cut_to in (None, window) or window is None
            return (
                origin.admits(made)
                and is_same_part
                and not thought_by_default(request, answer)
                and self._has_schema(request, answer)
                and (self._is_from_here(answer) or is_as_good)
            )

        for item in items:
            if not item.outcome or (item.outcome.answer and not suits(item.request, item.outcome.answer)):
                item.outcome = self._first(item.request, suits)

    def take_saved(self) -> None:
        """Give the items the answers so far, by the origin that answered last."""
        self._must_renew |= self._batch.fresh and not self._renewal()
        for sees_earlier_wording in (False, True) if self._is_reworded else (False,):
            self._sees_earlier_wording = sees_earlier_wording
            for items in _by_model(self._items):
                for origin in self._origins(items)[:1]:
                    for item in items:
                        item.outcome = self._first(
                            item.request, functools.partial(self._is_exact, origin=origin)
                        )
            if any(item.outcome for item in self._items):
                return

    def has_any(self) -> bool:
        return any(self._answers(item.request) for item in self._items)

    def save(self, answered: list[tuple[Item, Target]]) -> None:
        """Write new outcomes. A failure is kept too, but only once, so that a table with bad rows replays with no server.

        Raises `SessionFileError`. The answers then stay in memory.
        """
        journal, filed = self._journal, set[str]()
        with journal.writing():
            if self._must_renew and any(item.is_good for item, _ in answered):
                self._renew(answered[0][1].model)
            for item, target in answered:
                request, answer = item.request, item.outcome and item.outcome.answer
                if not answer or (not item.is_good and self._is_recorded(request, target)):
                    continue
                if answer.batch.settings not in filed:
                    filed.add(journal.settings_id(Settings(target.model, request.preset)))
                if request.structure:
                    journal.add(SchemaRecord(id=request.structure.id, schema=request.structure.schema))
                journal.blobs.hold_for(item.outcome.attached if item.outcome and answer.input else ())
                journal.add(*answer.records)
        journal.check()

    def _in_one_wording(self, fill: Callable[[list[Item]], None]) -> None:
        """Answers to the earlier wording count only where they make the whole result."""
        fill(self._items)
        if self._is_reworded and self._batch.missing:
            copies, self._sees_earlier_wording = [Item(item.request) for item in self._items], True
            fill(copies)
            self._sees_earlier_wording = False
            if all(copy.outcome for copy in copies):
                for item, copy in zip(self._items, copies, strict=True):
                    item.outcome = copy.outcome

    def _replay(self, all_items: list[Item]) -> None:
        for items in _by_model(all_items):
            for origin in dict.fromkeys(map(self._origin, self._answers(items[0].request))):
                suits = functools.partial(self._is_exact, origin=origin)
                found = list(itertools.takewhile(bool, (self._first(item.request, suits) for item in items)))
                if len(found) == len(items):
                    for item, outcome in zip(items, found, strict=True):
                        item.outcome = outcome
                    break

    def _make_do(self, all_items: list[Item]) -> None:
        for items in () if self._batch.fresh else _by_model(all_items):
            latest = next(iter(self._origins(items)), None)
            for item in (item for item in items if not item.outcome):
                request, keys = item.request, self._earlier_keys(item.request)
                answers = [*self._answers(request), *self._migrated(keys.stand_in, request)]
                found = [(self._is_exact(request, a, latest), self._outcome(request, a), a) for a in answers]
                if found:
                    is_exact, best, answer = min(found, key=lambda each: (not each[0], bool(each[1].error)))
                    is_own = answer.record.key in (request.key, keys.own)
                    item.outcome = best._replace(stale=not (is_own and is_exact))

    def _is_recorded(self, request: BatchRequest, target: Target) -> bool:
        origin = Origin(target.model, target.identity)
        return any(self._is_exact(request, answer, origin) for answer in self._answers(request))

    def _renew(self, picked: str) -> None:
        models = tuple(sorted({short_name(item.request.model or picked) for item in self._items}))
        self._journal.add(
            Renewal(id=new_id(), models=models, server=self._address, after=self._after, keys=self._keys)
        )
        self._must_renew = False

    @functools.cached_property
    def _keys(self) -> tuple[str, ...]:
        requests = (item.request for item in self._items)
        return tuple(sorted({key for r in requests for key in (r.key, self._earlier_keys(r).own) if key}))

    def _renewal(self) -> Renewal | None:
        """The latest renewal of just these requests."""
        wanted = {item.request.model or self._model for item in self._items} - {None}
        for renewal in reversed(self._journal.tree.renewals):
            has_models = all(any(same_model(model, each) for each in renewal.models) for model in wanted)
            if has_models and (renewal.keys, renewal.server, renewal.after) == (
                self._keys,
                self._address,
                self._after,
            ):
                return renewal
        return None

    def _is_resuming(self) -> bool:
        """Whether an earlier call with `fresh=True` was interrupted before it had answered all of these."""
        return bool(self._renewal()) and not all(
            any(map(self._is_from_here, self._answers(item.request))) for item in self._items
        )

    def _earlier_keys(self, request: BatchRequest) -> EarlierKeys:
        if not (request.task and (earlier := self._earlier[request.task]).could_be_made):
            return EarlierKeys()
        if self._is_timed:
            history = [True, *self._batch.history.edits] if self._batch.history else []
            return earlier.of_comparison(
                request.message, request.repeat, request.copy, history, self._address_line
            )
        return earlier.of_row(request.identity)

    def _under(self, key: str, request: BatchRequest) -> Iterator[Answer]:
        tree, wanted = self._journal.tree, request.model or self._model
        for answer in reversed(() if self._must_renew else tree.answers.get(key, ())):
            if not wanted or same_model(wanted, tree.model_of(answer)):
                yield answer

    def _migrated(self, key: str, request: BatchRequest) -> Iterable[Answer]:
        is_seen = self._sees_earlier_wording or not self._is_reworded
        return filter(is_migrated, self._under(key, request)) if is_seen else ()

    def _answers(self, request: BatchRequest) -> list[Answer]:
        """What the wanted model has said to a request: what this cell has used, and then the latest first."""
        answers = [] if self._sees_earlier_wording else list(self._under(request.key, request))
        if self._is_timed:  # `map` does not time its rows
            answers = [
                a
                for a in answers
                if not is_migrated(a) and (a.has_failed or a.record.first_token_seconds is not None)
            ]
        if self._journal.tree.has_migrated_answers:
            answers += self._migrated(self._earlier_keys(request).own, request)
        # A later call may have asked the same again, so the answer that this cell got first comes first.
        used = [answer for answer in reversed(answers) if answer.batch.id in self._used]
        return [*used, *(answer for answer in answers if answer.batch.id not in self._used)]

    def _origin(self, answer: Answer) -> Origin:
        return Origin(self._journal.tree.model_of(answer), answer.batch.provenance or ModelIdentity())

    def _origins(self, items: list[Item]) -> list[Origin]:
        """Those that have answered any of the items, the latest first."""
        answers = [answer for item in items for answer in self._answers(item.request)]
        return list(dict.fromkeys(map(self._origin, sorted(answers, key=lambda a: -(a.record.time or 0)))))

    def _is_from_here(self, answer: Answer) -> bool:
        return answer.batch.server in (self._address, None)

    def _is_kept_from_elsewhere(self, request: BatchRequest, answer: Answer) -> bool:
        """Whether the cell has used this answer from another address, whose weights this one is known to have."""
        if answer.batch.id not in self._used or self._is_timed:
            return False
        made = self._origin(answer).identity
        return any(
            self._is_from_here(a) and made.has_weights_of(self._origin(a).identity)
            for a in self._answers(request)
        )

    def _has_schema(self, request: BatchRequest, answer: Answer) -> bool:
        structure = request.structure
        return not structure or self._journal.tree.schema_id(answer.batch.schema) in (structure.id, None)

    def _is_exact(self, request: BatchRequest, answer: Answer, origin: Origin | None) -> bool:
        """Whether an answer was made by this origin for just this request, as far as is known without asking."""
        batch = answer.batch
        would_send_more = batch.cut_to and self._window and self._window > batch.cut_to
        return bool(
            origin
            and origin.admits(self._origin(answer))
            and (self._is_from_here(answer) or self._is_kept_from_elsewhere(request, answer))
            and self._has_schema(request, answer)
            and batch.after == self._after
            and not would_send_more
        )

    def _outcome(self, request: BatchRequest, answer: Answer) -> Outcome:
        """A recorded reply is parsed again, since a pydantic model's validators may have changed."""
        record, parsed, error = answer.record, None, LemonError(_FAILED) if answer.has_failed else None
        try:
            if not error:
                request.check_not_blank(record.text, record.finish_reason)
                parsed = request.structure and request.structure.parse(record.text, record.finish_reason)
        except InvalidReply as invalid:
            error = invalid
        return Outcome(self._journal.tree.model_of(answer), answer, parsed, error, replayed=True)

    def _first(self, request: BatchRequest, suits: Callable[[BatchRequest, Answer], bool]) -> Outcome | None:
        """The first good answer that suits."""
        same = (a for a in self._answers(request) if a.batch.after == self._after and suits(request, a))
        return next((found for answer in same if not (found := self._outcome(request, answer)).error), None)


def thought_by_default(request: BatchRequest, answer: Answer) -> bool:
    """Whether a label was made with thinking, where the same request is now asked without."""
    is_unset = request.asked_for == "label" and request.preset.sampling.thinking is None
    return is_unset and bool(answer.record.reasoning) and not answer.batch.thinking_off


def _by_model(items: list[Item]) -> Iterable[list[Item]]:
    groups: dict[str, list[Item]] = {}
    for item in items:
        groups.setdefault(item.request.model, []).append(item)
    return groups.values()


def _in_earlier_formats(task: Task) -> EarlierRequests:
    is_reworded = task.sets_temperature or task.asked_for != "reply"
    schema = task.structure.digest if task.structure else None
    return EarlierRequests(task.preset, schema, is_reworded=is_reworded, confidence=task.confidence)
