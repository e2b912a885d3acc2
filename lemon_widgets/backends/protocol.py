"""The interface that every kind of server implements, and the values that it takes and returns."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from lemon_widgets.backends import thinking
from lemon_widgets.backends.events import Event
from lemon_widgets.errors import LemonError
from lemon_widgets.messages import Message
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import ModelIdentity
from lemon_widgets.status import Report

if TYPE_CHECKING:
    from lemon_widgets.backends.gguf import ModelFiles
    from lemon_widgets.backends.media import MediaRoutes

CHATTING = frozenset({"chat", "code", "vision", "omni"})


@dataclass(frozen=True)
class Model:
    """A model that the server has, or can download. `None` means that the server does not say."""

    name: str
    downloaded: bool = True
    size: int | None = None
    trained_window: int | None = None
    capabilities: tuple[str, ...] = ("chat",)
    calls_tools: bool | None = None
    recipe: str | None = None
    # The values that the server uses for settings that a preset leaves out, as far as it says.
    defaults: tuple[tuple[str, float | str], ...] = ()
    thinks: bool | None = None
    # Whether a message may hold images, and audio.
    sees: bool | None = None
    hears: bool | None = None
    weights: ModelIdentity = field(default=ModelIdentity(), compare=False)

    @property
    def chats(self) -> bool:
        return not CHATTING.isdisjoint(self.capabilities)

    def suits(self, preset: Preset) -> bool:
        return not {"all", *self.capabilities}.isdisjoint(preset.applies_to)


@dataclass(frozen=True)
class Loaded:
    """A model in memory, as the server reports it."""

    name: str
    options: dict[str, Any] = field(default_factory=dict)
    window: int | None = None
    pinned: bool = False
    weights: ModelIdentity = field(default=ModelIdentity(), compare=False)
    # It is a group of models, each of which is listed too.
    is_collection: bool = False
    # The bytes that it takes, where the server says.
    memory: int | None = field(default=None, compare=False)


class Shape(NamedTuple):
    """What a model's memory follows from: the bytes of its weights, and its GGUF header."""

    weights: int
    header: dict[str, Any]
    # The window that it gets if none is asked for.
    window: int | None = None


class Machine(NamedTuple):
    """The server's computer, as far as it is known. `free` is in bytes."""

    free: int | None = None
    cores: int | None = None
    threads: int | None = None
    # A graphics card may have more memory free, which the server does not tell.
    may_have_more: bool = False


class Payload(NamedTuple):
    """One chat request, before it is put into a server's own form."""

    model: str
    messages: Sequence[Message]
    sampling: dict[str, Any]
    options: dict[str, Any]
    tools: Sequence[dict[str, Any]]
    schema: dict[str, Any] | None
    may_think: bool
    # Nobody watches this reply arrive, so it may come in one piece, which costs the client far less.
    whole: bool = False


class Backend(ABC):
    """One kind of server. The defaults suit one that only chats."""

    label: str
    # The version, for a server whose label does not hold it.
    build = ""
    loads_models = False
    has_tokenizer = False
    # Every request names its load options, and restarts a model that runs with others.
    options_travel = False
    # It answers a request with whatever it runs by then, which another client may have changed.
    may_swap = False
    # It unloads other models by itself when one is loaded.
    makes_room = True
    # The load options that `tune_speed` may try.
    tunable: frozenset[str] = frozenset()
    # Models to fetch, best first, for a user who has chosen none.
    default_models: tuple[str, ...] = ()
    # The one that a classifier gets, and that is fetched for it, if the user has named none.
    default_embedding_model: str | None = None
    # For images, transcription and speech, where the server has such routes.
    media: "MediaRoutes | None" = None

    @abstractmethod
    async def models(self) -> list[Model]: ...

    @abstractmethod
    async def loaded(self) -> list[Loaded]:
        """The models in memory, the most recently used first."""

    @abstractmethod
    def chat(self, payload: Payload) -> AsyncGenerator[Event]:
        """A reply as it arrives. Closing the stream stops the request."""

    @abstractmethod
    def unsupported(self, model: Model | None, preset: Preset) -> dict[str, str]:
        """The preset's fields that this server cannot honour, each with the reason."""

    @abstractmethod
    async def close(self) -> None: ...

    async def leave(self) -> None:
        """Close, but keep running what the next session on this server would need."""
        await self.close()

    async def start(self) -> None:
        """Start the library's own server. It is called before a request, and not before a mere listing."""
        return

    async def describe(self, model: Model) -> Model:
        """The model, with the details that the listing leaves out."""
        return model

    async def window(self, loaded: Loaded) -> int | None:
        """The tokens that one request can really use."""
        return loaded.window

    async def count(self, model: str, texts: list[str]) -> list[int] | None:
        """Exact token counts, where the server has a tokenizer."""
        return None

    async def engines(self) -> dict[str, dict[str, bool]]:
        """For each recipe, the backends that this machine can run, and whether each is installed."""
        return {}

    async def shape(self, model: Model) -> Shape | None:
        return None

    async def machine(self) -> Machine:
        return Machine()

    async def slots(self, model: str) -> int | None:
        """How many requests the server answers at once with this model, if it tells."""
        return None

    def translate(self, sampling: dict[str, Any], model: Model | None) -> dict[str, Any]:
        """Sampling fields, with `thinking` as this server takes it."""
        return thinking.for_openai(sampling)

    def translate_schema(self, schema: dict[str, Any], model: Model | None) -> dict[str, Any]:
        """A reply's schema in a form under which this server writes the fields in their order."""
        return schema

    async def embed(self, model: str, texts: list[str]) -> list[list[float]]:
        """A vector for each text, in order."""
        raise LemonError(f"{self.label} makes no embeddings.")

    async def check(self, model: Model, options: dict[str, Any]) -> None:
        """Raise if a load with these options is known to fail."""
        return

    async def load(self, model: str, options: dict[str, Any], *, pinned: bool = False) -> None:
        raise self._cannot("load")

    async def unload(self, model: str) -> None:
        raise self._cannot("unload")

    async def pull(self, model: str, report: Report) -> None:
        raise self._cannot("download")

    async def add_file(self, files: "ModelFiles", name: str, report: Report) -> None:
        """Make a model of GGUF files. A name that is taken by other weights is refused."""
        raise LemonError("This server takes a model only when it starts, as in: llama-server -m FILE")

    async def add_from_hub(self, checkpoint: str, name: str, report: Report) -> None:
        """Make a model of a Hugging Face `checkpoint`, which is "org/repo" with or without ":QUANT"."""
        raise LemonError(
            f"This server takes a model only when it starts, as in: llama-server -hf {checkpoint}"
        )

    async def lacks_template(self, model: str) -> bool:
        """Whether the server is known to send this model bare text, with no chat template."""
        return False

    def _cannot(self, verb: str) -> LemonError:
        return LemonError(f"This server cannot be told to {verb} a model. Use the server's own tools.")
