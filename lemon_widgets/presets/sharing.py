"""The form of a preset that is safe to share."""

from lemon_widgets.presets.preset import Preset, as_data
from lemon_widgets.redaction import withhold


def shareable(preset: Preset) -> tuple[Preset, list[str]]:
    """The preset without free-form options that name a key, a file or another host, and their names.

    It is applied to what is written, so that no secret is shared, and to what is read, so that
    someone else's file cannot aim the server at a path or an address.
    """
    data = as_data(preset)
    withheld = withhold(data["sampling"]) + withhold(data["recipe_options"])
    return (Preset(**data) if withheld else preset), withheld
