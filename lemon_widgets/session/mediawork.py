"""Images and speech, on the caller's thread: the arguments are checked here, and the results made."""

import functools
import time
from collections.abc import Callable, Coroutine
from dataclasses import replace
from typing import Any, TypeVar

from lemon_widgets.attachments.values import attachments_of
from lemon_widgets.display.batch import BatchOutput
from lemon_widgets.errors import LemonError, PresetError, ServerError, suggest
from lemon_widgets.evaluation.experiment import Experiment
from lemon_widgets.evaluation.preview import so_far
from lemon_widgets.evaluation.row import Row
from lemon_widgets.media.results import Picture, Speech, Transcript
from lemon_widgets.media.runner import MediaKind, MediaRequest, MediaResult
from lemon_widgets.presets.options import REQUEST_OPTIONS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.site import current_site
from lemon_widgets.runner.progress import Counts
from lemon_widgets.session.batches import Batches
from lemon_widgets.status import Status

T = TypeVar("T")


class MediaWork:
    def __init__(
        self,
        batches: Batches,
        status: Status,
        wait: Callable[[Coroutine[Any, Any, MediaResult]], MediaResult],
    ) -> None:
        self._batches, self._status, self._wait = batches, status, wait

    def draw(
        self, prompt: str, model: str | None, preset: Preset | None, fresh: bool, options: dict[str, Any]
    ) -> Picture:
        result = self._make(MediaRequest("image", prompt, model, preset, _checked("image", options), fresh))
        return Picture(**result.fields(prompt))

    def speak(
        self, text: str, model: str | None, preset: Preset | None, fresh: bool, options: dict[str, Any]
    ) -> Speech:
        result = self._make(MediaRequest("tts", text, model, preset, _checked("tts", options), fresh))
        return Speech(**result.fields(text))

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
        return Transcript._of(text, result.record.model, result.provenance, replayed=result.replayed)

    def grid(self, experiment: Experiment, *, fresh: bool) -> list[Row]:
        """A comparison's rows. Each repeat has one seed for all presets, so that the pictures differ only by them."""
        rows, places, began = list[Row](), list(experiment.grid()), time.perf_counter()
        output = BatchOutput(self._status, lambda: so_far(_with_one_model(rows), None, most=1))

        def wait(work: Coroutine[Any, Any, T]) -> T:
            return output.start(work).wait(output.tick)

        async def say_saved() -> None:
            saved = sum(row.image is not None for row in rows)
            self._status.notice(f"{saved:,} of {len(places):,} pictures are saved. Run this again to go on.")

        with output.shared():
            try:
                for case, model, arm, repeat in places:
                    drawn, failed = (
                        sum(not row.replayed for row in rows),
                        sum(bool(row.error) for row in rows),
                    )
                    rate = drawn / (time.perf_counter() - began)
                    progress = Counts("Drawing", len(rows), len(places), "pictures", failed, rate)
                    preset, prompt = experiment.arms[arm].preset, case.prompt(arm)
                    options = {"seed": max(preset.sampling.seed or 0, 0) + repeat}
                    request = MediaRequest("image", prompt, model or None, preset, options, fresh, progress)
                    row = Row(prompt=prompt, model=model, preset=preset, repeat=repeat, case=case.number)
                    rows.append(
                        _drawn(row, functools.partial(wait, self._batches.make(current_site(), request)))
                    )
            except (KeyboardInterrupt, LemonError):
                if rows:
                    wait(say_saved())
                raise
        return _with_one_model(rows)

    def _make(self, request: MediaRequest) -> MediaResult:
        if not (request.model is None or (isinstance(request.model, str) and request.model)):
            raise LemonError(f"model is a model's name, not {request.model!r:.60}.")
        return self._wait(self._batches.make(current_site(), request))


def _drawn(row: Row, make: Callable[[], MediaResult]) -> Row:
    try:
        picture = Picture(**make().fields(row.prompt))
    except ServerError as error:
        if not error.status:  # only what the server refused is this row's own fault
            raise
        return replace(row, error=str(error))
    facts = {name: getattr(picture, name) for name in ("model", "seconds", "replayed", "provenance")}
    return replace(row, **facts, finish_reason="stop", image=picture)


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
