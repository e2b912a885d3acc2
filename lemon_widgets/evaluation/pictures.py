"""A comparison of image presets, whose rows are pictures."""

import time
from collections.abc import Sequence
from dataclasses import replace

from lemon_widgets.calls.call import begin_call
from lemon_widgets.calls.progress import Counts
from lemon_widgets.calls.state import State
from lemon_widgets.display.cell import CellOutput
from lemon_widgets.errors import LemonError, ServerError
from lemon_widgets.evaluation.cases import Case, Variant
from lemon_widgets.evaluation.comparison import so_far
from lemon_widgets.evaluation.row import Row
from lemon_widgets.media.making import MediaModels, MediaRequest, make_media
from lemon_widgets.media.results import Picture
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.options import REQUEST_OPTIONS
from lemon_widgets.presets.preset import Preset
from lemon_widgets.replay.site import Site, current_site


def are_pictures(state: State, presets: list[Preset], models: Sequence[str], *, is_plain: bool) -> bool:
    """Whether a comparison is one of pictures: by its presets' kinds, or else their options, or else the models.

    One that is not plain has a score, expected answers, a schema or the history.
    """
    if all(preset.applies_to == ("image",) for preset in presets):
        return True
    if not is_plain or any({"all", "image"}.isdisjoint(preset.applies_to) for preset in presets):
        return False
    options = {key for preset in presets for key in load_fields(preset) | live_fields(preset)}
    options -= {"seed", "engine_hint"}  # any kind of model has these
    return bool(options and options <= {*REQUEST_OPTIONS["image"], "sdcpp_args"}) or state.run(
        _all_draw, models
    )


async def _all_draw(state: State, site: Site | None, models: Sequence[str]) -> bool:
    async with begin_call(state, site) as call:
        return all(
            [await MediaModels(state).draws(name, may_ask=not call.may_only_replay) for name in models]
        )


def drawn_rows(
    state: State, variants: Sequence[Variant], places: list[tuple[Case, str, int, int]], *, fresh: bool
) -> list[Row]:
    """A row for each case, model, variant and repeat. A repeat has one seed, so that its pictures differ only by preset."""
    rows, began = list[Row](), time.perf_counter()
    with state.progress_bar(lambda: so_far(_with_one_model(rows), None, most=1)) as output:
        try:
            for case, model, variant, repeat in places:
                rate = sum(not row.replayed for row in rows) / (time.perf_counter() - began)
                failed = sum(bool(row.error) for row in rows)
                progress = Counts("Drawing", len(rows), len(places), "pictures", failed, rate)
                preset, prompt = variants[variant].preset, case.prompt(variant)
                options = {"seed": max(preset.sampling.seed or 0, 0) + repeat}
                request = MediaRequest("image", prompt, model or None, preset, options, fresh, progress)
                row = Row(prompt=prompt, model=model, preset=preset, repeat=repeat, case=case.number)
                rows.append(_drawn(state, row, request, output))
        except (KeyboardInterrupt, LemonError):
            saved = f"{sum(bool(row.image) for row in rows):,} of {len(places):,} pictures are saved."
            state.notify([f"{saved} Run this again to go on."] if rows else [], output)
            raise
    return _with_one_model(rows)


def _drawn(state: State, row: Row, request: MediaRequest, output: CellOutput) -> Row:
    try:
        picture = Picture(**state.wait(make_media(state, current_site(), request), output).fields(row.prompt))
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
