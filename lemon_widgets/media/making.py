"""`draw`, `speak` and `transcribe`: from the session file if it has the same request, and else from a model of that kind."""

import contextlib
import functools
import time
from dataclasses import replace
from typing import Any, Literal, NamedTuple

from lemon_widgets.attachments.values import attachments_of
from lemon_widgets.backends.drift import unmet
from lemon_widgets.backends.protocol import Model
from lemon_widgets.calls.call import begin_batch
from lemon_widgets.calls.lookup import Recorded, look_up
from lemon_widgets.calls.state import State
from lemon_widgets.errors import (
    IncompatiblePreset,
    LemonError,
    NotFound,
    PresetError,
    ServerError,
    Unreachable,
    suggest,
)
from lemon_widgets.jsontext import fingerprint, mended
from lemon_widgets.media.results import Picture, Speech, Transcript, format_of
from lemon_widgets.messages import Attachment
from lemon_widgets.models.retry import with_retries
from lemon_widgets.presets.options import REQUEST_OPTIONS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings, same_model, short_name
from lemon_widgets.presets.starters import default
from lemon_widgets.provenance import Provenance
from lemon_widgets.replay.selection import ReplayMode
from lemon_widgets.replay.site import Site, current_site
from lemon_widgets.status import Progress
from lemon_widgets.storage.records import MediaRecord, new_id, now

MediaKind = Literal["image", "tts", "transcription"]

_DOING = {"image": "Drawing", "tts": "Speaking", "transcription": "Transcribing"}
_NOUNS = {"image": "image", "tts": "speech", "transcription": "transcription"}
# A plain OpenAI listing says nothing of a model's kind, so there its name has to tell.
_NAMES = {
    "image": ("dall-e", "gpt-image", "diffusion", "flux", "sdxl", "sd-"),
    "tts": ("tts", "kokoro", "piper"),
    "transcription": ("whisper", "transcri", "moonshine", "parakeet"),
}


class MediaRequest(NamedTuple):
    """One picture, speech or transcript to make. With no `model`, one of that kind is picked."""

    kind: MediaKind
    # The prompt, the text to speak, or the sound to transcribe.
    given: str | Attachment
    model: str | None
    preset: Preset | None
    # Options for this call alone, as a request has them.
    options: dict[str, Any]
    fresh: bool = False
    # That of the larger work which this is a part of.
    progress: Progress | None = None


class MediaResult(NamedTuple):
    """The bytes that a model made, with their record."""

    record: MediaRecord
    data: bytes
    preset: Preset
    replayed: bool

    @property
    def provenance(self) -> Provenance:
        return Provenance.of(self.record.provenance, self.record.model, self.record.time)

    def fields(self, prompt: str) -> dict[str, Any]:
        """Those of a `Picture` or a `Speech`."""
        made = {
            "data": self.data,
            "prompt": prompt,
            "preset_name": self.preset.name,
            "replayed": self.replayed,
        }
        return made | {
            "model": self.record.model,
            "seconds": self.record.seconds,
            "provenance": self.provenance,
        }


def draw(state: State, request: MediaRequest) -> Picture:
    return Picture(**_made(state, _checked(request)).fields(str(request.given)))


def speak(state: State, request: MediaRequest) -> Speech:
    return Speech(**_made(state, _checked(request)).fields(str(request.given)))


def transcribe(state: State, file: Any, request: MediaRequest) -> Transcript:
    sounds = attachments_of(file)
    if [sound.kind for sound in sounds] != ["audio"]:
        raise LemonError(f"transcribe() takes one audio file, such as a WAV, not {sounds[0].name}.")
    result = _made(state, request._replace(given=sounds[0]))
    text = result.data.decode(errors="replace")
    return Transcript._of(text, result.record.model, result.provenance, replayed=result.replayed)


def last_picture_prompt(state: State) -> str | None:
    return next((record.prompt for record in reversed(state.journal.tree.media) if record.prompt), None)


async def make_media(state: State, site: Site | None, request: MediaRequest) -> MediaResult:
    """The session's model and preset are afterwards as they were."""
    if not (request.model is None or (isinstance(request.model, str) and request.model)):
        raise LemonError(f"model is a model's name, not {request.model!r:.60}.")
    if request.preset and {"all", request.kind}.isdisjoint(request.preset.applies_to):
        raise IncompatiblePreset(
            f"The preset {request.preset.name!r} applies to {', '.join(request.preset.applies_to)} models, "
            f"and this needs one for {request.kind}."
        )
    async with begin_batch(state, site) as call:
        result = await MediaModels(state).make(request, state.selection.mode)
        call.note_used([result.record], is_new=not result.replayed)
        return result


