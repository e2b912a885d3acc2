"""Images and speech, on the caller's thread: the arguments are checked here, and the results made."""

from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any

from lemon_widgets.attachments.values import attachments_of
from lemon_widgets.errors import LemonError, PresetError, ServerError, suggest
from lemon_widgets.evaluation.experiment import Experiment
from lemon_widgets.evaluation.row import Row
from lemon_widgets.media.results import Picture, Speech, Transcript
from lemon_widgets.media.runner import MediaKind, MediaRequest, MediaResult
from lemon_widgets.presets.options import REQUEST_OPTIONS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.provenance import Provenance
from lemon_widgets.replay.site import current_site
from lemon_widgets.session.batches import Batches


class MediaWork:
    def __init__(
        self, batches: Batches, wait: Callable[[Coroutine[Any, Any, MediaResult]], MediaResult]
    ) -> None:
        self._batches, self._wait = batches, wait

    def draw(
        self, prompt: str, model: str | None, preset: Preset | None, fresh: bool, options: dict[str, Any]
    ) -> Picture:
        result = self._make(MediaRequest("image", prompt, model, preset, _checked("image", options), fresh))
        return Picture(**_fields(result, prompt))

    def speak(
        self, text: str, model: str | None, preset: Preset | None, fresh: bool, options: dict[str, Any]
    ) -> Speech:
        result = self._make(MediaRequest("tts", text, model, preset, _checked("tts", options), fresh))
        return Speech(**_fields(result, text))

    def transcribe(
        self, file: Any, model: str | None, preset: Preset | None, fresh: bool, language: str | None
    ) -> Transcript:
        sounds = attachments_of(file)
        if [sound.kind for sound in sounds] != ["audio"]:
            raise LemonError(f"transcribe() takes one audio file, such as a WAV, not {sounds[0].name}.")
        result = self._make(
            MediaRequest(
                "transcription", sounds[0], model, preset, {"language": language} if language else {}, fresh
            )
        )
        text = result.data.decode(errors="replace")
        return Transcript._of(text, result.record.model, _provenance(result), replayed=result.replayed)

    def grid(self, experiment: Experiment, *, fresh: bool) -> list[Row]:
        """A comparison's rows. Each repeat has one seed for all presets, so that the pictures differ only by them."""
        rows = []
        for case, model, arm, repeat in experiment.grid():
            preset, prompt = experiment.arms[arm].preset, case.prompt(arm)
            seed = max(preset.sampling.seed or 0, 0) + repeat
            place: dict[str, Any] = {
                "prompt": prompt,
                "preset": preset,
                "repeat": repeat,
                "case": case.number,
            }
            try:
                result = self.draw(prompt, model or None, preset, fresh, {"seed": seed})
            except ServerError as error:
                if not error.status:  # only what the server refused is this row's own fault
                    raise
                rows.append(Row(**place, model=model, error=str(error)))
                continue
            facts = {name: getattr(result, name) for name in ("model", "seconds", "replayed", "provenance")}
            rows.append(Row(**place, **facts, finish_reason="stop", image=result))
        return _with_one_model(rows)

    def _make(self, request: MediaRequest) -> MediaResult:
        if not (request.model is None or (isinstance(request.model, str) and request.model)):
            raise LemonError(f"model is a model's name, not {request.model!r:.60}.")
        return self._wait(self._batches.make(current_site(), request))


def _with_one_model(rows: list[Row]) -> list[Row]:
    """A failed row of a model that was not named belongs in the column of the model that was picked."""
    picked = next((row.model for row in rows if row.model), "")
    return [row if row.model else replace(row, model=picked) for row in rows]


def _checked(kind: MediaKind, options: dict[str, Any]) -> dict[str, Any]:
    for name in options:
        if name not in REQUEST_OPTIONS[kind]:
            raise PresetError(f"{name!r} is not an option here. {suggest(name, REQUEST_OPTIONS[kind])}")
    recipe = {name: value for name, value in options.items() if name != "seed"}
    preset = Preset(name="for this call", recipe_options=recipe, sampling={"seed": options.get("seed")})
    return preset.recipe_options.flat() | preset.sampling.flat()


def _provenance(result: MediaResult) -> Provenance:
    return Provenance.of(result.record.provenance, result.record.model, result.record.time)


def _fields(result: MediaResult, prompt: str) -> dict[str, Any]:
    return {
        "data": result.data,
        "prompt": prompt,
        "model": result.record.model,
        "preset_name": result.preset.name,
        "seconds": result.record.seconds,
        "replayed": result.replayed,
        "provenance": _provenance(result),
    }
