"""`embed`: vectors from the session's blobs where they are recorded, and else from the server."""

import functools
import math
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from lemon_widgets.backends.http import expecting
from lemon_widgets.backends.protocol import Model
from lemon_widgets.calls.call import Call, begin_call
from lemon_widgets.calls.lookup import Recorded, look_up
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.conversion import is_missing
from lemon_widgets.errors import (
    KeyRefused,
    LemonError,
    NotFound,
    Overflow,
    ServerError,
    Unreachable,
)
from lemon_widgets.jsontext import fingerprint, mended
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.settings import same_model, short_name
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.replay.site import Site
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


async def embed(
    state: State, site: Site | None, texts: list[str], model: str | None, fresh: bool
) -> list[list[float]]:
    async with begin_call(state, site) as call:
        return await _for_call(call, model, state.selection.mode, texts, fresh=fresh)


def example_vectors(call: Call, *, may_ask: bool = True) -> Embed | None:
    """What gives `nearest` its vectors, if the session has an embedding model."""
    mode = (call.state.selection.mode or True) if may_ask else "only"
    model = call.state.embedding_model
    return functools.partial(_for_call, call, model, mode) if model else None


async def recall_vectors(state: State, texts: list[str]) -> list[list[float]]:
    """Vectors for recall, which belong to no cell."""
    return await Embedder(state, texts, state.embedding_model).vectors(True, fresh=False)


async def _for_call(
    call: Call, model: str | None, mode: ReplayMode, texts: list[str], *, fresh: bool = False
) -> list[list[float]]:
    embedder = Embedder(call.state, texts, model)
    vectors = await embedder.vectors(mode, fresh=fresh)
    call.note_used(embedder.used, is_new=embedder.has_asked)
    return vectors


class _Source(NamedTuple):
    """What made some vectors, and how many bytes each has."""

    server: str | None
    identity: ModelIdentity
    size: int

    def suits(self, server: str | None, identity: ModelIdentity) -> bool:
        is_here = self.server in (server, None) and not identity.other_weights(self.identity)
        return is_here or identity.has_weights_of(self.identity)


class _Batch(NamedTuple):
    """A record of vectors, with the bytes of each by the digest of its text."""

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
    """Finds or makes the vectors of some texts. Those of two models cannot be compared, so all are by the same weights."""

    def __init__(self, state: State, texts: list[str], model: str | None) -> None:
        self._state, self._journal, self._runtime, self._status = (
            state,
            state.journal,
            state.runtime,
            state.status,
        )
        self._blobs, self._texts = state.journal.blobs, texts
        self._model = model or next((record.model for record in state.journal.tree.vectors), None)
        self._digests = {text: fingerprint(text) for text in texts}
        self.used: list[VectorsRecord] = []
        self.has_asked = False

    async def vectors(self, mode: ReplayMode, *, fresh: bool) -> list[list[float]]:
        if not self._texts:
            return []
        wanted = set(self._digests.values())
        known = self._recorded(self._model, wanted) if self._model and mode and not fresh else []

        def lacking() -> str:
            count = len(wanted - {digest for each in known for digest in each.vectors})
            what = f"no vectors for {count:,} of these texts" if count else "these vectors from two models"
            return f"{self._blobs.folder.name} has {what}."

        ask = functools.partial(self._complete, known)
        batches = await look_up(self._state, mode, self._whole(known, wanted), ask, lacking=lacking)
        self.used = [each.record for each in batches]
        vectors = {digest: vector for each in reversed(batches) for digest, vector in each.vectors.items()}
        return [_unpacked(vectors[self._digests[text]]) for text in self._texts]

    def _whole(self, known: list[_Batch], wanted: set[str]) -> Iterator[Recorded[list[_Batch]]]:
        """The sets of recorded batches that are by one model and have every text."""
        for source in dict.fromkeys(each.source for each in known):
            alike = [
                each
                for each in known
                if each.source.size == source.size and each.source.suits(source.server, source.identity)
            ]
            if wanted <= {digest for each in alike for digest in each.vectors}:
                yield Recorded(alike, self._model, source.identity, source.server)

    async def _complete(self, known: list[_Batch]) -> list[_Batch]:
        """The recorded batches that suit the server's weights, and new ones for the other texts."""
        found, server = (
            await with_retries(lambda: self._find(self._model), self._status),
            self._runtime.server,
        )
        kept = [
            each
            for each in known
            if each.source.suits(server.address_digest, server.model_identity(found.name))
        ]
        new = await self._ask_missing(found.name, self._digests, kept)
        # A server that tells nothing of its weights shows by the length of a vector that they have changed.
        size = next(each.source.size for each in (*new, *kept))
        kept = [each for each in (*new, *kept) if each.source.size == size]
        kept += await self._ask_missing(found.name, self._digests, kept)
        if any(each.source.size != size for each in kept):
            raise ServerError(
                f"The vectors of {found.name} have changed their length meanwhile. Run this again."
            )
        await self._say_what_left()
        return kept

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
        meter = Meter("Embedding", "texts")
        with meter.shown(self._status, len(digests), len(missing)):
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