def _made(state: State, request: MediaRequest) -> MediaResult:
    return state.wait(make_media(state, current_site(), request), state.progress_bar())


def _checked(request: MediaRequest) -> MediaRequest:
    known, options = REQUEST_OPTIONS[request.kind], request.options
    for name in options:
        if name not in known:
            raise PresetError(f"{name!r} is not an option here. {suggest(name, known)}")
    recipe = {name: value for name, value in options.items() if name != "seed"}
    preset = Preset(name="for this call", recipe_options=recipe, sampling={"seed": options.get("seed")})
    return request._replace(options=preset.recipe_options.flat() | preset.sampling.flat())


class MediaModels:
    """The server's image and speech models: which one a request goes to, and what is recorded of each."""

    def __init__(self, state: State) -> None:
        self._state, self._journal, self._runtime, self._status = (
            state,
            state.journal,
            state.runtime,
            state.status,
        )

    async def make(self, request: MediaRequest, mode: ReplayMode) -> MediaResult:
        journal, found, lack = self._journal, list[Recorded[MediaResult]](), "nothing recorded for this call"
        if mode and not request.fresh and (record := await self._recorded(request, may_ask=mode != "only")):
            if (data := journal.blobs.get(record.blob)) is not None:
                result = MediaResult(record, data, self._preset(request, record.model), replayed=True)
                found = [
                    Recorded(result, record.model, record.provenance, record.server, bool(record.prompt))
                ]
            else:
                lack = f"a result for this call that is missing from {journal.blobs.folder.name}, or altered"
                if mode != "only":
                    self._status.notice(f"{journal.path.name} has {lack}. It is made again.")
        ask = functools.partial(self._ask_and_save, request)
        return await look_up(
            self._state, mode, found, ask, lacking=lambda: f"{journal.path.name} has {lack}."
        )

    async def _ask_and_save(self, request: MediaRequest) -> MediaResult:
        made, journal = await self.ask(request), self._journal
        with journal.writing():
            journal.settings_id(Settings(made.record.model, made.preset))
            journal.add(replace(made.record, blob=journal.blobs.hold(made.data)))
        journal.check()
        return made

    async def draws(self, name: str | None, *, may_ask: bool) -> bool:
        """Whether a model makes pictures. The file tells where it can, so that a replay needs no server."""
        runtime, tree = self._runtime, self._journal.tree
        if not (name := name or runtime.model):
            return False
        if any(record.prompt and same_model(record.model, name) for record in tree.media):
            return True
        has_answered = any(
            same_model(tree.model_of(each[-1]), name) for each in tree.answers.values() if each
        )
        if may_ask and not (has_answered or runtime.server.known(name)):
            with contextlib.suppress(Unreachable):
                await runtime.observe()
        return bool((model := runtime.server.known(name)) and not model.chats and self._can(model, "image"))

    def _preset(self, request: MediaRequest, model: str) -> Preset:
        runtime = self._runtime
        is_running = same_model(model, runtime.model) or request.kind in runtime.preset.applies_to
        return (
            request.preset or (runtime.preset if is_running else runtime.earlier_preset(model)) or default()
        )

    def _options(self, request: MediaRequest, preset: Preset) -> dict[str, Any]:
        options = preset.recipe_options.flat() | {"seed": preset.sampling.seed}
        return {
            key: options[key] for key in REQUEST_OPTIONS[request.kind] if options.get(key) is not None
        } | request.options

    def _key(self, request: MediaRequest, preset: Preset) -> str:
        """Session files hold these, so they must never change."""
        given = request.given if isinstance(request.given, str) else request.given.digest
        return fingerprint(
            [request.kind, given, preset.recipe_options.flat() | self._options(request, preset)]
        )

    async def _recorded(self, request: MediaRequest, *, may_ask: bool) -> MediaRecord | None:
        runtime, records = self._runtime, self._journal.tree.media
        keys = {
            name: self._key(request, self._preset(request, name))
            for name in {record.model for record in records}
        }
        same = [record for record in reversed(records) if record.key == keys[record.model]]
        own = next(
            (record for record in same if same_model(record.model, request.model or runtime.model)), None
        )
        if own or request.model or not (picked := next((record for record in same if record.picked), None)):
            return own
        # A model was picked then. That stands, unless the session has since gone to another of this kind.
        if runtime.model and not same_model(runtime.model, picked.beside):
            with contextlib.suppress(Unreachable):
                if may_ask and not runtime.server.known(runtime.model):
                    await runtime.observe()
            if (running := runtime.server.known(runtime.model)) and request.kind in running.capabilities:
                return None
        return picked

    async def _model(self, request: MediaRequest) -> Model:
        server = self._runtime.server
        backend = await server.connect()
        if not backend.media:
            raise LemonError(f"{backend.label} cannot run {_NOUNS[request.kind]} models. Lemonade can.")
        await server.refresh()
        if not request.model:
            return self._pick(request.kind)
        if not backend.loads_models:  # such a server may serve more than it lists
            return server.known(request.model) or Model(request.model)
        model = await server.find(request.model)
        if not self._can(model, request.kind):
            raise LemonError(
                f"{model.name} is no {_NOUNS[request.kind]} model. {self._choices(request.kind)}"
            )
        return model if model.downloaded else await server.obtain(model, or_starter=False)

    def _can(self, model: Model, kind: MediaKind) -> bool:
        backend = self._runtime.server.backend
        goes_by_name = (
            backend and not backend.loads_models and any(w in model.name.casefold() for w in _NAMES[kind])
        )
        return kind in model.capabilities or bool(goes_by_name)

    def _pick(self, kind: MediaKind) -> Model:
        """The session's own model if it is of this kind, then one that is loaded, then any that is installed."""
        server = self._runtime.server
        if not (able := [model for model in server.models if model.downloaded and self._can(model, kind)]):
            raise NotFound(
                f"{server.backend and server.backend.label} has no {_NOUNS[kind]} model. {self._choices(kind)}"
            )
        return min(
            able,
            key=lambda model: (
                not same_model(model.name, self._runtime.model),
                not server.in_memory(model.name),
            ),
        )

    def _choices(self, kind: MediaKind) -> str:
        able = [model for model in self._runtime.server.models if self._can(model, kind)]
        if installed := [model.name for model in able if model.downloaded]:
            return f"These are installed: {', '.join(installed)}."
        if able:
            return (
                f"Fetch one, as with download_model({min(able, key=lambda model: model.size or 0).name!r})."
            )
        return "If it serves one that it does not list, name it with model=."

    async def ask(self, request: MediaRequest) -> MediaResult:
        """Have a model make it, and record nothing."""
        model = await with_retries(lambda: self._model(request), self._status)
        runtime, preset = self._runtime, self._preset(request, model.name)
        await self._load(model, preset)
        with self._status.working(f"{_DOING[request.kind]} with {model.name}") as report:
            if request.progress:
                report(request.progress)
            started = time.perf_counter()
            data = await with_retries(
                lambda: self._send(request, model.name, self._options(request, preset)), self._status
            )
        wanted = {"image": "image/", "tts": "audio/"}.get(request.kind)
        if wanted and not format_of(data)[1].startswith(wanted):
            raise ServerError(f"The server's reply is not {wanted[:-1]} data. It begins {data[:60]!r}.")
        record = MediaRecord(
            id=new_id(),
            key=self._key(request, preset),
            model=short_name(model.name),
            picked=not request.model,
            beside=runtime.model and short_name(runtime.model),
            blob="",
            seconds=round(time.perf_counter() - started, 3),
            time=now(),
            provenance=runtime.server.model_identity(model.name),
            server=runtime.server.address_digest,
            settings=Settings(short_name(model.name), preset).id,
            prompt=request.given if request.kind == "image" and isinstance(request.given, str) else None,
            options=request.options or None,
        )
        return MediaResult(record, data, preset, replayed=False)

    async def _load(self, model: Model, preset: Preset) -> None:
        server = self._runtime.server
        asked = self._runtime.loader.options(model.name, preset)
        self._runtime.loader.say_what_has_no_effect(model.name, preset)
        loaded = server.in_memory(model.name)
        if (await server.connect()).loads_models and (not loaded or unmet(asked, loaded)):
            await server.reload_model(model, asked)

    async def _send(self, request: MediaRequest, model: str, options: dict[str, Any]) -> bytes:
        routes = (await self._runtime.server.connect()).media
        assert routes, "a model was found, so the server has the routes"
        if isinstance(sound := request.given, str):
            return await (routes.draw if request.kind == "image" else routes.speak)(model, sound, options)
        file = f"audio.{sound.suffix}", sound.data or b"", sound.mime
        return mended(await routes.transcribe(model, file, options)).encode()
