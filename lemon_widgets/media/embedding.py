"""`embed`: vectors from the session's blobs where they are recorded, and else from the server."""

import functools
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from lemon_widgets.calls.call import Call, begin_call
from lemon_widgets.calls.lookup import Recorded, look_up
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.context.recall.meaning import Embed
from lemon_widgets.conversion import is_missing
from lemon_widgets.errors import (
    LemonError,
    ServerError,
)
from lemon_widgets.jsontext import fingerprint, mended
from lemon_widgets.media.embedding_model import EmbeddingModel, can_mix
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import same_model, short_name
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.replay.site import Site
from lemon_widgets.storage.records import VectorsRecord, new_id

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


def example_vectors(call: Call, preset: Preset, *, may_ask: bool = True) -> Embed | None:
    """What gives `nearest` its vectors, if the preset or the session has an embedding model."""
    mode = (call.state.selection.mode or True) if may_ask else "only"
    model = preset.embedding_model or call.state.embedding_model
    return functools.partial(_for_call, call, model, mode) if model else None


async def conversation_vectors(state: State, model: str, texts: list[str]) -> list[list[float]]:
    """Vectors for recall and for a message's nearest examples, which belong to no cell."""
    return await Embedder(state, texts, model).vectors(True, fresh=False)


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
        self._state, self._journal = state, state.journal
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
                if each.source.size == source.size
                and can_mix(each.source.server, each.source.identity, source.server, source.identity)
            ]
            if wanted <= {digest for each in alike for digest in each.vectors}:
                yield Recorded(alike, self._model, source.identity, source.server)

    async def _complete(self, known: list[_Batch]) -> list[_Batch]:
        """The recorded batches that suit the server's weights, and new ones for the other texts."""
        found = await EmbeddingModel.found(self._state, self._model)
        kept = [each for each in known if found.suits(each.source.server, each.source.identity)]
        new = await self._ask_missing(found, kept)
        # A server that tells nothing of its weights shows by the length of a vector that they have changed.
        size = next(each.source.size for each in (*new, *kept))
        kept = [each for each in (*new, *kept) if each.source.size == size]
        kept += await self._ask_missing(found, kept)
        if any(each.source.size != size for each in kept):
            raise ServerError(
                f"The vectors of {found.name} have changed their length meanwhile. Run this again."
            )
        await found.tell_of_unloading()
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

    async def _ask_missing(self, model: EmbeddingModel, known: list[_Batch]) -> list[_Batch]:
        held = {digest for each in known for digest in each.vectors}
        missing = [text for text, digest in self._digests.items() if digest not in held]
        meter = Meter("Embedding", "texts")
        with meter.shown(self._state.status, len(self._digests), len(missing)):
            meter.begin()
            return [self._saved(model, *each) async for each in model.batches(missing, meter)]

    def _saved(self, model: EmbeddingModel, texts: Sequence[str], vectors: list[list[float]]) -> _Batch:
        blob = b"".join(struct.pack(f"<{len(vector)}f", *vector) for vector in vectors)
        record = VectorsRecord(
            id=new_id(),
            model=short_name(model.name),
            texts=tuple(map(fingerprint, texts)),
            blob=self._blobs.put(blob),
            provenance=model.identity,
            server=model.address,
        )
        self.has_asked = True
        self._journal.write(record)
        self._journal.check()
        return _Batch.of(record, blob)


def _unpacked(data: bytes) -> list[float]:
    return list(struct.unpack(f"<{len(data) // _FLOAT_BYTES}f", data))
