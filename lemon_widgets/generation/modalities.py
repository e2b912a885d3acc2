"""Attachments in the form that a server takes, for a model that may not see or hear."""

import base64
import contextlib
from collections.abc import Callable, Iterator, Sequence

from lemon_widgets.backends.protocol import Model
from lemon_widgets.backends.server import Server
from lemon_widgets.errors import LemonError, SessionFileError
from lemon_widgets.messages import Attachment, Audio, Image, Message, Part, Text
from lemon_widgets.storage.blobs import Blobs


def _kind(part: Part) -> str | None:
    if isinstance(part, Attachment):
        return None if part.is_text or part.part else part.kind
    return "image" if isinstance(part, Image) else "audio" if isinstance(part, Audio) else None


def _takes(model: Model | None, kind: str) -> bool | None:
    return None if model is None else model.sees if kind == "image" else model.hears


async def refuse_unsupported(message: Message, server: Server, name: str, blobs: Blobs) -> None:
    """Raise if a new message holds what the model cannot take, or what is lost."""
    for part in message.media:
        if not (kind := _kind(part)) or (isinstance(part, Attachment) and part.is_optional):
            continue
        if _takes(server.known(name), kind) is False:
            what = (
                f"the attachment {part.name!r}" if isinstance(part, Attachment) else f"the message's {kind}"
            )
            lack = "has no vision" if kind == "image" else "takes no audio"
            raise LemonError(f"{name} {lack}, so it cannot be sent {what}. {await _others(server, kind)}")
        if isinstance(part, Attachment) and blobs.of(part) is None:
            raise SessionFileError(blobs.lack_of(part))


async def _others(server: Server, kind: str) -> str:
    await (await server.connect()).start()  # an engine that is not running describes no model
    able = []
    for listed in [model for model in server.models if model.downloaded]:
        with contextlib.suppress(LemonError):
            model = await server.find(listed.name)
            able += [model.name] if model.chats and _takes(model, kind) else []
    advice = f"These installed models can: {', '.join(able)}." if able else "No installed model can."
    return advice + (" transcribe() turns speech into text." if kind == "audio" else "")


def for_the_wire(
    messages: Sequence[Message], model: Model | None, blobs: Blobs, notice: Callable[[str], None]
) -> list[Message]:
    """The messages with text, images and audio in place of attachments, and a note for what cannot be sent."""

    def sendable(part: Part) -> Iterator[Part]:
        kind = _kind(part)
        if kind and model and _takes(model, kind) is False:
            name = part.name if isinstance(part, Attachment) else f"an earlier {kind}"
            notice(f"{model.name} takes no {kind} input, so it is sent a short mark in place of {name}.")
            yield Text(f"[{name}: {kind} that this model cannot be given]")
        elif isinstance(part, Attachment):
            yield from _spelt_out(part, blobs, notice)
        else:
            yield part

    def converted(message: Message) -> Message:
        # Servers take images only from the user, and the text names each of them.
        if message.role == "assistant":
            return message._replace(parts=tuple(p for p in message.parts if not isinstance(p, Attachment)))
        # Models answer best when the question comes after what it is about.
        ordered = sorted(message.parts, key=lambda part: not isinstance(part, Attachment))
        return message._replace(parts=tuple(each for part in ordered for each in sendable(part)))

    return [converted(message) if message.media else message for message in messages]


def portable(message: Message, blobs: Blobs, notice: Callable[[str], None]) -> Message:
    """The message as any OpenAI client could send it."""
    groups = (
        _spelt_out(part, blobs, notice) if isinstance(part, Attachment) else [part] for part in message.parts
    )
    return message._replace(parts=tuple(part for group in groups for part in group))


def _spelt_out(part: Attachment, blobs: Blobs, notice: Callable[[str], None]) -> list[Part]:
    if part.is_text:
        return [Text(part.sent or part.mark)]
    if part.part:
        return [Text(f"[{part.name}: {part.kind} that is left out]")]
    if (data := blobs.of(part)) is None:
        notice(f"{blobs.lack_of(part)} A short mark stands in its place.")
        return [Text(f"[{part.name}: {part.kind} that is no longer available]")]
    encoded = base64.b64encode(data).decode()
    medium = (
        Image(f"data:{part.mime};base64,{encoded}") if part.kind == "image" else Audio(encoded, part.suffix)
    )
    return [Text(part.mark), medium]
