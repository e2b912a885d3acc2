"""Displays a session or a result as its widget. Lower layers reach `widgets/` only through here."""

import importlib
from typing import Any

from lemon_widgets.nbval_plugin import lasting_from

# With no kernel, JupyterLab shows an error for a widget. So it is hidden until the kernel answers, and then the summary is.
# A notebook that is not trusted loses this style, but then shows no widget either.
_SUMMARY = ".jp-OutputArea-child:has(.lw-summary)"
_STYLE = (
    f"<style>{_SUMMARY}+.jp-OutputArea-child:not(:has(.lw-live)),"
    f"{_SUMMARY}:has(+.jp-OutputArea-child .lw-live){{display:none!important}}</style>"
)


def widget(name: str, *arguments: Any) -> Any:
    """A new widget of `lemon_widgets.widgets`, named as "module.Class". Only now is that package loaded."""
    module, _, kind = name.partition(".")
    return getattr(importlib.import_module(f"lemon_widgets.widgets.{module}"), kind)(*arguments)


def summary_output(html: str, text: str, panel: Any, lasting: int = 0) -> dict[str, Any]:
    """The plain output that shows in place of a widget where there is no kernel.

    nbval compares its text from the index `lasting` on.
    """
    page = f'<div class="lw-summary" data-panel="{panel.model_id}">{_STYLE}{html}</div>'
    return {"data": {"text/html": page, "text/plain": text}, "metadata": lasting_from(lasting)}


def display_widget(html: str, text: str, panel: Any) -> None:
    display_after(summary_output(html, text, panel), panel)


def display_after(summary: dict[str, Any], panel: Any) -> None:
    """Display a widget after its summary, which can be updated under the widget's id."""
    from IPython.display import display

    display(summary["data"], raw=True, metadata=summary["metadata"], display_id=panel.model_id)
    display(panel._repr_mimebundle_() | {"text/plain": ""}, raw=True, metadata=lasting_from())
