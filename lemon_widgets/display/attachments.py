"""Attachments as a cell, the panel and an export show them: a line each, which opens to what was sent."""

import base64
from collections.abc import Callable, Iterable
from typing import NamedTuple

from lemon_widgets.markdown import fenced, folded, plain
from lemon_widgets.messages import Attachment, Message
from lemon_widgets.storage.blobs import Blobs


class ShownAttachment(NamedTuple):
    attachment: Attachment
    # The model or one of its tools made it, so it belongs to the answer and not to the question.
    is_generated: bool
    blobs: Blobs

    @property
    def about(self) -> str:
        part = self.attachment
        return part.about + (f" · sent {part.part}" if part.part else "")

    @property
    def lack(self) -> str:
        return self.blobs.lack_of(self.attachment)

    def data(self) -> bytes | None:
        """The bytes of an image or a sound, unless they are lost."""
        return self.blobs.of(self.attachment)

    def url(self) -> str | None:
        part, data = self.attachment, self.data()
        # The media type comes from the session file, and goes into a page only if it is a known one.
        mime = "application/octet-stream" if part.suffix == "bin" else part.mime
        return None if data is None else f"data:{mime};base64,{base64.b64encode(data).decode()}"


def attachments_in(messages: Iterable[Message], blobs: Blobs) -> tuple[ShownAttachment, ...]:
    return tuple(
        ShownAttachment(part, message.role != "user", blobs)
        for message in messages
        for part in message.attachments
    )


def attachments_markdown(
    attachments: Iterable[ShownAttachment],
    *,
    generated: bool,
    address: Callable[[ShownAttachment], str | None] = ShownAttachment.url,
) -> str:
    """Markdown for those that were attached, which are folded, or for those that were made."""
    blocks = []
    for item in attachments:
        part = item.attachment
        if item.is_generated != generated:
            continue
        if part.is_text:
            body = fenced(part.sent or "(It was not sent.)")
        elif not (url := address(item)):
            body = f"\n{plain(item.lack)}\n"
        elif part.kind == "image":
            body = f"\n![{plain(part.name)}]({url})\n"
        else:
            body = f'\n<audio controls src="{url}"></audio>\n'
        blocks.append(body.strip() if generated else folded(f"Attached: {part.name} · {item.about}", body))
    return "\n\n".join(blocks)
