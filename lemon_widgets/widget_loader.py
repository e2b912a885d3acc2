"""The one place where a lower layer reaches a widget: a session or a result that is displayed."""

import importlib
from typing import Any

from lemon_widgets.nbval_plugin import lasting_from

# With no kernel, JupyterLab shows an error for a widget. So it is hidden until it lives, and then the summary is.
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


def display_widget(html: str, text: str, panel: Any) -> None:
    """Display a widget after the summary that stands for it wherever there is no kernel."""
    from IPython.display import display

    summary = {"text/html": f'<div class="lw-summary">{_STYLE}{html}</div>', "text/plain": text}
    display(summary, raw=True, metadata=lasting_from())
    display(panel._repr_mimebundle_() | {"text/plain": ""}, raw=True, metadata=lasting_from())
