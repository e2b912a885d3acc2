"""The one place where a lower layer reaches a widget: a session or a comparison that is displayed."""

import importlib
from typing import Any


def widget(name: str, *arguments: Any) -> Any:
    """A new widget of `lemon_widgets.widgets`, named as "module.Class". Only now is that package loaded."""
    module, _, kind = name.partition(".")
    return getattr(importlib.import_module(f"lemon_widgets.widgets.{module}"), kind)(*arguments)
