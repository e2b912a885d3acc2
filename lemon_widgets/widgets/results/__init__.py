"""The view of a comparison, a tuning or a verification. js/results/ draws it."""

from lemon_widgets.widgets.results.panel import Results

__all__ = ["Results"]
