"""The examples of a preset that is applied and not saved, where they may hold more than a model is sent.

A session file leaves those out, since it is committed. They stay in the user's cache, under the preset's digest.
"""

import contextlib
import json
from dataclasses import replace
from pathlib import Path

from lemon_widgets.errors import PresetError
from lemon_widgets.files import cache_folder, write_whole
from lemon_widgets.jsontext import encode, fingerprint
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import Settings


def has_private_examples(preset: Preset) -> bool:
    """Whether its examples are rows of a table, or a request has only some of them."""
    picks_some = any(each is not None for each in (preset.nearest, preset.max_examples, preset.ask_share))
    return any(picks_some or not isinstance(question, str) for question, _ in preset.examples)


def keep_examples(settings: Settings) -> None:
    if has_private_examples(settings.preset) and not (path := _path(settings)).exists():
        with contextlib.suppress(OSError):  # the preset is then restored without them, with a notice
            path.parent.mkdir(parents=True, exist_ok=True)
            write_whole(path, encode(settings.preset.examples))


def with_examples(settings: Settings) -> Settings:
    """Recorded settings with the examples that the file left out, if the cache has them."""
    if "examples" in settings.withheld:
        with contextlib.suppress(OSError, ValueError, PresetError):
            preset = settings.preset.replace(examples=json.loads(_path(settings).read_bytes()))
            rest = tuple(name for name in settings.withheld if name != "examples")
            return replace(
                settings, preset=preset, withheld=rest, whole_digest=settings.digest if rest else None
            )
    return settings


def _path(settings: Settings) -> Path:
    # A digest from someone's file is no safe name for one.
    return cache_folder() / "examples" / f"{fingerprint(settings.digest)}.json"
