"""Lemonade Server's own files, which have an object for each model: `recipe_options.json` and `user_models.json`."""

from lemon_widgets.presets.importers import lemonade
from lemon_widgets.presets.importers.draft import Findings
from lemon_widgets.presets.importers.entry import Entry
from lemon_widgets.presets.options import RecipeOptions

_OPTIONS = {*RecipeOptions.model_fields, *lemonade.EXTRA_OPTIONS} - {"extra"}
_REGISTRATION = {"checkpoint", "checkpoints", "recipe"}


def fits(members: dict[str, Entry]) -> bool:
    models = members.values()
    return all(isinstance(model.value, dict) for model in models) and any(
        _is_lemonades(option.key.lower()) for model in models for option in model.children
    )


def _is_lemonades(key: str) -> bool:
    """Whether Lemonade Server writes this key. Each new recipe brings a backend option under its own name."""
    return key in _OPTIONS | _REGISTRATION or key == "pinned" or key.endswith("_backend")


def read(document: Entry, found: Findings) -> None:
    saved = {model.key: _saved_options(model) for model in document.members().values()}
    if not any(saved.values()):
        raise document.error(
            "this is a list of models, like Lemonade's user_models.json, and it holds no settings. "
            "Lemonade saves those in recipe_options.json, in the same folder."
        )
    for name, options in saved.items():
        if options:
            found.add(
                options,
                name=name,
                description=f"Lemonade's saved options for {name}.",
                recipe_options=lemonade.options_of("recipe_options", options, found),
            )


def _saved_options(model: Entry) -> Entry | None:
    members = model.members()
    is_registration = members.keys() & _REGISTRATION and not members.keys() & _OPTIONS
    return members.get("recipe_options") if is_registration else model
