"""`embed`: vectors from the session's blobs where they are recorded, and else from the server."""

import functools
import math
import struct
from collections.abc import Iterable
from typing import Any

from lemon_widgets.backends.http import expecting
from lemon_widgets.backends.protocol import Model
from lemon_widgets.errors import LemonError, NotFound, Overflow, ReplayMiss, ServerError
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.models.retry import with_retries
from lemon_widgets.models.runtime import Runtime
from lemon_widgets.models.weights import WeightsCheck
from lemon_widgets.presets.settings import same_model, short_name
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.runner.progress import Meter
from lemon_widgets.status import Progress, Status
from lemon_widgets.storage.journal import Journal
from lemon_widgets.storage.records import VectorsRecord, new_id
from lemon_widgets.tables.frames import is_missing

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
    return found


class Embedder:
    def __init__(self, journal: Journal, runtime: Runtime, weights: WeightsCheck, status: Status) -> None:
        self._journal, self._runtime, self._weights, self._status = journal, runtime, weights, status
        self._blobs = journal.blobs

    async def embed(
        self, texts: list[str], model: str | None, mode: ReplayMode, *, fresh: bool
    ) -> list[list[float]]:
        # Vectors of two models cannot be compared, so a session stays with the one that it began with.
        model = model or next((record.model for record in self._journal.tree.vectors), None)
        digests = {text: fingerprint(text) for text in texts}
        vectors = self._recorded(model, set(digests.values())) if model and mode and not fresh else {}
        if missing := [text for text, digest in digests.items() if digest not in vectors]:
            if mode == "only":
                raise ReplayMiss(
                    f'replay="only" is set, and {self._blobs.folder.name} has no vectors for {len(missing):,} of these texts.'
                )
            found = await with_retries(lambda: self._find(model), self._status)
            with self._status.working("Embedding") as report:
                meter = Meter(
                    report, Progress("Embedding", len(digests) - len(missing), len(digests), "texts")
                )
                meter.begin()
                for start in range(0, len(missing), _BATCH):
                    batch = missing[start : start + _BATCH]
                    vectors |= await self._ask(found.name, batch)
                    meter.count(len(batch))
            await self._say_what_left()
        return [_unpacked(vectors[digests[text]]) for text in texts]

    def _recorded(self, model: str, wanted: set[str]) -> dict[str, bytes]:
        vectors: dict[str, bytes] = {}
        for record in self._journal.tree.vectors:
            is_needed = same_model(record.model, model) and not wanted.isdisjoint(record.texts)
            if (
                is_needed
                and (blob := self._blobs.get(record.blob))
                and not len(blob) % (len(record.texts) * _FLOAT_BYTES)
            ):
                vectors |= _split(blob, record.texts)
                self._weights.note_replay(record.model, record.provenance)
        return vectors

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

    async def _ask(self, model: str, texts: list[str]) -> dict[str, bytes]:
        server, journal = self._runtime.server, self._journal
        try:
            vectors = await with_retries(
                functools.partial((await server.connect()).embed, model, texts), self._status
            )
        except Overflow as error:
            raise LemonError(
                f"A text is too long for {model}. Split it. The longest of its batch begins {max(texts, key=len)!r:.80}. {error}"
            ) from None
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
        digests = tuple(map(fingerprint, texts))
        journal.write(
            VectorsRecord(
                id=new_id(),
                model=short_name(model),
                texts=digests,
                blob=self._blobs.put(blob),
                provenance=server.model_identity(model),
            )
        )
        journal.check()
        return _split(blob, digests)

    async def _say_what_left(self) -> None:
        """Nothing is unloaded from here, but a server that is short of room does it by itself."""
        server = self._runtime.server
        before = server.loaded
        await with_retries(server.read_loaded, self._status)
        if evicted := [loaded.name for loaded in before if not server.in_memory(loaded.name)]:
            self._status.notice(f"The server unloaded {', '.join(evicted)} to make room.")


def _split(blob: bytes, digests: tuple[str, ...]) -> dict[str, bytes]:
    size = len(blob) // len(digests)
    return {digest: blob[index * size : (index + 1) * size] for index, digest in enumerate(digests)}


def _unpacked(data: bytes) -> list[float]:
    return list(struct.unpack(f"<{len(data) // _FLOAT_BYTES}f", data))
