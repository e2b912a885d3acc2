"""The public widgets. Each panel is the workbench with only some of its parts."""

from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.chat import Chat
from lemon_widgets.widgets.context import Context
from lemon_widgets.widgets.conversations import Conversations
from lemon_widgets.widgets.lapsed import LapsedClicks
from lemon_widgets.widgets.model import Header
from lemon_widgets.widgets.panel import Panel
from lemon_widgets.widgets.presets import Presets
from lemon_widgets.widgets.stream import Stream
from lemon_widgets.widgets.tools import Tools
from lemon_widgets.widgets.trial import Trial


class Workbench(Panel):
    """The model picker, the four tabs and the chat. Displaying a `Session` shows one."""

    _kinds = (Header, Presets, Trial, Tools, Context, Conversations, Chat, Stream, LapsedClicks)

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.add_class("lw-workbench")


class ModelPanel(Panel):
    """The server, the model picker with Load, Unload and Download, and a meter of the window."""

    _kinds = (Header,)


class PresetPanel(Panel):
    """The preset picker and form, the diff, Try both, and Apply or Reload."""

    _kinds = (Presets, Trial, Stream, LapsedClicks)


class ToolsPanel(Panel):
    """Search, a checkbox and a token cost for each tool, and the MCP servers."""

    _kinds = (Tools,)


class ContextPanel(Panel):
    """The next request, the summary to read and correct, Compact now and Undo."""

    _kinds = (Context,)


class SessionPanel(Panel):
    """The conversations in the session's file, with New, Load and the exports."""

    _kinds = (Conversations,)


class ChatPanel(Panel):
    """The conversation, with Stop, Retry, editing, branches and approvals."""

    _kinds = (Chat, Stream, LapsedClicks)
