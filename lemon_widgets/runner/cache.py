"""The recorded answers of `ask`, `map` and `compare`: which of them answer a call, and saving new ones."""

import functools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.models.loading import Target
from lemon_widgets.presets.settings import Settings, same_model, short_name
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.runner.item import Item
from lemon_widgets.storage.answers import Answer
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.migrations.format4 import is_migrated
from lemon_widgets.storage.records import Renewal, SchemaRecord, new_id

_FAILED = "This failed when it was last asked, and no model can be asked now."


class Scope(NamedTuple):
    """What all requests of one call share."""

    # The session's model, and the mark of its server.
    model: str | None
    server: str
    # The turn that the requests follow.
    after: str | None = None
    template: tuple[str, ...] = ("", "")
    # Its timings are part of the result, and they belong to one server.
    is_timed: bool = False
    # The window as far as it is known without asking.
    window: int | None = None
    # The batches that this cell used when it last ran. They come first, so that its result stays as it was.
    used: frozenset[str] = frozenset()


class Origin(NamedTuple):
    """A model's name and its weights. One result never mixes two."""

    model: str
    identity: ModelIdentity

    def admits(self, other: "Origin") -> bool:
        return same_model(self.model, other.model) and not self.identity.other_weights(other.identity)


class _Found(NamedTuple):
    answer: Answer
    parsed: Any = None
    error: LemonError | None = None


