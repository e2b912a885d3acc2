"""A snapshot of the model and preset that a session runs with."""

import functools
from dataclasses import dataclass
from pathlib import PureWindowsPath

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.diff import live_fields, load_fields
from lemon_widgets.presets.preset import Preset, as_data
from lemon_widgets.redaction import is_path, withhold, without_home


@dataclass(frozen=True)
class Settings:
    """A model and a preset. `id` is a digest of both, and `digest` of what in the preset affects a reply."""

    model: str | None
    preset: Preset
    # Options that a session file left out of `preset`, and the digest that it had with them.
    withheld: tuple[str, ...] = ()
    whole_digest: str | None = None

    @functools.cached_property
    def id(self) -> str:
        return fingerprint(
            [self.model, as_data(self.preset), *filter(None, [self.whole_digest]), *_order(self.preset)]
        )

    @functools.cached_property
    def digest(self) -> str:
        return self.whole_digest or preset_digest(self.preset)

    def answers_as(self, other: "Settings") -> bool:
        """Whether a request is the same under both. Names and descriptions do not count."""
        return self.digest == other.digest and same_model(self.model, other.model)


def preset_digest(preset: Preset) -> str:
    """A digest of all in the preset that can change a reply."""
    return fingerprint([load_fields(preset), live_fields(preset), *_order(preset)])


def _order(preset: Preset) -> list[str]:
    """A digest of the order of the fields in any schema and examples, since a model sees that order."""
    ordered = [preset.reply_schema, preset.examples]
    return [fingerprint(ordered, ordered=True)] if any(ordered) else []


def short_name(model: str) -> str:
    """A model's name for a session file: without Ollama's default tag, and with a digest in place of any folder."""
    if not is_path(model):
        return model.removesuffix(":latest")
    return f"{PureWindowsPath(model).name}#{fingerprint(without_home(model))[:6]}"


@functools.lru_cache(maxsize=1024)
def same_model(first: str | None, second: str | None) -> bool:
    """Whether two names mean one model. A bare file name matches any folder, but two folders differ."""
    (one, _, folder), (other, _, other_folder) = (
        short_name(name or "").partition("#") for name in (first, second)
    )
    return one.casefold() == other.casefold() and (folder == other_folder or not (folder and other_folder))


def shareable(preset: Preset) -> tuple[Preset, list[str]]:
    """The preset without free-form options that name a key, a file or another host, and their names.

    It is applied to what is written, so that no secret is shared, and to what is read, so that
    someone else's file cannot aim the server at a path or an address.
    """
    data = as_data(preset)
    withheld = withhold(data["sampling"]) + withhold(data["recipe_options"])
    return (Preset(**data) if withheld else preset), withheld
