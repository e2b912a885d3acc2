"""A batch's replies in the session file: finding the recorded ones, and saving new ones as they arrive."""

import asyncio
import time
from dataclasses import replace

from lemon_widgets.errors import InvalidReply, LemonError
from lemon_widgets.models.weights import WeightsCheck
from lemon_widgets.presets.settings import Settings, same_model
from lemon_widgets.runner.item import Item
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import AnswerRecord, SchemaRecord

# Replies that arrive within this time of a write share the next one, which spares a lock and an fsync for each.
_SECONDS_BETWEEN_WRITES = 0.1
_FAILED = "This failed when it was last asked, and no model can be asked now."


class Cache:
    def __init__(
        self,
        journal: Journal,
        weights: WeightsCheck,
        model: str | None,
        *,
        after: str | None = None,
        server: str | None = None,
    ) -> None:
        """`model` is the session's. `after` is the turn that the requests follow, and `server` a server's mark."""
        self._journal, self._weights, self._model = journal, weights, model
        self._after, self._server = after, server
        self._unsaved: list[tuple[Item, AnswerRecord, Settings]] = []
        self._timer: asyncio.TimerHandle | None = None
        self._written_at = 0.0
        self._matches: dict[tuple[str | None, str, str | None], bool] = {}

    def replay(self, items: list[Item]) -> None:
        """Give each item the latest good reply that was recorded for exactly its request."""
        for item in items:
            for run in self._runs(item, item.key):
                if (
                    run.after == self._after
                    and (run.server or "") == (self._server or "")
                    and self._fill(item, run)
                ):
                    break

    def make_do(self, items: list[Item]) -> bool:
        """With no model to ask: take stale replies, and failures. Returns whether that leaves no item out."""
        for item in items:
            runs = self._runs(item, item.key) or self._runs(item, item.twin)
            runs = [run for run in runs if run.server in (self._server, None)]
            if any(self._fill(item, run) for run in runs):
                item.stale = True
            elif runs:
                self._fill(item, runs[0], even_if_failed=True)
        return all(item.is_done for item in items)

    def _runs(self, item: Item, key: str) -> list[AnswerRecord]:
        """The runs with this key that the item's model made, the latest first."""
        wanted = item.named or self._model
        return [run for run in reversed(self._journal.tree.runs.get(key, ())) if self._is_by(wanted, run)]

    def _is_by(self, wanted: str | None, run: AnswerRecord) -> bool:
        if (case := (wanted, run.settings, run.instead_of)) not in self._matches:
            made_by = self._journal.tree.settings[run.settings].model, run.instead_of
            self._matches[case] = not wanted or any(same_model(wanted, model) for model in made_by)
        return self._matches[case]

    def _fill(self, item: Item, run: AnswerRecord, *, even_if_failed: bool = False) -> bool:
        parsed, error = None, LemonError(_FAILED) if run.finish_reason == "error" else None
        if item.structure and not error:
            try:  # a model's validators are not in its schema, and may have changed since
                parsed = item.structure.parse(run.text, run.finish_reason)
            except InvalidReply as invalid:
                error = invalid
        if error and not even_if_failed:
            return False
        item.run, item.parsed, item.error, item.replayed = run, parsed, error, True
        item.model = self._journal.tree.settings[run.settings].model or ""
        self._weights.note_replay(item.model, run.provenance)
        return True

    def save(self, item: Item, run: AnswerRecord, settings: Settings) -> None:
        """Keep a reply. A failure is kept too, but only once, so that a table with bad rows replays with no server."""
        if item.error and any(known.after == self._after for known in self._runs(item, item.key)):
            return
        wanted = item.named or self._model
        instead_of = None if same_model(wanted, settings.model) else wanted
        self._unsaved.append(
            (item, replace(run, after=self._after, server=self._server, instead_of=instead_of), settings)
        )
        wait = self._written_at + _SECONDS_BETWEEN_WRITES - time.monotonic()
        if wait <= 0:
            self.write()
        elif not self._timer:
            self._timer = asyncio.get_running_loop().call_later(wait, self.write)

    def write(self) -> None:
        if self._timer:
            self._timer.cancel()
        unsaved, self._unsaved, self._timer = self._unsaved, [], None
        if unsaved:
            with self._journal.writing():
                for item, run, settings in unsaved:
                    self._journal.settings_id(settings)
                    if item.structure and item.structure.digest not in self._journal.tree.by_id:
                        self._journal.add(
                            SchemaRecord(id=item.structure.digest, schema=item.structure.schema)
                        )
                    self._journal.blobs.hold_for(item.attachments if run.attachments else ())
                    self._journal.add(run)
            self._written_at = time.monotonic()

    def check(self) -> None:
        """Raises `SessionFileError` if the last write failed."""
        self._journal.check()
