"""An embedding model on the session's server, which is asked for vectors in batches."""

import functools
import math
from collections.abc import AsyncIterator, Sequence

from lemon_widgets.backends.http import expecting
from lemon_widgets.backends.protocol import Model
from lemon_widgets.backends.server import Server
from lemon_widgets.calls.progress import Meter
from lemon_widgets.calls.state import State
from lemon_widgets.context.recall.meaning import LONGEST_TEXT
from lemon_widgets.errors import KeyRefused, LemonError, NotFound, Overflow, ServerError, Unreachable
from lemon_widgets.models.retry import with_retries
from lemon_widgets.provenance import ModelIdentity

Vectors = list[list[float]]

_BATCH = 64
_SHORTEST_CUT = 60


def can_mix(
    server: str | None, weights: ModelIdentity, other_server: str | None, other: ModelIdentity
) -> bool:
    """Whether vectors that were made at one address and by some weights can be compared with the other's."""
    is_there = server in (other_server, None) and not other.other_weights(weights)
    return is_there or other.has_weights_of(weights)


class EmbeddingModel:
    """It records nothing. `found` makes one."""

    def __init__(self, state: State, name: str) -> None:
        self._server, self._status, self.name = state.runtime.server, state.status, name
        self.address = self._server.address_digest

    @classmethod
    async def found(cls, state: State, name: str | None) -> "EmbeddingModel":
        """The named model, or else the server's first. The embedded engine downloads it if need be."""
        model = await with_retries(functools.partial(_find, state.runtime.server, name), state.status)
        return cls(state, model.name)

    @property
    def identity(self) -> ModelIdentity:
        return self._server.model_identity(self.name)

    def suits(self, server: str | None, weights: ModelIdentity) -> bool:
        return can_mix(server, weights, self.address, self.identity)

    async def of_beginnings(self, texts: Sequence[str], meter: Meter | None) -> Vectors:
        """A vector for each text, of as much of its beginning as a small model reads."""
        batches = self.batches([text[:LONGEST_TEXT] for text in texts], meter, may_cut=True)
        return [vector async for _, vectors in batches for vector in vectors]

    async def batches(
        self, texts: list[str], meter: Meter | None, *, may_cut: bool = False
    ) -> AsyncIterator[tuple[Sequence[str], Vectors]]:
        """The texts with their vectors, in order. With `may_cut`, one that is too long is halved in place."""
        start, size = 0, _BATCH
        while batch := texts[start : start + size]:
            try:
                vectors = await self._ask(batch)
            except ServerError as error:
                if isinstance(error, Unreachable | KeyRefused) or error.is_busy:
                    raise
                if len(batch) > 1:
                    size = (len(batch) + 1) // 2  # the server takes fewer, or one text is at fault
                elif may_cut and isinstance(error, Overflow) and len(batch[0]) > _SHORTEST_CUT:
                    texts[start], size = batch[0][: len(batch[0]) // 2], _BATCH
                else:
                    raise self._blamed(error, batch[0]) from None
            else:
                start += len(batch)
                yield batch, vectors
                if meter:
                    meter.count(len(batch))

    async def tell_of_unloading(self) -> None:
        """Nothing is unloaded from here, but a server that is short of room does it by itself."""
        before = self._server.loaded
        await with_retries(self._server.read_loaded, self._status)
        if evicted := [loaded.name for loaded in before if not self._server.in_memory(loaded.name)]:
            self._status.notice(f"The server unloaded {', '.join(evicted)} to make room.")

    async def _ask(self, texts: list[str]) -> Vectors:
        backend = await self._server.connect()
        vectors = await with_retries(functools.partial(backend.embed, self.name, texts), self._status)
        with expecting("the request for embeddings"):
            is_alike = len(vectors) == len(texts) and len(set(map(len, vectors))) == 1
            if not (is_alike and vectors[0] and math.isfinite(sum(map(sum, vectors)))):
                raise ServerError(
                    f"The server did not give one whole vector for each of {len(texts):,} texts."
                )
        return vectors

    def _blamed(self, error: ServerError, text: str) -> LemonError:
        which = f"The text that begins {text!r:.80}"
        if isinstance(error, Overflow):
            return LemonError(f"{which} is too long for {self.name}. Split it. {error}")
        return ServerError(f"{which} could not be embedded. {error}", status=error.status)


async def _find(server: Server, name: str | None) -> Model:
    await (await server.connect()).start()
    await server.refresh()
    model = await server.find_or_fetch(name or await _default(server))
    return model if model.downloaded else await server.obtain(model, or_starter=False)


async def _default(server: Server) -> str:
    models = [await server.find(model.name) if model.downloaded else model for model in server.models]
    able = [
        model for model in models if "embedding" in model.capabilities or "embed" in model.name.casefold()
    ]
    is_only = len(models) == 1 and server.backend and not server.backend.loads_models
    if not (able := able or (models if is_only else [])):
        raise NotFound(
            "The server lists no embedding model. Name one with model=, or fetch one with download_model()."
        )
    return min(able, key=lambda model: not model.downloaded).name
