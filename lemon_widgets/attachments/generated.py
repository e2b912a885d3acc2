"""The images and sounds that an Omni model writes into the text of its reply, as parts of their own."""

import base64
import binascii
import re

from lemon_widgets.attachments.content import stored
from lemon_widgets.messages import Attachment, Message, Text

_DATA = r"data:((?:image|audio)/[\w.+-]+);base64,([A-Za-z0-9+/=]+)"
_EMBEDDED = re.compile(
    rf"!\[[^\]\n]{{0,500}}\]\({_DATA}\)|<audio\b[^<]{{0,100}}?(?:<source[^<]{{0,100}}?)?{_DATA}[^/]{{0,100}}(?:/[^/]{{0,100}})*?</audio>"
)


def with_media_apart(message: Message) -> Message:
    found: list[Attachment] = []

    def take(match: re.Match[str]) -> str:
        mime, encoded = filter(None, match.groups())
        try:
            data = base64.b64decode(encoded)
        except binascii.Error:
            return match[0]
        is_image = mime.startswith("image/")
        name = f"generated {'image' if is_image else 'audio'} {len(found) + 1}"
        found.append(stored(name, "image" if is_image else "audio", f"{len(data):,} bytes", mime, data))
        return found[-1].mark

    parts = [
        Text(_EMBEDDED.sub(take, part.text)) if isinstance(part, Text) else part for part in message.parts
    ]
    return Message(message.role, (*parts, *found))
