"""Jupyter widgets for local language models.

    import lemon_widgets as lw

    session = lw.Session()
    session.chat("Why is the sky blue?")

The names in `__all__` are the public API. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

from lemon_widgets.context.tokens.budget import Compaction
from lemon_widgets.display.reply import Reply
from lemon_widgets.errors import (
    InvalidReply,
    LemonError,
    LemonWarning,
    NotFound,
    PresetError,
    PromptTooLarge,
    ReplayMiss,
    ServerError,
    SessionFileError,
)
from lemon_widgets.messages import Usage
from lemon_widgets.presets.diff import Change, Diff, classify_preset_change
from lemon_widgets.presets.preset import Preset
from lemon_widgets.session.facade import Session
from lemon_widgets.storage.conversations import Conversation
from lemon_widgets.storage.records import SCHEMA_VERSION
from lemon_widgets.tools.tool import Tool

if TYPE_CHECKING:
    from lemon_widgets.chat.stream import Stream
    from lemon_widgets.evaluation.checks import Check, Verification
    from lemon_widgets.evaluation.comparison import Comparison
    from lemon_widgets.evaluation.estimate import Estimate
    from lemon_widgets.evaluation.judge import Judge
    from lemon_widgets.evaluation.result import SummaryTable
    from lemon_widgets.evaluation.row import Row
    from lemon_widgets.exporters import write_preset
    from lemon_widgets.media.results import Picture, Speech, Transcript
    from lemon_widgets.presets.importers import read_presets
    from lemon_widgets.provenance import Provenance
    from lemon_widgets.session.snapshot import Snapshot
    from lemon_widgets.tuning.result import Tuning
    from lemon_widgets.widgets.review import Review
    from lemon_widgets.widgets.workbench import (
        ChatPanel,
        ContextPanel,
        ModelPanel,
        PresetPanel,
        SessionPanel,
        ToolsPanel,
        Workbench,
    )

__all__ = [
    "SCHEMA_VERSION",
    "Change",
    "ChatPanel",
    "Check",
    "Compaction",
    "Comparison",
    "ContextPanel",
    "Conversation",
    "Diff",
    "Estimate",
    "InvalidReply",
    "Judge",
    "LemonError",
    "LemonWarning",
    "ModelPanel",
    "NotFound",
    "Picture",
    "Preset",
    "PresetError",
    "PresetPanel",
    "PromptTooLarge",
    "Provenance",
    "ReplayMiss",
    "Reply",
    "Review",
    "Row",
    "ServerError",
    "Session",
    "SessionFileError",
    "SessionPanel",
    "Snapshot",
    "Speech",
    "Stream",
    "SummaryTable",
    "Tool",
    "ToolsPanel",
    "Transcript",
    "Tuning",
    "Usage",
    "Verification",
    "Workbench",
    "classify_preset_change",
    "read_presets",
    "write_preset",
]

_ON_FIRST_USE = {
    "ChatPanel": "widgets.workbench",
    "Check": "evaluation.checks",
    "Comparison": "evaluation.comparison",
    "ContextPanel": "widgets.workbench",
    "Estimate": "evaluation.estimate",
    "Judge": "evaluation.judge",
    "ModelPanel": "widgets.workbench",
    "Picture": "media.results",
    "PresetPanel": "widgets.workbench",
    "Provenance": "provenance",
    "Review": "widgets.review",
    "Row": "evaluation.row",
    "SessionPanel": "widgets.workbench",
    "Snapshot": "session.snapshot",
    "Speech": "media.results",
    "Stream": "chat.stream",
    "SummaryTable": "evaluation.result",
    "ToolsPanel": "widgets.workbench",
    "Transcript": "media.results",
    "Tuning": "tuning.result",
    "Verification": "evaluation.checks",
    "Workbench": "widgets.workbench",
    "read_presets": "presets.importers",
    "write_preset": "exporters",
}

if not TYPE_CHECKING:  # so that a type checker still finds a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _ON_FIRST_USE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_ON_FIRST_USE[name]}"), name)


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """`%load_ext lemon_widgets` adds the `%%lemon` cell magic."""
    from lemon_widgets.magics import register

    register(shell)
