"""`embed`: vectors from the session's blobs where they are recorded, and else from the server."""

import functools
import math
import struct
from collections.abc import Iterable
from typing import Any, NamedTuple

from lemon_widgets.backends.http import expecting
from lemon_widgets.backends.protocol import Model
from lemon_widgets.conversion import is_missing
from lemon_widgets.errors import (
    KeyRefused,
    LemonError,
    NotFound,
    Overflow,
    ReplayMiss,
    ServerError,
    Unreachable,
)
from lemon_widgets.jsontext import fingerprint, mended
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.models.weights import WeightsCheck
from lemon_widgets.presets.settings import same_model, short_name
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.runner.progress import Meter
from lemon_widgets.status import Progress, Status
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import VectorsRecord, new_id

_BATCH = 64
_FLOAT_BYTES = 4


def checked_texts(texts: Any) -> list[str]:
    values = texts.to_pylist() if hasattr(texts, "to_pylist") else texts
    if hasattr(texts, "columns") or not isinstance(values, Iterable):
        raise LemonError(f"embed() takes a list or a column of texts, not a {type(texts).__name__}.")
    found = [values] if isinstance(values, str) else list(values)
    for index, text in enumerate(found):
        if not (isinstance(text, str) and text.strip()):
            what = "missing" if is_missing(text) else f"{text!r:.60}"
            raise LemonError(f"embed() needs text that is not blank, and text {index:,} is {what}.")
    return list(map(mended, found))


class _Source(NamedTuple):
    """What made some vectors, and how many bytes each has."""

    server: str | None
    identity: ModelIdentity
    size: int

    def suits(self, server: str | None, identity: ModelIdentity) -> bool:
        is_here = self.server in (server, None) and not identity.other_weights(self.identity)
        return is_here or identity.has_weights_of(self.identity)


class _Batch(NamedTuple):
    record: VectorsRecord
    source: _Source
    vectors: dict[str, bytes]

    @classmethod
    def of(cls, record: VectorsRecord, blob: bytes) -> "_Batch":
        size = len(blob) // len(record.texts)
        vectors = {
            digest: blob[index * size : (index + 1) * size] for index, digest in enumerate(record.texts)
        }
        return cls(record, _Source(record.server, record.provenance or ModelIdentity(), size), vectors)