@dataclass
class Cache:
    """One call's view of the file. With `fresh`, only what that call has recorded counts. Unless it `reads`, nothing does."""

    journal: Journal
    scope: Scope
    items: list[Item]
    fresh: bool = False
    reads: bool = True
    # Where requests are worded otherwise than in an earlier format, a view has the answers to just one wording.
    sees_earlier_wording: bool = False

    def __post_init__(self) -> None:
        self._is_reworded = any(item.is_reworded for item in self.items)
        self._must_renew = not self.reads or (self.fresh and not self._is_resuming())

    def replay(self) -> None:
        """Fill in each model's items, if one origin has answered them all at this address."""
        self._in_one_wording(Cache._replay)

    def make_do(self) -> bool:
        """With no model to ask: take failures, and stale answers. Returns whether that leaves no item out."""
        self._in_one_wording(Cache._make_do)
        return all(item.is_done for item in self.items)

    def _in_one_wording(self, fill: Callable[["Cache"], None]) -> None:
        """Answers to the earlier wording count only where they make the whole result."""
        fill(self)
        if self._is_reworded and not all(item.is_done for item in self.items):
            copies = [replace(item) for item in self.items]
            for copy in copies:
                copy.forget()
            fill(replace(self, items=copies, sees_earlier_wording=True))
            for item, copy in zip(self.items, copies, strict=True) if all(c.is_done for c in copies) else ():
                self._fill([(item, copy.answer and _Found(copy.answer, copy.parsed, copy.error))])
                item.stale = copy.stale

    def _replay(self) -> None:
        for items in self._by_model():
            for origin in dict.fromkeys(map(self._origin, self._answers(items[0]))):
                found = self._all(items, functools.partial(self._is_exact, origin=origin))
                if len(found) == len(items):
                    self._fill(zip(items, found, strict=True))
                    break

    def take(self, items: list[Item], origin: Origin, window: int | None) -> None:
        """Keep just the answers that this model, as the server has it now, would stand for."""

        def suits(item: Item, answer: Answer) -> bool:
            made = self._origin(answer)
            is_as_good = not self.scope.is_timed and origin.identity.has_weights_of(made.identity)
            is_same_part = answer.batch.cut_to in (None, window) or window is None
            return (
                origin.admits(made)
                and is_same_part
                and self._has_schema(item, answer)
                and (self._is_from_here(answer) or is_as_good)
            )

        for item in items:
            if item.answer and not suits(item, item.answer):
                item.forget()
        self._fill((item, self._first(item, suits)) for item in items if not item.is_done)

    def take_saved(self) -> None:
        """The answers so far, by the origin that answered last."""
        self._must_renew = self.fresh and not self._renewal()
        for items in self._by_model():
            for origin in self._origins(items)[:1]:
                suits = functools.partial(self._is_exact, origin=origin)
                self._fill((item, self._first(item, suits)) for item in items)
        if self._is_reworded and not (self.sees_earlier_wording or any(i.is_done for i in self.items)):
            replace(self, sees_earlier_wording=True).take_saved()

    def _make_do(self) -> None:
        for items in () if self.fresh else self._by_model():
            origins = self._origins(items)
            for item in items:
                answers = [*self._answers(item), *self._migrated(item.stand_in_key, item)]
                if not item.is_done and answers:
                    found = [self._checked(item, answer) for answer in answers]
                    best = min(
                        found,
                        key=lambda each: (
                            not self._is_exact(item, each.answer, origins[0] if origins else None),
                            bool(each.error),
                        ),
                    )
                    self._fill([(item, best)])
                    is_own = best.answer.record.key in (item.key, item.migrated_key)
                    item.stale = not (is_own and self._is_exact(item, best.answer, origins[0]))

    def has_any(self) -> bool:
        return any(self._answers(item) for item in self.items)

    def save(self, answered: list[tuple[Item, Target]]) -> None:
        """A failure is kept too, but only once, so that a table with bad rows replays with no server.

        Raises `SessionFileError`. The answers then stay in memory.
        """
        journal, filed = self.journal, set[str]()
        with journal.writing():
            if self._must_renew and any(item.is_good for item, _ in answered):
                self._renew(answered[0][1].model)
            for item, target in answered:
                if not item.answer or (item.error and self._has_failed_before(item, target)):
                    continue
                if item.answer.batch.settings not in filed:
                    filed.add(journal.settings_id(Settings(target.model, item.preset)))
                if item.structure:
                    journal.add(SchemaRecord(id=item.structure.id, schema=item.structure.schema))
                journal.blobs.hold_for(item.sent if item.answer.input else ())
                journal.add(*item.answer.records)
        journal.check()

    def _has_failed_before(self, item: Item, target: Target) -> bool:
        origin = Origin(target.model, target.identity)
        return any(self._is_exact(item, answer, origin) for answer in self._answers(item))

    def _renew(self, picked: str) -> None:
        models = {short_name(item.named or picked) for item in self.items}
        self.journal.add(
            Renewal(
                id=new_id(),
                models=tuple(sorted(models)),
                server=self.scope.server,
                after=self.scope.after,
                keys=self._keys,
            )
        )
        self._must_renew = False

    @functools.cached_property
    def _keys(self) -> tuple[str, ...]:
        return tuple(sorted({key for item in self.items for key in (item.key, item.migrated_key) if key}))

    def _renewal(self) -> Renewal | None:
        """The latest renewal of just these requests."""
        wanted, scope = {self._wanted(item) for item in self.items} - {None}, self.scope
        for renewal in reversed(self.journal.tree.renewals):
            has_models = all(any(same_model(model, each) for each in renewal.models) for model in wanted)
            if has_models and (renewal.keys, renewal.server, renewal.after) == (
                self._keys,
                scope.server,
                scope.after,
            ):
                return renewal
        return None

    def _is_resuming(self) -> bool:
        self._must_renew = False
        return bool(self._renewal()) and not all(
            any(map(self._is_from_here, self._answers(item))) for item in self.items
        )

    def _wanted(self, item: Item) -> str | None:
        return item.named or self.scope.model

    def _by_model(self) -> Iterable[list[Item]]:
        groups: dict[str, list[Item]] = {}
        for item in self.items:
            groups.setdefault(item.named, []).append(item)
        return groups.values()

    def _under(self, key: str, item: Item) -> Iterator[Answer]:
        tree, wanted = self.journal.tree, self._wanted(item)
        for answer in reversed(tree.answers.get(key, ()) if self.reads and not self._must_renew else ()):
            if not wanted or same_model(wanted, tree.model_of(answer)):
                yield answer

    def _migrated(self, key: str, item: Item) -> Iterable[Answer]:
        is_seen = self.sees_earlier_wording or not self._is_reworded
        return filter(is_migrated, self._under(key, item)) if is_seen else ()

    def _answers(self, item: Item) -> list[Answer]:
        """What the wanted model has said to the item's request: what this cell has used, and then the latest first."""
        own: Iterable[Answer] = () if self.sees_earlier_wording else self._under(item.key, item)
        if self.scope.is_timed:  # `map` does not time its rows
            own = (
                a
                for a in own
                if not is_migrated(a) and (a.has_failed or a.record.first_token_seconds is not None)
            )
        answers = [*own, *self._migrated(item.migrated_key, item)]
        # A later call may have asked the same again, so of what the cell has used the oldest leads.
        used = [answer for answer in reversed(answers) if answer.batch.id in self.scope.used]
        return [*used, *(answer for answer in answers if answer.batch.id not in self.scope.used)]

    def _origin(self, answer: Answer) -> Origin:
        return Origin(self.journal.tree.model_of(answer), answer.batch.provenance or ModelIdentity())

    def _origins(self, items: list[Item]) -> list[Origin]:
        """Those that have answered any of the items, the latest first."""
        answers = sorted(
            (a for item in items for a in self._answers(item)), key=lambda a: -(a.record.time or 0)
        )
        return list(dict.fromkeys(map(self._origin, answers)))

    def _is_from_here(self, answer: Answer) -> bool:
        return answer.batch.server in (self.scope.server, None)

    def _stays(self, item: Item, answer: Answer) -> bool:
        """Whether the cell has used this answer from another address, whose weights this one is known to have."""
        if answer.batch.id not in self.scope.used or self.scope.is_timed:
            return False
        made = self._origin(answer).identity
        return any(
            self._is_from_here(a) and made.has_weights_of(self._origin(a).identity)
            for a in self._answers(item)
        )

    def _has_schema(self, item: Item, answer: Answer) -> bool:
        return not item.structure or self.journal.tree.schema_id(answer.batch.schema) in (
            item.structure.id,
            None,
        )

    def _is_exact(self, item: Item, answer: Answer, origin: Origin | None) -> bool:
        batch, window = answer.batch, self.scope.window
        has_more_room = batch.cut_to and window and window > batch.cut_to
        return bool(
            origin
            and origin.admits(self._origin(answer))
            and (self._is_from_here(answer) or self._stays(item, answer))
            and self._has_schema(item, answer)
            and batch.after == self.scope.after
            and not has_more_room
        )

    def _checked(self, item: Item, answer: Answer) -> _Found:
        """A model's validators are not in its schema, and may have changed since."""
        record = answer.record
        if answer.has_failed:
            return _Found(answer, error=LemonError(_FAILED))
        try:
            item.check_not_blank(record.text, record.finish_reason)
            return _Found(answer, item.structure and item.structure.parse(record.text, record.finish_reason))
        except InvalidReply as invalid:
            return _Found(answer, error=invalid)

    def _first(self, item: Item, suits: Callable[[Item, Answer], bool]) -> _Found | None:
        same = (a for a in self._answers(item) if a.batch.after == self.scope.after and suits(item, a))
        return next((found for answer in same if not (found := self._checked(item, answer)).error), None)

    def _all(self, items: list[Item], suits: Callable[[Item, Answer], bool]) -> list[_Found]:
        """A good answer for each item, up to the first that has none."""
        found = []
        for item in items:
            if not (each := self._first(item, suits)):
                break
            found.append(each)
        return found

    def _fill(self, pairs: Iterable[tuple[Item, _Found | None]]) -> None:
        for item, found in pairs:
            if found:
                item.answer, item.parsed, item.error = found
                item.model, item.replayed = self.journal.tree.model_of(found.answer), True
