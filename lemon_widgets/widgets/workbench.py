"""The public widgets. Each panel is the workbench with only some of its parts."""

from lemon_widgets import loop
from lemon_widgets.chat.reading import find_preset
from lemon_widgets.presets.preset import Preset
from lemon_widgets.session.facade import Session, state_of
from lemon_widgets.widgets.chat import ChatPart
from lemon_widgets.widgets.context import ContextPart
from lemon_widgets.widgets.conversations import ConversationsPart
from lemon_widgets.widgets.model import HeaderPart
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.part import Part
from lemon_widgets.widgets.presets import PresetsPart
from lemon_widgets.widgets.saved import SavedTranscript
from lemon_widgets.widgets.stream import StreamPart
from lemon_widgets.widgets.tools import ToolsPart
from lemon_widgets.widgets.trial import TryBothPart
from lemon_widgets.widgets.valued import ValuePanel
from lemon_widgets.widgets.view import Value, View


class _Chatting(Panel):
    """Where there is no kernel, its output is the conversation."""

    def _build(self) -> tuple[View, list[Part]]:
        view, parts = super()._build()
        self._saved = SavedTranscript(self._session, view, self, self._invalidate)
        return view, [*parts, self._saved]

    def close(self) -> None:
        """Stop following the session, and close the view."""
        if hasattr(self, "_saved"):
            self._saved.close()
        super().close()

    def _ipython_display_(self) -> None:
        self._saved.display() if state_of(self._session).key.saves else super()._ipython_display_()


class Workbench(_Chatting):
    """The model picker, the four tabs and the chat. Displaying a `Session` shows one."""

    _kinds = (
        HeaderPart,
        PresetsPart,
        TryBothPart,
        ToolsPart,
        ContextPart,
        ConversationsPart,
        ChatPart,
        StreamPart,
    )

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.add_class("lw-workbench")


class ModelPanel(ValuePanel):
    """The server, the model picker with Load, Unload and Download, and a meter of the window.

    `value` is the name of the session's model. Setting it selects that model.
    """

    _kinds = (HeaderPart,)

    def _present(self) -> str | None:
        return self._session.snapshot().model_name

    def _choose(self, value: str | None) -> None:
        if value is not None:
            self._session.select_model(value)


class PresetPanel(ValuePanel):
    """The preset picker and form, the diff, Try both, and Apply or Reload.

    `value` is the `Preset` in the form, with its edits. Setting it to a preset or a name shows that one, and applies nothing.
    """

    _kinds = (TryBothPart, StreamPart)

    def _build(self) -> tuple[View, list[Part]]:
        view, parts = super()._build()
        self._form = PresetsPart(self._session, view)
        return view, [self._form, *parts]

    def _present(self) -> Preset:
        return self._form.shown or self._session.snapshot().preset

    def _choose(self, value: Preset | str | None) -> None:
        self._form.show(state_of(self._session).read(find_preset, value) if isinstance(value, str) else value)
        loop.call(self._draw)

    def _note_shown(self, details: Value) -> None:
        self._form.note_shown(**details)


class ToolsPanel(Panel):
    """Search, On, On demand or Off and a token cost for each tool, and the MCP servers."""

    _kinds = (ToolsPart,)


class ContextPanel(Panel):
    """The next request, the summary to read and correct, Compact now and Undo."""

    _kinds = (ContextPart,)


class SessionPanel(Panel):
    """The conversations in the session's file, with New, Load and the exports."""

    _kinds = (ConversationsPart,)


class ChatPanel(_Chatting):
    """The conversation, with Stop, Retry, editing, branches and approvals."""

    _kinds = (ChatPart, StreamPart)
