"""The arguments that hold for one call alone: a preset, sampling fields, a schema and logprobs."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from lemon_widgets import logprobs as probabilities
from lemon_widgets.errors import LemonError, PresetError, suggest
from lemon_widgets.jsontext import fingerprint
from lemon_widgets.presets.options import Sampling
from lemon_widgets.presets.preset import Preset
from lemon_widgets.presets.settings import preset_digest
from lemon_widgets.schemas.structure import Structure, structure_of


class Options(NamedTuple):
    preset: Preset | None = None
    # Sampling fields to lay over the preset. Logprobs travel as options of it, so replay tells such a call apart.
    sampling: Mapping[str, Any] = MappingProxyType({})
    logprobs: bool = False
    structure: Structure | None = None
    retries: int = 0
    fresh: bool = False
    confidence: bool = False

    @classmethod
    def of(
        cls,
        preset: Preset | None,
        sampling: dict[str, Any],
        *,
        schema: Any,
        retries: Any,
        fresh: bool,
        logprobs: bool = False,
    ) -> "Options":
        """Raises `LemonError` for an unknown field or a value out of range."""
        known = [name for name in Sampling.model_fields if name != "extra"]
        for name in sampling:
            if name not in known:
                raise PresetError(
                    f"{name!r} is neither an argument nor a sampling field. {suggest(name, known)}"
                )
        checked = Preset(name="for this call", sampling=sampling).sampling.flat() if sampling else {}
        fields = {name: checked.get(name) for name in sampling}
        return cls(
            preset, fields, bool(logprobs), structure_of(schema), counted("retries", retries, 0), fresh
        )

    @property
    def effect(self) -> str | None:
        """A digest of what it changes in the running preset. Session files hold it, so it must never change."""
        laid_over = (
            fingerprint([dict(self.sampling), self.logprobs]) if self.sampling or self.logprobs else ""
        )
        return f"{preset_digest(self.preset) if self.preset else ''} {laid_over}".strip() or None

    def over(self, running: Preset) -> Preset:
        """The preset that the call runs under."""
        preset = self.preset or running
        if not (self.sampling or self.logprobs):
            return preset
        sampling = preset.sampling.model_dump() | dict(self.sampling)
        if self.logprobs:
            sampling["extra"] = probabilities.OPTIONS | sampling["extra"] | {"logprobs": True}
        return preset.replace(sampling=sampling)


def counted(name: str, number: Any, least: int = 1) -> int:
    if not isinstance(number, int) or number < least:
        raise LemonError(f"{name} is a whole number of {least} or more, not {number!r:.60}.")
    return number
