"""What a session's panels have made with an image or a speech model. None of it is part of the conversation."""

import itertools
import weakref
from typing import TYPE_CHECKING, Any

from lemon_widgets.backends.protocol import Model
from lemon_widgets.errors import LemonError
from lemon_widgets.media.results import caption_of, data_url
from lemon_widgets.messages import Attachment
from lemon_widgets.session.facade import Session
from lemon_widgets.widgets.view import Value

if TYPE_CHECKING:
    from lemon_widgets.media.results import Picture, Speech

_KEPT = 20

_galleries: "weakref.WeakKeyDictionary[Session, Gallery]" = weakref.WeakKeyDictionary()


def task_of(model: Model | None) -> str | None:
    """What a message is for, if the model that is picked does not chat."""
    kinds = () if not model or model.chats else model.capabilities
    return next((kind for kind in kinds if kind in ("image", "tts", "transcription")), None)


class Gallery:
    def __init__(self) -> None:
        self._keys = itertools.count()
        # Each entry as it is drawn, with the image or the sound that it opens to.
        self._entries: list[tuple[Value, Picture | Speech | None]] = []

    def values(self) -> list[Value]:
        return [value for value, _ in self._entries]

    def url(self, key: str) -> str | None:
        return next((data_url(made) for value, made in self._entries if made and value["key"] == key), None)

    def make(self, session: Session, task: str, text: str, attached: list[Attachment]) -> None:
        """A click is never replayed, so the same prompt gives a new picture."""
        if task == "transcription":
            if not attached or text.strip():
                raise LemonError("This model transcribes. Attach an audio file, and leave the message empty.")
            sounds: list[Any] = attached
            for sound in sounds:
                heard = session.transcribe(sound, fresh=True)
                self._add(
                    {"asked": sound.name, "kind": "text", "text": heard.text, "caption": heard.model}, None
                )
            return
        if attached:
            raise LemonError("This model takes text alone. Remove the attachments, or pick a chat model.")
        made = session.draw(text, fresh=True) if task == "image" else session.speak(text, fresh=True)
        self.keep("image" if task == "image" else "audio", text, made)

    def keep(self, kind: str, text: str, made: "Picture | Speech") -> None:
        self._add({"asked": text, "kind": kind, "text": "", "caption": caption_of(made)}, made)

    def _add(self, value: Value, made: "Picture | Speech | None") -> None:
        self._entries = [*self._entries, (value | {"key": f"made:{next(self._keys)}"}, made)][-_KEPT:]


def gallery_of(session: Session) -> Gallery:
    return _galleries.setdefault(session, Gallery())