class Embedder:
    def __init__(self, journal: Journal, runtime: Runtime, weights: WeightsCheck, status: Status) -> None:
        self._journal, self._runtime, self._weights, self._status = journal, runtime, weights, status
        self._blobs = journal.blobs
        self.used: list[VectorsRecord] = []
        self.has_asked = False

    async def embed(
        self, texts: list[str], model: str | None, mode: ReplayMode, *, fresh: bool
    ) -> list[list[float]]:
        """Vectors of two models cannot be compared, so those of one call are all by the same weights."""
        model = model or next((record.model for record in self._journal.tree.vectors), None)
        digests = {text: fingerprint(text) for text in texts}
        wanted = set(digests.values())
        recorded = self._recorded(model, wanted) if model and mode and not fresh else []
        for source in dict.fromkeys(each.source for each in recorded):
            alike = [
                each
                for each in recorded
                if each.source.size == source.size and each.source.suits(source.server, source.identity)
            ]
            is_whole = wanted <= {digest for each in alike for digest in each.vectors}
            if is_whole and (
                mode == "only" or await self._weights.is_reusable(model, source.server, source.identity)
            ):
                self._weights.note_replay(model, source.identity, can_verify=False)
                return self._result(alike, texts, digests)
        if not texts:
            return []
        if mode == "only":
            lacking = len(wanted - {digest for each in recorded for digest in each.vectors})
            what = (
                f"no vectors for {lacking:,} of these texts" if lacking else "these vectors from two models"
            )
            raise ReplayMiss(f'replay="only" is set, and {self._blobs.folder.name} has {what}.')
        found = await with_retries(lambda: self._find(model), self._status)
        now, mark = self._runtime.server.model_identity(found.name), self._runtime.server.address_digest
        kept = [each for each in recorded if each.source.suits(mark, now)]
        new = await self._ask_missing(found.name, digests, kept)
        # A server that tells nothing of its weights shows by the length of a vector that they have changed.
        size = next(each.source.size for each in (*new, *kept))
        kept = [each for each in (*new, *kept) if each.source.size == size]
        kept += await self._ask_missing(found.name, digests, kept)
        if any(each.source.size != size for each in kept):
            raise ServerError(
                f"The vectors of {found.name} have changed their length meanwhile. Run this again."
            )
        await self._say_what_left()
        return self._result(kept, texts, digests)

    def _result(self, batches: list[_Batch], texts: list[str], digests: dict[str, str]) -> list[list[float]]:
        self.used = [each.record for each in batches]
        vectors = {digest: vector for each in reversed(batches) for digest, vector in each.vectors.items()}
        return [_unpacked(vectors[digests[text]]) for text in texts]

    def _recorded(self, model: str, wanted: set[str]) -> list[_Batch]:
        """The latest first."""
        tree = self._journal.tree
        places = {place for digest in wanted for place in tree.vector_places.get(digest, ())}
        return [
            _Batch.of(record, blob)
            for record in map(tree.vectors.__getitem__, sorted(places, reverse=True))
            if same_model(record.model, model)
            if (blob := self._blobs.get(record.blob)) and not len(blob) % (len(record.texts) * _FLOAT_BYTES)
        ]

    async def _ask_missing(self, model: str, digests: dict[str, str], known: list[_Batch]) -> list[_Batch]:
        held = {digest for each in known for digest in each.vectors}
        missing, new = [text for text, digest in digests.items() if digest not in held], []
        start, size = 0, _BATCH
        with self._status.working("Embedding") as report:
            meter = Meter(report, Progress("Embedding", len(digests) - len(missing), len(digests), "texts"))
            meter.begin()
            while batch := missing[start : start + size]:
                try:
                    new.append(await self._ask(model, batch))
                except ServerError as error:
                    if isinstance(error, Unreachable | KeyRefused) or error.is_busy:
                        raise
                    if len(batch) == 1:
                        raise _blamed(error, model, batch[0]) from None
                    size = (len(batch) + 1) // 2  # the server takes fewer, or one text is at fault
                else:
                    start += len(batch)
                    meter.count(len(batch))
        return new

    async def _find(self, name: str | None) -> Model:
        server = self._runtime.server
        backend = await server.connect()
        await backend.start()
        await server.refresh()
        model = await server.find_or_fetch(name or await self._default())
        return model if model.downloaded else await server.obtain(model, or_starter=False)

    async def _default(self) -> str:
        server = self._runtime.server
        models = [await server.find(model.name) if model.downloaded else model for model in server.models]
        able = [
            model for model in models if "embedding" in model.capabilities or "embed" in model.name.casefold()
        ]
        able = able or (
            models if len(models) == 1 and server.backend and not server.backend.loads_models else []
        )
        if not able:
            raise NotFound(
                "The server lists no embedding model. Name one with model=, or fetch one with download_model()."
            )
        return min(able, key=lambda model: not model.downloaded).name

    async def _ask(self, model: str, texts: list[str]) -> _Batch:
        server, journal = self._runtime.server, self._journal
        vectors = await with_retries(
            functools.partial((await server.connect()).embed, model, texts), self._status
        )
        with expecting("the request for embeddings"):
            numbers = [number for vector in vectors for number in vector]
            if (
                len(vectors) != len(texts)
                or len(set(map(len, vectors))) != 1
                or not (numbers and math.isfinite(sum(numbers)))
            ):
                raise ServerError(
                    f"The server did not give one whole vector for each of {len(texts):,} texts."
                )
            blob = struct.pack(f"<{len(numbers)}f", *numbers)
        record = VectorsRecord(
            id=new_id(),
            model=short_name(model),
            texts=tuple(map(fingerprint, texts)),
            blob=self._blobs.put(blob),
            provenance=server.model_identity(model),
            server=server.address_digest,
        )
        self.has_asked = True
        journal.write(record)
        journal.check()
        return _Batch.of(record, blob)

    async def _say_what_left(self) -> None:
        """Nothing is unloaded from here, but a server that is short of room does it by itself."""
        server = self._runtime.server
        before = server.loaded
        await with_retries(server.read_loaded, self._status)
        if evicted := [loaded.name for loaded in before if not server.in_memory(loaded.name)]:
            self._status.notice(f"The server unloaded {', '.join(evicted)} to make room.")


def _blamed(error: ServerError, model: str, text: str) -> LemonError:
    if isinstance(error, Overflow):
        return LemonError(f"The text that begins {text!r:.80} is too long for {model}. Split it. {error}")
    return ServerError(
        f"The text that begins {text!r:.80} could not be embedded. {error}", status=error.status
    )


def _unpacked(data: bytes) -> list[float]:
    return list(struct.unpack(f"<{len(data) // _FLOAT_BYTES}f", data))
