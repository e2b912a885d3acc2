"""What made a reply: the server, and the weights behind the model's name."""

import re
from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import PureWindowsPath
from typing import Any

from lemon_widgets.jsontext import fingerprint
from lemon_widgets.redaction import is_path, without_home

_HUB_NAME = re.compile(r"\w[\w.-]*/(?![\w.-]*\.gguf)[\w.-]+(:[\w.-]+)?")
_IS_PATH = re.compile(r"[/\\~.]|[A-Za-z]:[/\\]")
_QUANTIZATION = re.compile(
    r"(?<![A-Za-z0-9])(I?Q\d(_[A-Z0-9]{1,3})*|B?F16|F32)(?![A-Za-z0-9])", re.IGNORECASE
)


@dataclass(frozen=True, kw_only=True, slots=True)
class ModelIdentity:
    """A server and its model's weights, as a file records them. `None` means that the server does not say."""

    server: str | None = None
    digest: str | None = None
    quantization: str | None = None
    size: int | None = None
    # A digest of the checkpoint's folder, since two checkpoints can have one name and one size.
    folder: str | None = None

    def completed_by(self, other: "ModelIdentity") -> "ModelIdentity":
        return ModelIdentity(
            **{f.name: getattr(self, f.name) or getattr(other, f.name) for f in fields(self)}
        )

    def has_weights_of(self, other: "ModelIdentity") -> bool:
        """Whether both sides show their weights, and those are the same."""
        return bool(self.digest and other.digest) and not self.other_weights(other)

    def other_weights(self, now: "ModelIdentity") -> list[str]:
        """How the weights differ, as far as both sides tell."""
        pairs = (
            (name, getattr(self, name), getattr(now, name))
            for name in ("digest", "quantization", "size", "folder")
        )
        return [
            f"{name} {_short(old)} → {_short(new)}" for name, old, new in pairs if old and new and old != new
        ]


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What made a reply. A field is None where the server did not tell, or the record is older than the field.

    `server` is its name and version. `digest` is the model's digest, or else its checkpoint's name.
    """

    server: str | None
    model: str
    digest: str | None
    quantization: str | None
    time: datetime | None

    @classmethod
    def of(cls, model_identity: ModelIdentity | None, model: str | None, time: str | None) -> "Provenance":
        model_identity = model_identity or ModelIdentity()
        try:
            when = datetime.fromisoformat(time or "")
        except ValueError:
            when = None
        return cls(
            server=model_identity.server,
            model=PureWindowsPath(model).name
            if model and _IS_PATH.match(model)
            else (model or "").partition("#")[0],
            digest=model_identity.digest,
            quantization=model_identity.quantization,
            time=when,
        )


def weights_in(entry: dict[str, Any]) -> ModelIdentity:
    """What a server's description of a model says of its weights, without any folder or address."""
    checkpoint = _text(entry, "checkpoint") or _text(entry, "model_path") or _text(entry, "root")
    folder = None
    if checkpoint and not _HUB_NAME.fullmatch(checkpoint):
        folder = fingerprint(without_home(checkpoint))[:6] if is_path(checkpoint) else None
        checkpoint = PureWindowsPath(checkpoint.partition("?")[0]).name
    named = _QUANTIZATION.search(checkpoint or "")
    meta = entry.get("meta")
    size = meta.get("size") if isinstance(meta, dict) else entry.get("size_bytes")
    return ModelIdentity(
        digest=_text(entry, "digest") or checkpoint,
        quantization=_text(entry.get("details"), "quantization_level")
        or _text(entry, "quantization")
        or _text(entry.get("quantization"), "name")
        or (named[0].upper() if named else None),
        size=size if isinstance(size, int) else None,
        folder=folder,
    )


def _text(entry: Any, key: str) -> str | None:
    value = entry.get(key) if isinstance(entry, dict) else None
    return value if isinstance(value, str) and value else None


def _short(value: object) -> str:
    return (
        f"{value:,} bytes"
        if isinstance(value, int)
        else re.sub(r"([0-9a-f]{12})[0-9a-f]{52}", r"\1", str(value))
    )
