"""Jupyter widgets for local language models.

The names in `__all__` are the public API; every submodule is private.
"""

from lemon_widgets.errors import LemonError, LemonWarning
from lemon_widgets.presets.preset import Preset

__all__ = ["LemonError", "LemonWarning", "Preset"]
